"""CSV and its relatives, parsed a run of whole lines at a time."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.errors import InvalidInput
from onlinesvc.tables import header
from onlinesvc.tables.cells import Mark, restore
from onlinesvc.tables.table import Table

OnFault = Callable[[InvalidInput], None]
Body = tuple[pl.DataFrame, NDArray[np.int64]]  # cells, and the line of each row

LONGEST_ROW = 1 << 24  # bytes
_SEPARATORS = "\t;,|"  # of two that fit equally, the first is the less likely inside a cell

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


class OpenQuote(InvalidInput):
    """The text ends inside quotes. In a pipe, the rest may be on its way."""


class Delimited:
    """The layout that the head of a file shows, and a parser for the lines below."""

    def __init__(self, data: bytes, source: str, on_fault: OnFault) -> None:
        self._source, self._on_fault = source, on_fault
        head = [line.decode() for line in islice(io.BytesIO(data), 5 * header.HEAD)]
        start = next((i for i, line in enumerate(head) if not _is_preamble(line)), len(head))
        self._separator = max(_SEPARATORS, key=lambda s: _fit(head[start:], s))
        if not _fit(head[start:], self._separator)[0]:
            self._separator = " " if _is_spaced(head[start:]) else "\t"
        reader = csv.reader(head[start:], delimiter=self._separator, skipinitialspace=True)
        rows, ends = [], [start]
        for row in islice(reader, header.HEAD):
            rows.append(row)
            ends.append(start + reader.line_num)
        index, self._names = header.find_header(rows, source)
        self.first_line = ends[index + 1] + 1
        self.offset = sum(len(line.encode()) for line in head[: ends[index + 1]])
        self.notes = [f"The header is on line {ends[index] + 1}."] if ends[index] else []
        self._mark: Mark | None = "," if self._separator == ";" else None

    def table(self, data: bytes, first_line: int, *, whole: bool = False) -> Table:
        """The rows of some lines. `whole` says that they are all there are."""
        body, lines = self._by_polars(data, first_line) or self._by_csv(data, first_line)
        if b"'" in data:
            body = pl.DataFrame([restore(column) for column in body])
        table = header.cut_out(self._names, body, lines, self._source, self._mark, whole=whole)
        table.notes[:0] = self.notes
        self._mark = table.decimal_mark
        return table

    def _by_polars(self, data: bytes, first_line: int) -> Body | None:
        """The quick way, for lines that are each one regular row."""
        quoted = b'"' in data
        if self._separator == " " or (quoted and f'{self._separator} "'.encode() in data):
            return None
        try:
            body = pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                schema=dict.fromkeys(map(str, range(len(self._names))), pl.String),
            )
        except pl.exceptions.PolarsError:
            return None
        if quoted and len(body) != data.count(b"\n") + (not data.endswith(b"\n")):
            return None
        return body, np.arange(first_line, first_line + len(body))

    def _by_csv(self, data: bytes, first_line: int) -> Body:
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
        return header.grid(rows, width), np.array(lines, np.int64)


def shows_layout(data: bytes) -> bool:
    """Whether enough of a pipe has come to tell its header from a title."""
    lines = data.decode().split("\n", header.HEAD)
    return len(lines) > header.HEAD or any(_fit(lines, s)[0] > 1 for s in _SEPARATORS)


def _is_preamble(line: str) -> bool:
    """A blank, a comment, or the line that tells Excel the separator."""
    return bool(re.match(r'\s*$|"?sep=.\W*$|##|# \w', line)) and not line.startswith("# of ")


def _fit(lines: list[str], separator: str) -> tuple[int, bool]:
    """How many rows a separator cuts, and whether it cuts them all to one width."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [row for row in islice(reader, header.HEAD) if len(row) > 1]
    # Decimal commas cut every row but the header, which is how a lone column of them shows.
    if all(any(header.is_value(cell) for cell in header.filled(row)) for row in rows):
        first = next((line for line in lines if line.strip()), "")
        if separator not in first:
            return 0, False
    return len(rows), len(set(map(len, rows))) == 1


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces separate the cells, as R's write.table and NumPy's savetxt have it."""
    rows = [line.split() for line in lines if line.strip()][1:]
    return bool(rows) and all(len(row) > 1 and any(map(header.is_value, row[1:])) for row in rows)
