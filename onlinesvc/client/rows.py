"""Columns as Python programs hold them, and batches of any size from which requests are cut."""

import math
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import limits, wire
from onlinesvc.errors import InvalidInput

Id = str | int
Outcome = float | str
_REQUEST_EVENTS = 20_000
_REQUEST_BYTES = limits.MESSAGE * 3 // 4


def new_ids(count: int) -> list[str]:
    """Unique, and in order of time, which stores index fastest."""
    start = f"{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"
    return [f"{start}{number:x}" for number in range(count)]


def is_absent(value: object) -> bool:
    """None, NaN, or pandas' NA."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ == "NAType"


def text(value: object) -> str:
    """An id, key or class as text: 7 and 7.0 are "7", and an absent one is ""."""
    if isinstance(value, str):
        return value
    if is_absent(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def texts(what: str, values: Any) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInput(f"{what}: give a list, not {type(values).__name__}")
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    return listed if set(map(type, listed)) <= {str} else list(map(text, listed))


def numbers(what: str, values: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(values)
        if array.dtype == object:
            cells = [math.nan if is_absent(cell) else cell for cell in array.flat]
            return np.array(cells, np.float64).reshape(array.shape)
        if array.dtype.kind in "cmM":
            raise TypeError(f"these are {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{what}: expected numbers ({error})") from None


def columns_of(table: Any) -> dict[str, Any] | None:
    """The columns of a dict, a data frame, or a list of dicts."""
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        table = {name: [row.get(name) for row in table] for name in dict.fromkeys(chain(*table))}
    if isinstance(table, Mapping):
        return {str(name): column for name, column in table.items()}
    if hasattr(table, "columns"):
        return {str(name): table[name] for name in table.columns}
    return None


def one_row(row: Any) -> Any:
    """One event's values as a table."""
    if hasattr(row, "items"):
        return {name: [value] for name, value in row.items()}
    return None if row is None else [row]


@dataclass
class Rows:
    ids: list[str]
    headings: dict[str, Sequence[str]] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)  # by field: an array or a list, by event

    def add(self, name: str, values: Any) -> None:
        if len(values) != len(self.ids):
            raise InvalidInput(f"{name}: {len(values)} rows for {len(self.ids)} ids")
        self.columns[name] = values

    def write(self, request: wire.M, rows: slice, ids: bool = True) -> wire.M:
        for name, heading in self.headings.items():
            getattr(request, name).extend(heading)
        for name, values in (({"ids": self.ids} if ids else {}) | self.columns).items():
            if isinstance(values, list):
                getattr(request, name).extend(values[rows])
            else:
                wire.fill(request, name, values[rows])
        return request

    def cuts(self, most: int = limits.EVENTS, rounds: NDArray[Any] | None = None) -> list[slice]:
        """Runs of rows that each fit in one request. A round is never cut."""
        size = 8 * limits.ID  # bytes in an id and a key of the longest
        for values in self.columns.values():
            if isinstance(values, np.ndarray) and values.size:
                widest = max(map(len, values.flat)) if values.dtype == object else 0
                size += values.size // len(values) * (8 + widest)
        step = max(1, min(most, _REQUEST_EVENTS, _REQUEST_BYTES // size))
        edges = [0]
        while (start := edges[-1]) < len(self.ids):
            end = start + step
            if rounds is not None and end < len(self.ids):
                end = int(np.searchsorted(rounds, rounds[end]))
                end = end if end > start else int(np.searchsorted(rounds, rounds[start], "right"))
            edges.append(end)
        return [slice(*ends) for ends in pairwise(edges)]


def message(kind: type[wire.M], **fields: Any) -> wire.M:
    """A message from a caller's arguments, with an error that names the one of the wrong type."""
    made = kind()
    for name, value in fields.items():
        try:
            made.MergeFrom(kind(**{name: value}))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{name}: {error}") from None
    return made
