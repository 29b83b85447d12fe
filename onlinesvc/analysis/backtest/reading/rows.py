"""The columns that may say when, and of which series, a table's rows are."""

from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.calendar import Column
from onlinesvc.analysis.backtest.reading.roles import Columns
from onlinesvc.analysis.tables import Table, times
from onlinesvc.core.types import Ints
from onlinesvc.errors import InvalidInput


class Rows:
    """The rows with advice, and the columns that may say when and of what they are."""

    def __init__(
        self, table: Table, found: dict[str, Columns], labels: dict[str, str], rows: Ints
    ) -> None:
        self.table, self.found, self.rows = table, found, rows
        self.dates = [
            name for name, why in labels.items() if why != "text" and _has_dates(table, name)
        ]
        self.horizons = [
            n for n in labels if columns.HORIZON_NAME.fullmatch(n) and table.count([n]) > 1
        ]
        self.periods = [n for n in labels if columns.PERIOD_NAME.fullmatch(n)]
        keys = found["key"].names if "key" in found and found["key"].table is table else []
        of_time = {*self.dates, *self.horizons, *self.periods}
        of_time |= {name for name, why in labels.items() if why == columns.DATE}
        self.series = [name for name in keys if not columns.HORIZON_NAME.fullmatch(name)]
        # Other labels count as the series if they split it further, those named like one first.
        for name in sorted(labels, key=lambda name: not columns.SERIES_NAME.fullmatch(name)):
            repeats = name not in of_time and table.count([name]) < len(table)
            if repeats and table.count([*self.series, name]) > table.count(self.series):
                self.series.append(name)

    def codes(self, names: list[str]) -> Ints:
        return self.table.groups(names).codes[self.rows]

    def column(self, role: str) -> Column:
        return Column(self.found[role].table, self.found[role].names[0])

    def ask(self, cause: str, question: str) -> InvalidInput:
        return InvalidInput(f"{self.table.source}: {cause}. {question}")


def _has_dates(table: Table, name: str) -> bool:
    kind = table.kind(name)
    return kind == "date" and bool(times.read_times(table, name))
