"""Batches of any size from which requests are cut."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import limits, wire
from onlinesvc.client.values import reading
from onlinesvc.errors import InvalidInput

_REQUEST_EVENTS = 20_000
_REQUEST_BYTES = limits.MESSAGE * 3 // 4


def new_ids(count: int) -> list[str]:
    """Unique, and in order of time, which stores index fastest."""
    start = f"{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"
    return [f"{start}{number:x}" for number in range(count)]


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
        with reading("a value cannot be sent"):
            for name, values in (({"ids": self.ids} if ids else {}) | self.columns).items():
                if isinstance(values, list):
                    getattr(request, name).extend(values[rows])
                else:
                    wire.fill(request, name, values[rows])
        return request

    def take(self, order: NDArray[np.int64]) -> "Rows":
        def taken(values: Any) -> Any:
            return (
                [values[row] for row in order.tolist()]
                if isinstance(values, list)
                else values[order]
            )

        return Rows(taken(self.ids), self.headings, {n: taken(c) for n, c in self.columns.items()})

    def cuts(self, most: int = limits.EVENTS, rounds: NDArray[Any] | None = None) -> list[slice]:
        """Runs of rows that each fit in one request. A round is never cut."""
        size = 8 * limits.ID  # bytes in an id and a key of the longest; times are short
        for name, values in self.columns.items():
            if isinstance(values, np.ndarray) and values.size:
                widest = max(map(len, values.flat)) if values.dtype == object else 0
                size += values.size // len(values) * (8 + widest * (1 if name == "blobs" else 4))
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
        with reading(name):
            made.MergeFrom(kind(**{name: value}))
    return made
