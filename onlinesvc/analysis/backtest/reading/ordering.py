"""Placing the rows of a table in time."""

from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.calendar import Calendar, Layout, lexical, read_calendar
from onlinesvc.analysis.backtest.reading import doubts
from onlinesvc.analysis.backtest.reading.dating import only_date
from onlinesvc.analysis.backtest.reading.roles import Columns, Timing
from onlinesvc.analysis.backtest.reading.rounds import number_rounds
from onlinesvc.analysis.backtest.reading.rows import Rows
from onlinesvc.analysis.tables.times import EACH_ROW, Duration
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput


class Order(NamedTuple):
    rows: Ints  # in order of time
    rounds: Ints | None
    calendar: Calendar | None
    series: list[str]  # the columns that tell series apart


def place(rows: Rows, timing: Timing, advice: Floats, outcomes: Floats, notes: list[str]) -> Order:
    """`advice` and `outcomes` have an entry for each row of the table."""
    found, delay = rows.found, timing.delay
    lag = delay if isinstance(delay, Duration) else None
    if "issued" in found and "at" not in found:
        cause = "an outcome is known only after the time that its forecast is for"
        raise rows.ask(cause, "Name that time's column with --at")
    together, dated = None, None
    if "round" in found:
        column = rows.column("round")
        together = number_rounds(*column, rows.rows, rows.codes(rows.series), timing.unit)
        if "at" not in found and delay is None:
            doubts.refuse_overlap(rows, together)
        if "at" not in found and (lag or timing.unit):
            dated = column
    elif "at" not in found and timing.unit != EACH_ROW:
        dated = only_date(rows, outcomes[rows.rows], lag is not None, notes)
    if "at" in found:
        dated = rows.column("at")
        if "issued" not in found:
            doubts.refuse_repeats(rows, dated, outcomes[rows.rows])
    if dated:
        issued = rows.column("issued") if "issued" in found else dated
        calendar = read_calendar(issued, dated, rows.rows, timing.layout, lag, together)
        if "issued" not in found and "round" not in found:
            known = (
                calendar.assumed if lag else f'It knows the outcomes of each earlier "{dated.name}"'
            )
            assumed = f"Each row is taken as a forecast one step ahead. {known}"
            calendar = calendar._replace(assumed=assumed)
        elif "issued" not in found and timing.unit and not lag:
            assumed = f"The rows of one {timing.unit} are predicted together, from earlier ones"
            calendar = calendar._replace(assumed=assumed)
        order = _by_calendar(rows, calendar, timing.layout, advice, notes)
        if order.calendar and advice.shape[1] == 1:
            doubts.refuse_models_as_series(
                rows, order.rows, order.series, order.calendar.targets, outcomes
            )
        return order
    if lag:
        raise rows.ask("a delay that is a duration needs dates", "Name their column with --round")
    if together is None:
        return Order(rows.rows, None, None, rows.series)
    if (np.diff(together) < 0).any():
        notes.append("The rows were put in the order of their rounds.")
    by_time = np.argsort(together, stable=True)
    rounds = np.cumsum(np.diff(together[by_time], prepend=together.min()) > 0, dtype=np.int64)
    return Order(rows.rows[by_time], rounds, None, rows.series)


def _by_calendar(
    rows: Rows, calendar: Calendar, layout: Layout | None, advice: Floats, notes: list[str]
) -> Order:
    """Within a round by key and then by target, so that the order of the rows does not matter."""
    keys = rows.found.get("key", Columns(rows.table, []))
    ranks = [keys.table.ranks(name)[rows.rows] for name in keys.names]
    sort_keys, series = [calendar.rounds, *ranks], [n for n in rows.series if n in keys.names]
    spare = [name for name in rows.series if name not in keys.names]
    while True:
        places = lexical([*sort_keys, calendar.targets])
        order = np.argsort(places, stable=True)
        tied = np.flatnonzero(np.diff(places[order]) == 0)
        if not len(tied) or not spare:
            break
        series.append(spare.pop(0))
        sort_keys.append(rows.table.ranks(series[-1])[rows.rows])
    if len(tied):
        if layout and "round" not in rows.found:
            first, second = (rows.table.where(rows.rows[order[tied[0] + i]]) for i in (0, 1))
            raise InvalidInput(
                f"{second} has the series and times of {first}; keep one, or name the columns "
                "that tell series apart with --key"
            )
        # With one date to a row, their order in the table is the only finer time.
        given = advice[rows.rows].reshape(len(places), -1).T if "issued" in rows.found else ()
        hours = (rows.table.ranks(name)[rows.rows] for name in reversed(rows.periods))
        order = np.lexsort((*given, *hours, calendar.ahead, places))
    elif series and not keys.names:
        hint = " ".join(f"--key {name}" for name in series)
        notes.append(f"All series share one set of weights. With {hint}, each has its own.")
    calendar = calendar.take(order)
    return Order(rows.rows[order], calendar.rounds, calendar, [] if len(tied) else series)
