"""CSV and its relatives, parsed a run of whole lines at a time."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice

import numpy as np
import polars as pl

from onlinesvc.analysis.tables import header
from onlinesvc.analysis.tables.body import Body, Lines, grid
from onlinesvc.analysis.tables.cells import restore
from onlinesvc.analysis.tables.table import Table
from onlinesvc.errors import InvalidInput

OnFault = Callable[[InvalidInput], None]
Cells = tuple[pl.DataFrame, Lines]  # cells, and the line of each row

LONGEST_ROW = 1 << 24  # bytes
_SEPARATORS = "\t;,|"  # of two that fit equally, the first is the less likely inside a cell

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


class OpenQuote(InvalidInput):
    """The text ends inside quotes. In a pipe, the rest may be on its way."""


class Delimited:
    """The layout that the head of a file shows, and a parser for the lines below."""

    def __init__(self, data: bytes, source: str, on_fault: OnFault) -> None:
        self._source, self._on_fault = source, on_fault
        raw = [line.decode() for line in islice(io.BytesIO(data), 5 * header.HEAD)]
        head = ["\n" if re.match(r'"?sep=.\W*$', line) else line for line in raw]  # for Excel
        self._separator = _separator(head)
        if self._separator == " ":
            head = [line.removeprefix("# ") for line in head]
        reader = csv.reader(head, delimiter=self._separator, skipinitialspace=True)
        rows, lines = [], [1]
        for row in islice(reader, header.HEAD):
            rows.append(row)
            lines.append(reader.line_num + 1)
        found = header.find_header(rows, source)
        self._names, self._notes = found.names, found.notes(lines)
        self.first_line = lines[found.end]
        self.offset = sum(len(line.encode()) for line in raw[: self.first_line - 1])
        self._body = Body(self._names, source, semicolons=self._separator == ";")

    def table(self, data: bytes, first_line: int) -> Table:
        """The rows of the next lines."""
        cells, lines = self._by_polars(data, first_line) or self._by_csv(data, first_line)
        if b"'" in data:
            cells = pl.DataFrame([restore(column) for column in cells])
        table = self._body.table(cells, lines)
        table.notes[:0] = self._notes
        return table

    def closing_notes(self) -> list[str]:
        return self._body.closing_notes()

    def _by_polars(self, data: bytes, first_line: int) -> Cells | None:
        """The quick way, for lines that are each one regular row."""
        quoted = b'"' in data
        if self._separator == " " or (quoted and f'{self._separator} "'.encode() in data):
            return None
        try:
            body = pl.read_csv(
                b"\n" + data,  # or polars would take a first cell such as x^2 for a zlib header
                skip_lines=1,
                has_header=False,
                separator=self._separator,
                schema=dict.fromkeys(map(str, range(len(self._names))), pl.String),
            )
        except pl.exceptions.PolarsError:
            return None
        if quoted and len(body) != data.count(b"\n") + (not data.endswith(b"\n")):
            return None
        return body, np.arange(first_line, first_line + len(body))

    def _by_csv(self, data: bytes, first_line: int) -> Cells:
        width = len(self._names)
        reader = csv.reader(
            io.StringIO(data.decode(), newline="\n"),
            delimiter=self._separator,
            skipinitialspace=True,
            strict=True,
        )
        rows, lines, faults = [], [], []
        while True:
            line = first_line + reader.line_num
            try:
                row = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                if "end of data" in str(error):
                    raise OpenQuote(
                        f"{self._source}, line {line}: a quote opens and never closes"
                    ) from None
                faults.append(f'line {line}: a quote is out of place; in quotes, write it as ""')
                continue
            if header.filled(row[width:]):
                faults.append(
                    f"line {line}: {len(row)} cells under {width} column names; "
                    f'put quotes around a cell that contains "{self._separator}"'
                )
                continue
            rows.append(row)
            lines.append(line)
        for fault in faults:
            self._on_fault(InvalidInput(f"{self._source}, {fault}"))
        return grid(rows, width), np.array(lines, np.int64)


def shows_layout(data: bytes) -> bool:
    """Whether enough of a pipe has come to tell its header from a title."""
    lines = data.decode().split("\n", header.HEAD)
    return len(lines) > header.HEAD or any(len(_cut(lines, s)) > 1 for s in _SEPARATORS)


def _separator(lines: list[str]) -> str:
    """Of those that cut many rows, the one that leaves the most numbers and dates whole."""
    cuts = {separator: _cut(lines, separator) for separator in _SEPARATORS}
    most = max(map(len, cuts.values()))
    if not most:
        return " " if _is_spaced(lines) else "\t"

    def fit(separator: str) -> tuple[float, int]:
        cells = [cell for row in cuts[separator] for cell in header.filled(row)]
        return sum(map(header.is_value, cells)) / (len(cells) or 1), len(cuts[separator])

    return max((separator for separator, rows in cuts.items() if 2 * len(rows) > most), key=fit)


def _cut(lines: list[str], separator: str) -> list[list[str]]:
    """The rows that a separator cuts; none if it cuts no header, as decimal commas do not."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [row for row in islice(reader, header.HEAD) if len(row) > 1]
    first = next((line for line in lines if line.strip()), "")
    worded = any(2 * sum(not cell[:1].isdigit() for cell in row) > len(row) for row in rows)
    return rows if worded or separator in first else []


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces separate the cells, as R's write.table and NumPy's savetxt have it."""
    rows = [line.split() for line in lines if line.strip()][1:]
    return bool(rows) and all(len(row) > 1 and any(map(header.is_value, row[1:])) for row in rows)
