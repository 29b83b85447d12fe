"""The forecasts for each *target*: a series at a time.

A target's record is its actual, or NaN, and the places of its forecasts. An actual that has come
first has the place where it waits. The record goes when the last of those is forgotten.
"""

import struct
from collections.abc import Sequence
from operator import add

import numpy as np

from onlinesvc import identity
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records

_PREFIX = "at:"
_ACTUAL = struct.Struct("<d")
_UNKNOWN = _ACTUAL.pack(np.nan)


def record_names(plan: Plan, times: Sequence[str], keys: Sequence[str]) -> list[str]:
    """An event with no time has an empty one. Times and keys have no control characters."""
    distinct = list(set(times))
    starts = (f"{_PREFIX}{time}\n" for time in identity.canonical(distinct))
    named = list(map(dict(zip(distinct, starts, strict=True)).__getitem__, times))
    named = list(map(add, named, plan.key_names(keys))) if any(keys) else named
    return named if all(distinct) else [n if t else "" for n, t in zip(named, times, strict=True)]


class Targets:
    """Those of some events, which may repeat."""

    def __init__(self, records: Records, names: list[str]) -> None:
        self._records, self._names = records, names
        distinct = list(dict.fromkeys(filter(None, names)))
        self._stored = dict(zip(distinct, records.get(distinct), strict=True))
        records.done_with(distinct)

    def actuals(self) -> Floats:
        stored = self._stored.get
        return np.frombuffer(b"".join([stored(n, b"")[:8] or _UNKNOWN for n in self._names]), "<f8")

    def places(self) -> tuple[Ints, Ints]:
        """All of each event's target in turn, and whose they are."""
        listed = [self._stored.get(name, b"")[8:] for name in self._names]
        counts = np.fromiter(map(len, listed), np.int64, len(listed)) // 8
        return np.frombuffer(b"".join(listed), "<i8"), np.arange(len(listed)).repeat(counts)

    def add(self, places: Ints) -> None:
        """A place for each event."""
        stored = self._stored
        for name, place in zip(self._names, places.astype("<i8").view("V8").tolist(), strict=True):
            if name:
                stored[name] = (stored[name] or _UNKNOWN) + place
        self._records.put(stored)

    def settle(self, rows: Ints, actuals: Floats) -> None:
        for row, actual in zip(rows.tolist(), actuals.tolist(), strict=True):
            name = self._names[row]
            self._stored[name] = _ACTUAL.pack(actual) + self._stored[name][8:]
        self._records.put({self._names[row]: self._stored[self._names[row]] for row in rows})

    def remove(self, gone: Ints) -> None:
        """Take these places out of all the targets."""
        words = np.frombuffer(b"".join(self._stored.values()), "<i8")
        ends = np.cumsum([len(data) // 8 for data in self._stored.values()], dtype=np.int64)
        kept = ~np.isin(words, gone)
        kept[np.append(0, ends)[:-1]] = True
        data, edges = words[kept].tobytes(), (8 * np.append(0, kept.cumsum()[ends - 1])).tolist()
        spans = zip(self._stored, edges, edges[1:], strict=False)
        self._records.put({name: data[a:b] if b - a > 8 else b"" for name, a, b in spans})
