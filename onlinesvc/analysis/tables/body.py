"""The rows below a header, without blanks, totals and footnotes."""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables import cells
from onlinesvc.analysis.tables.header import PADDING, Row, filled, is_value
from onlinesvc.analysis.tables.table import ROW_NAMES, Table

_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|average|mean):?")
_LONGEST_FOOTER = 10  # rows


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
    end, notes = _end_of_rows(list(columns.values()), lines) if whole else len(lines), []
    if end < len(lines):
        notes.append(f"The totals or notes from line {lines[end]} on were left out.")
        columns, lines = {name: column[:end] for name, column in columns.items()}, lines[:end]
    return Table(columns, lines, source, usual_mark=usual_mark, notes=notes)


def _is_blank(column: pl.Series) -> pl.Series:
    return (column.str.strip_chars_start(PADDING) == "").fill_null(True)


def _end_of_rows(columns: list[pl.Series], lines: NDArray[np.int64]) -> int:
    """How many rows come before the totals, and before the notes in the first column."""
    end = len(lines)
    floor = max(2, end - _LONGEST_FOOTER)
    while end > floor and len(columns) > 1 and _is_note([column[end - 1] for column in columns]):
        end -= 1
    notes = end
    while end > floor and _ends_in_total([column[:end] for column in columns]):
        end -= 1
    if end < notes or end == len(lines):
        return end
    set_apart = lines[end] > lines[end - 1] + 1 or is_value(columns[0][0] or "?")
    return end if set_apart else len(lines)


def _is_note(row: list[str | None]) -> bool:
    first = (row[0] or "").strip()
    return " " in first and not is_value(first) and not filled([cell or "" for cell in row[1:]])


def _ends_in_total(columns: list[pl.Series]) -> bool:
    """Whether the last row sums up the others: by its label, or else by its numbers."""
    last = [column[-1] or "" for column in columns]
    words = [cell for cell in filled(last) if not is_value(cell)]
    if len(words) == 1 and _TOTAL.fullmatch(words[0]) and len(filled(last)) > 1:
        return not any((column[:-1] == words[0]).any() for column in columns)
    sums = 0
    for column, total in zip(columns, pl.Series(last).cast(pl.Float64, strict=False), strict=True):
        if total is not None:
            above = column[:-1].cast(pl.Float64, strict=False)
            if not math.isclose(above.sum(), total, rel_tol=1e-6):
                return False
            sums += (above != 0).sum() > 3
    return sums > 1
