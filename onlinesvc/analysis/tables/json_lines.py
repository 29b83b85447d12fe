"""JSON Lines: an object on each line. An inner object gives columns such as `advice.gbm`."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from onlinesvc.analysis.tables.delimited import OnFault
from onlinesvc.analysis.tables.table import Table
from onlinesvc.errors import InvalidInput

# Numbers keep their text, so that a long id loses no digit.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


class JsonLines:
    """A parser for runs of lines. A column, once seen, is in every later table."""

    offset, first_line = 0, 1

    def __init__(self, source: str, on_fault: OnFault) -> None:
        self._source, self._on_fault = source, on_fault
        self._names: dict[str, Any] = {}

    def table(self, data: bytes, first_line: int) -> Table:
        """The rows of some lines."""
        rows, lines = [], []
        for line, text in enumerate(data.decode().split("\n"), first_line):
            if not text.strip() or text.startswith(("#", "//", "```")):
                continue
            try:
                row = dict(_cells(_decode(text)))
            except (ValueError, AttributeError, RecursionError):
                message = f"{self._source}, line {line}: not one whole JSON object (JSON Lines)"
                self._on_fault(InvalidInput(message))
                continue
            self._names.update(row)
            rows.append(row)
            lines.append(line)
        columns = {
            name: pl.Series([row.get(name) for row in rows], dtype=pl.String)
            for name in self._names
        }
        return Table(columns, np.array(lines, np.int64), self._source)

    def closing_notes(self) -> list[str]:
        return []


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        elif value is None or isinstance(value, str):
            yield prefix + name, value
        else:
            yield prefix + name, json.dumps(value)
