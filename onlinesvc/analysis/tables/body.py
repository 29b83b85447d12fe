"""The rows below a header, without blanks, totals and footnotes."""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables.cells import DATE, DecimalMark
from onlinesvc.analysis.tables.header import PADDING, Row, filled, is_value
from onlinesvc.analysis.tables.table import ROW_NAMES, Table

Lines = NDArray[np.int64]

_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|average|mean):?\s*$"
_FENCE = "```"  # closes a table that was copied from Markdown
_LONGEST_FOOTER = 10  # rows


def grid(rows: Sequence[Row], width: int) -> pl.DataFrame:
    """Rows of any length as so many columns of text."""
    columns = {
        str(i): [(row[i] or None) if i < len(row) else None for row in rows] for i in range(width)
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


class Body:
    """Makes tables of the cells below a header, whether they come at once or in pieces.

    Last rows that look like a footer are held back. If more rows follow, they were data.
    """

    def __init__(self, names: list[str], source: str, *, semicolons: bool = False) -> None:
        self._names, self._source, self._semicolons = names, source, semicolons
        self._mark: DecimalMark | None = None
        self._held: tuple[pl.DataFrame, Lines] | None = None
        self._latest = grid([], len(names))  # the piece before this one
        self._first_cell: str | None = None  # once there has been a row
        self._last_line = 0
        self._labels: set[str] = set()  # words such as "Total" that were data in earlier pieces

    def table(self, cells: pl.DataFrame, lines: Lines) -> Table:
        """The next rows."""
        cells, lines = _without_blank_rows(cells, lines)
        if self._held:
            cells, lines = pl.concat([self._held[0], cells]), np.r_[self._held[1], lines]
        for column in self._latest:
            self._labels.update(column.filter(column.str.contains(_TOTAL)).str.strip_chars())
        table = self._table(cells, lines)
        end = self._end_of_rows(table, lines)
        self._held = (cells[end:], lines[end:]) if end < len(lines) else None
        self._latest = cells[:end]
        if self._held:
            table = self._table(cells[:end], lines[:end])
        if end:
            self._mark, self._last_line = table.decimal_mark, int(lines[end - 1])
            self._first_cell = self._first_cell or table.cell(0, table.names[0]) or "?"
        return table

    def closing_notes(self) -> list[str]:
        """What was left out, once there are no more rows."""
        if not self._held:
            return []
        return [f"The totals or notes from line {self._held[1][0]} on were left out."]

    def _table(self, cells: pl.DataFrame, lines: Lines) -> Table:
        columns = {
            name or (f"(column {i + 1})" if i else ROW_NAMES): column
            for i, (name, column) in enumerate(zip(self._names, cells, strict=True))
            if name or not _is_blank(column).all()
        }
        return Table(columns, lines, self._source, mark=self._mark, semicolons=self._semicolons)

    def _end_of_rows(self, table: Table, lines: Lines) -> int:
        """How many rows come before the totals, and before the notes in the first column."""
        end = len(table)
        floor = max(0 if self._first_cell else 1, end - _LONGEST_FOOTER)
        while end > floor and _is_note(_row(table, end - 1)):
            end -= 1
        notes = end
        while end > floor and self._is_total(table, end - 1):
            end -= 1
        if end < notes or end == len(table):
            return end
        after_gap = lines[end] > (lines[end - 1] if end else self._last_line) + 1
        under_values = is_value(self._first_cell or table.cell(0, table.names[0]) or "?")
        fenced = table.cell(end, table.names[0]) == _FENCE
        return end if after_gap or under_values or fenced else len(table)

    def _is_total(self, table: Table, row: int) -> bool:
        """Whether a row sums up those above: by its label, or else by its numbers."""
        last = filled(_row(table, row))
        words = [cell for cell in last if not is_value(cell)]
        if len(words) == 1 and re.match(_TOTAL, words[0]) and len(last) > 1:
            above = (table.column(name)[:row].str.strip_chars() for name in table.names)
            return words[0] not in self._labels and not any(words[0] in cells for cells in above)
        return not self._first_cell and _is_sum(table, row)


def _without_blank_rows(cells: pl.DataFrame, lines: Lines) -> tuple[pl.DataFrame, Lines]:
    blank = pl.int_range(len(cells), eager=True)
    for column in cells:
        blank = blank.filter(_is_blank(column if len(blank) == len(cells) else column[blank]))
        if blank.is_empty():
            return cells, lines
    keep = np.ones(len(cells), bool)
    keep[blank.to_numpy()] = False
    return cells.filter(keep), lines[keep]


def _is_blank(column: pl.Series) -> pl.Series:
    return (column.str.strip_chars_start(PADDING) == "").fill_null(True)


def _row(table: Table, row: int) -> list[str]:
    return [table.cell(row, name) for name in table.names]


def _is_note(row: list[str]) -> bool:
    worded = " " in row[0] and not is_value(row[0])
    return len(row) > 1 and (worded or row[0] == _FENCE) and not filled(row[1:])


def _is_sum(table: Table, row: int) -> bool:
    """Small numbers add up by chance, so two of the sums must stand out from their columns."""
    sums = 0
    for name, cell in zip(table.names, _row(table, row), strict=True):
        if not cell or not is_value(cell) or re.match(DATE, cell):
            continue
        values = table.readable_numbers(name)
        if np.isnan(total := values[row]):
            continue
        above = np.nan_to_num(values[:row])
        with np.errstate(over="ignore", invalid="ignore"):
            if not math.isclose(above.sum(), total, rel_tol=1e-6):
                return False
        sums += int(np.count_nonzero(above) > 3 and abs(total) > abs(above).max())
    return sums > 1
