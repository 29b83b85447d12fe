"""The index from ids to places, kept in records so that a store only ever appends for it.

An entry is an id's 128-bit hash and its place. New entries go to a *log*. A long log is sorted and
sealed as a *run*, with a Bloom filter. A server holds the log and the filters, so it tells that an
id is new without a read. Forgetting an event leaves its entry: the ledger says that it has gone.
"""

from collections.abc import Callable, Sequence
from itertools import islice, pairwise, repeat
from zlib import crc32

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from onlinesvc.core.types import Bools, Ints
from onlinesvc.engine.filters import Filters, filter_of
from onlinesvc.engine.hashing import Words
from onlinesvc.engine.head import IndexHead
from onlinesvc.engine.queues import Queue
from onlinesvc.engine.records import Records

RUN = 16_384  # entries at which the log is sealed
_BUCKET_BITS = 7  # a run has a record for each value of a hash's first bits
_ENTRY = np.dtype([("hash", "V16"), ("place", "<i8")])
_WORDS = 3  # in an entry
_RUNS = "runs"  # the record with each run's name and size, the oldest first
_AT_ONCE = 8  # runs that one commit may give up
_ADDED_BYTES = 150  # for an entry in a dictionary


class IndexCache:
    """What a server holds of one pool's index. Each transaction checks it against the head."""

    def __init__(self, filters: Filters | None = None) -> None:
        # The committed log: as it was loaded, in a sixth of the room, and what was added since.
        self.loaded: Words = _entries([])
        self.added: dict[bytes, int] = {}
        self.logged = 0, 0, 0  # its start, end and checksum
        self.filters = filters or Filters()
        self.runs: dict[int, int] = {}  # each one's position in their list
        self.runs_hash = -1 if filters else 0

    @property
    def added_size(self) -> int:
        return _ADDED_BYTES * len(self.added)

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return self.loaded.nbytes + self.added_size + self.filters.size


