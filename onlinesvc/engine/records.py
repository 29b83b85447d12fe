"""One transaction's view of a space: what it has written, over a cache, over the store."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, repeat
from operator import not_
from typing import Any

import numpy as np

from onlinesvc.core.types import Ints
from onlinesvc.store.contract import Changes, Conflict, Snapshot, Taken

Read = Callable[[Sequence[str], Sequence[str]], Snapshot]
CACHE_BYTES = 48 << 20  # for one pool; past that, its cache is emptied between transactions
CLOCK_JUMP = 60.0  # seconds; a store's clock that moves by more at once has been set
_ENTRY = 120  # bytes that Python spends on a dictionary entry and its key


class Cache:
    """Part of a space, exactly as it was at `version`.

    A commit succeeds only if the version has not moved, so trusting the cache is never wrong.
    """

    def __init__(self) -> None:
        self.version: str | None = None
        self.records: dict[str, bytes] = {}
        self.places: dict[str, int] = {}
        self._record_bytes = 0
        self._clock_ahead = 0.0
        self.jumped: float | None = None  # how far ahead the clock has been, only once so far

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return self._record_bytes + _ENTRY * len(self.places)

    def now(self) -> float:
        """The store's clock, which all servers share."""
        return time.monotonic() + self._clock_ahead

    def stamp(self, snapshot: Snapshot) -> None:
        """A jump of the clock is believed when it is seen twice: it could expire every event."""
        ahead, known = snapshot.now - time.monotonic(), (self._clock_ahead, self.jumped)
        if self.version is None or any(
            a is not None and abs(ahead - a) < CLOCK_JUMP for a in known
        ):
            self._clock_ahead, self.jumped = ahead, None
        else:
            self.jumped = ahead
        self.version = snapshot.version

    def keep(self, records: Mapping[str, bytes]) -> None:
        """Count only what is new, or a pool that rewrites its keys would keep losing its cache."""
        before = len(self.records)
        replaced = sum(map(len, map(self.records.get, records, repeat(b""))))
        self.records.update(records)
        added = sum(map(len, records.values())) + _ENTRY * (len(self.records) - before)
        self._record_bytes += added - replaced

    def evict(self, names: Iterable[str]) -> None:
        before = len(self.records)
        freed = sum(map(len, map(self.records.pop, names, repeat(b""))))
        self._record_bytes -= freed + _ENTRY * (before - len(self.records))

    def apply(self, changes: Changes, committed: Snapshot) -> None:
        self.stamp(committed)
        self.keep(changes.records)
        self.places.update(changes.new_ids)
        self.places.update(changes.ids)
        self.evict(changes.dropped_records)
        for id_ in self.places.keys() & changes.dropped_ids if self.places else ():
            del self.places[id_]


class Records:
    """Reads raise `Conflict` if the space has changed since the cache was filled.

    No record is empty, so an absent one reads as `b""`.
    """

    def __init__(self, read: Read, cache: Cache, optimistic: bool = False) -> None:
        self._read, self._cache = read, cache
        self._written: dict[str, bytes] = {}
        self._placed: dict[str, int] = {}  # 0 for a dropped id
        self._new: dict[str, int] = {}
        self._absent: set[str] = set()  # known not to be in the store's index
        self._optimistic = optimistic  # may take ids to be new, and leave it to the commit to check
        self._confirmed = False
        self.assumed_new = False
        self.frees_room = False  # so that even a full store takes the commit

    def now(self) -> float:
        if self._cache.jumped is not None:
            self._fetch()
        return self._cache.now()

    def read_clock(self) -> float:
        """A second opinion on `now`, for steps that cannot be undone."""
        return self._fetch().now

    def confirm(self) -> None:
        """Make sure that the store has vouched for the version during this transaction."""
        if not self._confirmed:
            self._fetch()

    def _fetch(self, names: Sequence[str] = (), ids: Sequence[str] = ()) -> Snapshot:
        snapshot = self._read(names, ids)
        if self._cache.version not in (None, snapshot.version):
            raise Conflict
        self._cache.stamp(snapshot)
        self._confirmed = True
        return snapshot

    def get(self, names: Sequence[str]) -> list[bytes]:
        known: list[Any] = list(map(self._cache.records.get, names))
        if self._written:
            known = list(map(self._written.get, names, known))
        if None in known:
            missing = [name for name, data in zip(names, known, strict=True) if data is None]
            found = {
                n: d or b"" for n, d in zip(missing, self._fetch(missing).records, strict=True)
            }
            if self._cache.size < CACHE_BYTES:
                self._cache.keep(found)
            return list(map(found.get, names, known))
        return known

    def one(self, name: str) -> bytes:
        return self.get([name])[0]

    def put(self, records: Mapping[str, bytes]) -> None:
        """Write records; an empty one is dropped."""
        self._written.update(records)

    def done_with(self, names: Iterable[str]) -> None:
        """These will hardly be read again. Memory that is reused is quicker than fresh."""
        self._cache.evict(names)

    def locate(self, ids: Sequence[str], likely_new: bool = False) -> Ints:
        """Each id's place, or 0."""
        # An id is seldom looked up twice, and a dictionary that stays small is much the quicker.
        places: list[int | None] = list(map(self._cache.places.pop, ids, repeat(None)))
        for layer in (self._new, self._placed):
            if layer:
                places = list(map(layer.get, ids, places))
        if likely_new and self._optimistic and not any(places):
            self.assumed_new = True
            return np.zeros(len(ids), np.int64)
        if None in places:
            missing = [id_ for id_, place in zip(ids, places, strict=True) if place is None]
            found = self._fetch(ids=missing).places
            self._absent.update(compress(missing, map(not_, found)))
            rest = iter(found)
            places = [next(rest) if place is None else place for place in places]
        return np.array(places, np.int64)

    def place(self, ids: Sequence[str], places: Ints) -> None:
        """Index ids that `locate` did not find, or that have since been dropped."""
        placed = dict(zip(ids, places.tolist(), strict=True))
        for id_ in self._placed.keys() & placed if self._placed else ():
            self._placed[id_] = placed.pop(id_)
        self._new.update(placed)

    def unplace(self, ids: Sequence[str]) -> None:
        for id_ in self._new.keys() & ids:
            if id_ not in self._absent:
                raise Taken  # only assumed to be new, and now the commit would not check it
            del self._new[id_]
        self._placed.update(dict.fromkeys(ids, 0))

    def changes(self, due: float | None) -> Changes | None:
        written, placed = self._written, self._placed
        if not written:
            return None
        return Changes(
            records=dict(compress(written.items(), written.values())),
            dropped_records=list(compress(written, map(not_, written.values()))),
            new_ids=self._new,
            ids=dict(compress(placed.items(), placed.values())),
            dropped_ids=list(compress(placed, map(not_, placed.values()))),
            due=due,
            frees_room=self.frees_room,
        )
