"""Finding the row that names the columns, below any title."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from onlinesvc.analysis.tables import cells
from onlinesvc.errors import InvalidInput

Row = Sequence[str]

HEAD = 60  # rows among which the header is sought
PADDING = " \t\r\n,;\N{NO-BREAK SPACE}"  # a second save may leave the other separator in cells

_VALUE = re.compile(
    rf"{cells.DATE}|{cells.NUMBER}$|[^\w;|#]{{0,3}}\d[\d., '\xa0\u202f]*[^\w;|]{{0,2}}$"
)


class Header(NamedTuple):
    top: int  # the index of its row
    end: int  # the index of the first row that may hold data
    names: list[str]  # empty for a column that has none

    def notes(self, lines: Sequence[int]) -> list[str]:
        """What was passed over, given the line of each row."""
        title = [f"The header is on line {lines[self.top]}."] if lines[self.top] > 1 else []
        units = [f"Line {lines[self.end - 1]} was taken for units and left out."]
        return title + (units if self.end > self.top + 1 else [])


def filled(row: Row) -> list[str]:
    """The cells that hold something."""
    return [cell.strip() for cell in row if cell.strip(PADDING)]


def is_value(cell: str) -> bool:
    """Whether a cell looks like data and not like a name."""
    return bool(_VALUE.match(cell) or cell in cells.NO_TEXT)


def find_header(rows: Sequence[Row], source: str) -> Header:
    """The row that names the columns, among the first rows of a sheet."""
    content = [(i, row) for i, row in enumerate(rows) if filled(row)]
    if not content:
        raise InvalidInput(f"{source} is empty")
    at = _header_position(content)
    index, row = content[at]
    names = [cell.strip() if cell.strip(PADDING) else "" for cell in row]
    named = filled(names)
    if all(map(is_value, named)) and named != [str(i) for i in range(len(named))]:
        raise InvalidInput(
            f'{source} starts with values such as "{named[0]}"; add a row that names the columns'
        )
    if _lacks_row_names(names, [row for _, row in content[at + 1 :]]):
        names.insert(0, "")
    for name, count in Counter(named).items():
        if count > 1:
            raise InvalidInput(f'{source} has {count} columns named "{name}"; rename all but one')
    last = content[at + 1][0] if _has_units([row for _, row in content[at + 1 :]]) else index
    return Header(index, last + 1, cells.restore(pl.Series(names, dtype=pl.String)).to_list())


def _header_position(content: list[tuple[int, Row]]) -> int:
    rows = [filled(row) for _, row in content]
    widths = [len(row) for row in rows]
    first = next(
        at
        for at, (_, row) in enumerate(content)
        if 2 * widths[at] > max(widths) or (widths[at] == 1 and len(row) == 2 and not row[0])
    )
    # Export details and names of groups can be nearly as wide as the header below them.
    for at in range(first + 1, len(rows) - 1):
        if any(map(is_value, rows[at])) or not any(map(is_value, rows[at + 1])):
            continue
        wider = len(set(rows[at])) > max(len(set(row)) for row in rows[:at])
        after_gap = content[at][0] > content[at - 1][0] + 1 and rows[at] != rows[first]
        labels_above = not any(is_value(row[0]) for row in rows[:at])
        details_above = labels_above and any(is_value(row[-1]) for row in rows[:at])
        if wider or all(row[0].startswith("#") for row in rows[:at]):
            return at
        if after_gap and details_above and max(widths) == widths[at] == 2:
            return at
    return first


def _has_units(rows: list[Row]) -> bool:
    """Whether the first row has words or dashes, and no value, above columns of numbers."""
    if len(rows) < 2 or len(rows[1]) < 2 or any(map(is_value, filled(rows[0]))):
        return False
    words, above_numbers = 0, []
    for i, cell in enumerate(rows[0]):
        if filled([cell]):
            below = filled([row[i] for row in rows[1:] if i < len(row)])
            above_numbers.append(bool(below) and all(map(is_value, below)))
            words += above_numbers[-1] and cell.strip().lower() not in cells.NO_NUMBER
    # In a row that also has a label, one word among numbers is more likely a bad cell.
    return all(above_numbers) or (words > 1 and len(rows) > 2)


def _lacks_row_names(names: list[str], rows: list[Row]) -> bool:
    """R's write.table leaves the column of row names out of the header."""
    labels = {row[0] for row in rows if not re.fullmatch(r"-?\d*[.,]\d+", row[0])}
    return (
        all(names)
        and len(labels) == len(rows)
        and all(len(row) == len(names) + 1 for row in rows)
        and any(filled(row[-1:]) for row in rows)
    )