class Index:
    """In one transaction."""

    def __init__(self, records: Records, head: IndexHead, cache: IndexCache) -> None:
        self._records, self._head, self._cache = records, head, cache
        self._log = Queue(records, "x", head.log)
        self._added: dict[bytes, int] = {}  # not committed yet
        self._log_checked = False
        self._hashed: tuple[Sequence[str], list[bytes]] = (), []

    def find(self, ids: Sequence[str]) -> Ints:
        """The last place of each id, or 0. Its event may have been forgotten since."""
        cache, hashes = self._current(), self._hashes_of(ids)
        logged = map(cache.added.get, hashes, repeat(0))
        if self._added:
            logged = map(self._added.get, hashes, logged)
        places = np.fromiter(logged, np.int64, len(hashes))
        for source, find in ((cache.loaded, self._find_loaded), (cache.runs, self._find_sealed)):
            if len(source) and (found := np.count_nonzero(places)) < len(hashes):
                rows = (places == 0).nonzero()[0] if found else slice(None)
                places[rows] = find(np.frombuffer(b"".join(hashes), "<u8").reshape(-1, 2)[rows])
        return places

    def add(self, ids: Sequence[str], places: Ints) -> None:
        self._add(self._hashes_of(ids), places)

    def tidy(self, live: int, is_live: Callable[[Ints], Bools]) -> None:
        """Seal a long log. Once a fifth of the entries are spent, give up the oldest runs.

        An entry is spent when its event is forgotten. `live` is how many are not, and `is_live`
        says which places those have.
        """
        head = self._head
        for _ in range(_AT_ONCE if head.sealed else 0):
            spent = head.sealed + len(self._log) // _WORDS - live
            if not head.sealed or spent <= live // 4 + RUN + head.slack:
                break
            self._drop_oldest(is_live)
        if len(self._log) >= RUN * _WORDS:
            self._seal()

    def note_committed(self) -> None:
        """Move the new entries into the cache, unless they have been sealed."""
        cache, head = self._cache, self._head
        if self._added and cache.logged[0] == head.log.first:
            cache.added.update(self._added)
            cache.logged = head.log.first, head.log.next, head.checksum

    def _hashes_of(self, ids: Sequence[str]) -> list[bytes]:
        if ids is not self._hashed[0]:  # new ids are looked for, and then added
            self._hashed = ids, list(map(xxh3_128_digest, map(str.encode, ids)))
        return self._hashed[1]

    def _add(self, hashes: list[bytes], places: Ints) -> None:
        self._current()  # while the log is still as it was committed
        entries = np.empty(len(hashes), _ENTRY)
        entries["hash"], entries["place"] = np.frombuffer(b"".join(hashes), "V16"), places
        self._log.append(entries.view("<i8"))
        self._head.checksum = crc32(entries.data, self._head.checksum)
        self._added.update(zip(hashes, places.tolist(), strict=True))

    def _current(self) -> IndexCache:
        cache, head = self._cache, self._head
        if not self._log_checked:
            if cache.logged != (logged := (head.log.first, head.log.next, head.checksum)):
                self._catch_up()
            cache.logged, self._log_checked = logged, True
        if cache.runs_hash != head.runs_hash:
            runs = self._runs()[:, 0].tolist()
            cache.runs_hash = -1  # a read may fail halfway
            cache.filters.hold(runs, self._read_filters)
            cache.runs, cache.runs_hash = {run: at for at, run in enumerate(runs)}, head.runs_hash
        return cache

    def _catch_up(self) -> None:
        """Read what others have logged. After a seal, a restore or a failover, read it all."""
        cache, head = self._cache, self._head
        start, end, checksum = cache.logged
        if start == head.log.first and start < end <= head.log.next:
            new = self._log.peek(end, len(self._log)).view(_ENTRY)
            if crc32(new.data, checksum) == head.checksum:
                cache.added.update(zip(new["hash"].tolist(), new["place"].tolist(), strict=True))
                return
        cache.loaded, cache.added = _sorted(self._read_log()), {}

    def _read_log(self) -> Words:
        return self._log.peek(self._head.log.first, len(self._log)).view("<u8").reshape(-1, _WORDS)

    def _find_loaded(self, words: Words) -> Ints:
        return _search(self._cache.loaded, words)

    def _read_filters(self, runs: list[int]) -> list[bytes]:
        stored = self._records.get(names := [f"filter:{run:x}" for run in runs])
        self._records.done_with(names)
        return stored

    def _find_sealed(self, words: Words) -> Ints:
        cache, places = self._cache, np.zeros(len(words), np.int64)
        if not (suspects := list(cache.filters.suspects(words))):
            return places
        suspects.sort(key=lambda suspect: cache.runs[suspect[0]])  # the latest entry counts
        buckets = _buckets(words)
        names = [_bucket_names(run, sorted({*buckets[rows].tolist()})) for run, rows in suspects]
        stored = iter(self._records.get([name for some in names for name in some]))
        for (_, rows), some in zip(suspects, names, strict=True):
            if len(entries := _entries(list(islice(stored, len(some))))):
                found = _search(entries, words[rows])
                places[rows] = np.where(found, found, places[rows])
        return places

    def _seal(self) -> None:
        entries = self._read_log()
        parts = np.array_split(entries, -(-len(entries) // (RUN * 5 // 4)))
        sealed = np.array([(self._write_run(part), len(part)) for part in parts], "<u8")
        self._list(np.concatenate((self._runs(), sealed)))
        self._log.drop(len(self._log))
        self._head.checksum = 0

    def _write_run(self, entries: Words) -> int:
        """Returns its name: a hash of itself, so that a filter in a cache is never another's."""
        entries = _sorted(entries)
        data, size = entries.tobytes(), _ENTRY.itemsize
        run, buckets = xxh3_64_intdigest(data), range(1 << _BUCKET_BITS)
        edges = _buckets(entries).searchsorted(np.arange(len(buckets) + 1, dtype="u8"))
        pieces = (data[start * size : end * size] for start, end in pairwise(edges.tolist()))
        self._records.put(dict(zip(_bucket_names(run, buckets), pieces, strict=True)))
        self._records.put({f"filter:{run:x}": filter_of(entries[:, :2])})
        return run

    def _drop_oldest(self, is_live: Callable[[Ints], Bools]) -> None:
        """Its live entries go to the log again.

        Each one raises the bar for the next run a little. Otherwise millions of events that stay
        pending would all be moved at once, and every call would wait for that.
        """
        run = int((runs := self._runs())[0, 0])
        names = _bucket_names(run, range(1 << _BUCKET_BITS))
        entries = _entries(self._records.get(names)).view(_ENTRY)[:, 0]
        self._records.put(dict.fromkeys([*names, f"filter:{run:x}"], b""))
        self._list(runs[1:])
        kept = entries[is_live(entries["place"])]
        self._head.slack = max(0, self._head.slack + len(kept) // 8 - (len(entries) - len(kept)))
        self._add(kept["hash"].tolist(), kept["place"])

    def _runs(self) -> Words:
        return np.frombuffer(self._records.one(_RUNS), "<u8").reshape(-1, 2)

    def _list(self, runs: Words) -> None:
        self._records.put({_RUNS: (data := runs.tobytes())})
        self._head.sealed = int(runs[:, 1].sum())
        self._head.runs_hash = xxh3_64_intdigest(data) if data else 0


def _buckets(hashes: Words) -> Words:
    return hashes[:, 0] >> np.uint64(64 - _BUCKET_BITS)


def _bucket_names(run: int, buckets: Sequence[int]) -> list[str]:
    prefix = f"run:{run:x}:"
    return [f"{prefix}{bucket}" for bucket in buckets]


def _entries(buckets: Sequence[bytes]) -> Words:
    return np.frombuffer(b"".join(buckets), "<u8").reshape(-1, _WORDS)


def _sorted(entries: Words) -> Words:
    return entries.take(entries[:, 0].argsort(kind="stable"), axis=0)


def _search(entries: Words, hashes: Words) -> Ints:
    """The place in the last of the sorted entries that has each hash, or 0."""
    found = entries.take(entries[:, 0].searchsorted(hashes[:, 0], "right") - 1, axis=0)
    places: Words = found[:, 2] * ((found[:, 0] == hashes[:, 0]) & (found[:, 1] == hashes[:, 1]))
    return places.view(np.int64)
