"""Queues of integers, kept in records: ended events, those asked about, and the two logs."""

from itertools import takewhile

import numpy as np

from onlinesvc.core.types import Ints
from onlinesvc.engine.head import Span
from onlinesvc.engine.records import Records

_CHUNK = 256  # places in a record
_BYTES = 8 * _CHUNK


class Queue:
    def __init__(self, records: Records, prefix: str, span: Span) -> None:
        self._records, self._prefix, self.span = records, prefix, span

    def __len__(self) -> int:
        return self.span.next - self.span.first

    def append(self, places: Ints) -> None:
        chunk, used = divmod(self.span.next, _CHUNK)
        data = self._records.one(f"{self._prefix}{chunk}") if used else b""
        data += places.astype("<i8", copy=False).tobytes()
        starts = enumerate(range(0, len(data), _BYTES), chunk)
        self._records.put({f"{self._prefix}{n}": data[at : at + _BYTES] for n, at in starts})
        self.span.next += len(places)

    def peek(self, start: int, count: int) -> Ints:
        """Up to `count` places, from position `start` on."""
        end = min(start + count, self.span.next)
        stored = self._records.get(self._names(start // _CHUNK, -(-end // _CHUNK)))
        return np.frombuffer(b"".join(stored), "<i8")[start % _CHUNK :][: max(end - start, 0)]

    def rest(self, start: int) -> Ints:
        """From `start` on. A reader that checks no version misses those dropped meanwhile."""
        first, end = start // _CHUNK, -(-self.span.next // _CHUNK)
        kept = list(takewhile(bool, reversed(self._records.get(self._names(first, end)))))
        start = max(start, (end - len(kept)) * _CHUNK)
        places = np.frombuffer(b"".join(reversed(kept)), "<i8")
        return places[start % _CHUNK :][: self.span.next - start]

    def take(self, count: int) -> Ints:
        places = self.peek(self.span.first, count)
        self.drop(len(places))
        return places

    def drop(self, count: int) -> None:
        first = self.span.first
        self.span.first += count
        spent = self._names(first // _CHUNK, self.span.first // _CHUNK)
        self._records.put(dict.fromkeys(spent, b""))

    def _names(self, first: int, end: int) -> list[str]:
        return [f"{self._prefix}{chunk}" for chunk in range(first, end)]
