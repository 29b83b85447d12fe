"""Finding the table on a sheet: its header below any title, and its rows above any total."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.errors import InvalidInput
from onlinesvc.tables import cells
from onlinesvc.tables.table import ROW_NAMES, Table

Row = Sequence[str]

HEAD = 60  # rows among which the header is sought
PADDING = " \t\r\n,;\N{NO-BREAK SPACE}"  # a second save may leave the other separator in cells

_VALUE = re.compile(f"{cells.DATE}|{cells.NUMBER}$")
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|average|mean):?\s*$"


class Header(NamedTuple):
    row: int
    names: list[str]  # empty for a column that has none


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
    return Header(index, cells.restore(pl.Series(names, dtype=pl.String)).to_list())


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
        if wider or (after_gap and details_above and max(widths) == widths[at] == 2):
            return at
    return first


def _lacks_row_names(names: list[str], rows: list[Row]) -> bool:
    """R's write.table leaves the column of row names out of the header."""
    labels = {row[0] for row in rows if not re.fullmatch(r"-?\d*[.,]\d+", row[0])}
    return (
        all(names)
        and len(labels) == len(rows)
        and all(len(row) == len(names) + 1 for row in rows)
        and any(filled(row[-1:]) for row in rows)
    )


def grid(rows: Sequence[Row], width: int) -> pl.DataFrame:
    """Rows of any length as so many columns of text."""
    columns = {
        str(i): [(row[i] or None) if i < len(row) else None for row in rows] for i in range(width)
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def cut_out(
    names: list[str],
    body: pl.DataFrame,
    lines: NDArray[np.int64],
    source: str,
    usual_mark: cells.Mark | None = None,
    *,
    whole: bool,
) -> Table:
    """The table in the cells below a header: no blank rows or columns and, if `whole`, no total."""
    blank = pl.int_range(len(body), eager=True)
    for column in body:
        if blank.is_empty():
            break
        blank = blank.filter(_is_blank(column if len(blank) == len(body) else column[blank]))
    if len(blank):
        keep = np.ones(len(body), bool)
        keep[blank.to_numpy()] = False
        body, lines = body.filter(keep), lines[keep]
    columns = {}
    for i, (name, column) in enumerate(zip(names, body, strict=True)):
        if name or not _is_blank(column).all():
            columns[name or (f"(column {i + 1})" if i else ROW_NAMES)] = column
    notes = []
    if whole and _ends_in_total(columns):
        notes.append(f"Line {lines[-1]} sums up the others and was left out.")
        columns, lines = {name: column[:-1] for name, column in columns.items()}, lines[:-1]
    return Table(columns, lines, source, usual_mark=usual_mark, notes=notes)


def _is_blank(column: pl.Series) -> pl.Series:
    return (column.str.strip_chars_start(PADDING) == "").fill_null(True)


def _ends_in_total(columns: dict[str, pl.Series]) -> bool:
    """Whether the last row sums up the others: by its label, or else by its numbers."""
    if min(map(len, columns.values()), default=0) < 3:
        return False
    last = pl.Series([column[-1] for column in columns.values()], dtype=pl.String)
    words = [cell for cell in filled(last.drop_nulls().to_list()) if not is_value(cell)]
    if len(words) == 1 and re.match(_TOTAL, words[0]) and last.count() > 1:
        return sum((column == words[0]).sum() for column in columns.values()) == 1
    sums = 0
    for column, total in zip(columns.values(), last.cast(pl.Float64, strict=False), strict=True):
        if total is not None:
            above = column[:-1].cast(pl.Float64, strict=False)
            if not math.isclose(above.sum(), total, rel_tol=1e-6):
                return False
            sums += (above != 0).sum() > 3
    return sums > 1
