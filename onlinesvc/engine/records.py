"""One transaction's view of a space: what it has written, over a cache, over the store."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, islice, repeat
from operator import not_
from typing import Any

from onlinesvc.engine.codec import decode, encode
from onlinesvc.store.contract import Changes, Conflict, Snapshot

Read = Callable[[Sequence[str]], Snapshot]
_CACHE_BYTES = 96 << 20  # for one pool
CLOCK_JUMP = 60.0  # seconds; a store's clock that moves by more at once has been set
# While servers share a pool, this record lists its latest commits, with no gap: for each, the
# version before it and the names that it wrote.
COMMITS = "commits"
_Commits = list[tuple[str, list[str]]]
_LISTED, _LISTED_NAMES = 4, 2_048  # commits, and names in one
_ENTRY = 120  # bytes that Python spends on a dictionary entry and its key


class Cache:
    """Part of a space, exactly as it was at `version`.

    A commit succeeds only if the version has not moved, so trusting the cache is never wrong.
    """

    def __init__(self) -> None:
        self.version: str | None = None
        self.records: dict[str, bytes] = {}
        self.size = 0  # in bytes, roughly
        self._clock_ahead = 0.0
        self.jumped: float | None = None  # how far ahead the clock has been, only once so far

    def now(self) -> float:
        """The store's clock, which all servers share."""
        return time.monotonic() + self._clock_ahead

    def stamp(self, snapshot: Snapshot) -> None:
        """A jump of the clock is believed when it is seen twice: it could expire every event."""
        ahead = snapshot.now - time.monotonic()
        if (
            abs(ahead - self._clock_ahead) < CLOCK_JUMP
            or (self.jumped is not None and abs(ahead - self.jumped) < CLOCK_JUMP)
            or self.version is None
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
        self.size += added - replaced
        while self.size > _CACHE_BYTES:  # the oldest eighth
            self.evict(list(islice(self.records, len(self.records) // 8 + 1)))

    def evict(self, names: Iterable[str]) -> None:
        before = len(self.records)
        freed = sum(map(len, map(self.records.pop, names, repeat(b""))))
        self.size -= freed + _ENTRY * (before - len(self.records))

    def catch_up(self, read: Read, wanted: Sequence[str]) -> bool:
        """Move to the store's version, if the commits since are listed, and read some records."""
        snapshot = read(names := [COMMITS, *wanted])
        found = {name: data or b"" for name, data in zip(names, snapshot.records, strict=True)}
        commits = _commits(found[COMMITS])
        if self.version not in (versions := [version for version, _ in commits]):
            return False
        for _, written in commits[versions.index(self.version) :]:
            self.evict(written)
        self.keep(found)
        self.stamp(snapshot)
        return True

    def apply(self, changes: Changes, committed: Snapshot) -> None:
        self.stamp(committed)
        self.keep(changes.records)
        if changes.dropped_records:
            self.evict(changes.dropped_records)


class Records:
    """Reads raise `Conflict` if the space has changed since the cache was filled.

    No record is empty, so an absent one reads as `b""`.
    """

    def __init__(self, read: Read, cache: Cache) -> None:
        self._read, self.cache = read, cache
        self._written: dict[str, bytes] = {}
        self._confirmed = False
        self.shared = False  # with other servers, for whose caches the commit is listed
        self.frees_room = False  # so that even a full store takes the commit

    def now(self) -> float:
        if self.cache.jumped is not None:
            self._fetch()
        return self.cache.now()

    def read_clock(self) -> float:
        """A second opinion on `now`, for steps that cannot be undone."""
        return self._fetch().now

    def confirm(self) -> None:
        """Make sure that the store has vouched for the version during this transaction."""
        if not self._confirmed:
            self._fetch()

    def _fetch(self, names: Sequence[str] = ()) -> Snapshot:
        snapshot = self._read(names)
        if self.cache.version not in (None, snapshot.version):
            raise Conflict
        self.cache.stamp(snapshot)
        self._confirmed = True
        return snapshot

    def get(self, names: Sequence[str]) -> list[bytes]:
        known: list[Any] = list(map(self.cache.records.get, names))
        if self._written:
            known = list(map(self._written.get, names, known))
        if None in known:
            missing = [name for name, data in zip(names, known, strict=True) if data is None]
            found = {
                n: d or b"" for n, d in zip(missing, self._fetch(missing).records, strict=True)
            }
            self.cache.keep(found)
            return list(map(found.get, names, known))
        return known

    def one(self, name: str) -> bytes:
        known = self._written.get(name, self.cache.records.get(name))
        return self.get([name])[0] if known is None else known

    def put(self, records: Mapping[str, bytes]) -> None:
        """Write records; an empty one is dropped."""
        self._written.update(records)

    def done_with(self, names: Iterable[str]) -> None:
        """These will hardly be read again. Memory that is reused is quicker than fresh."""
        self.cache.evict(names)

    def changes(self, due: float | None) -> Changes | None:
        if not (written := self._written):
            return None
        listed, version = self.one(COMMITS), self.cache.version
        if self.shared and version and len(written) <= _LISTED_NAMES:
            written[COMMITS] = encode([*_commits(listed), (version, list(written))][-_LISTED:])
        elif listed:
            written[COMMITS] = b""
        if all(written.values()):
            return Changes(written, due=due, frees_room=self.frees_room)
        kept = dict(compress(written.items(), written.values()))
        dropped = list(compress(written, map(not_, written.values())))
        return Changes(kept, dropped, due=due, frees_room=self.frees_room)


def _commits(stored: bytes) -> _Commits:
    return decode(stored, _Commits) if stored else []
