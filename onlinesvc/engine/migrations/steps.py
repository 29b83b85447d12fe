"""From format 1 to format 2, in bounded commits that any server can take up after a crash.

The first commit changes the version, so that no server of format 1 writes again. The next ones
convert the records, then the head and the state, and then index the ids. The last writes
`settings`, without which the pool is not served.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
from msgspec import Struct, structs

from onlinesvc import names
from onlinesvc.engine import changing, feeds, pages, states, upkeep
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.edits import EditsCache
from onlinesvc.engine.index import IndexCache
from onlinesvc.engine.layouts import record_name
from onlinesvc.engine.migrations import format1, ids1, keys1, states1
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import FORMAT, SPACE, VERSION, Pool
from onlinesvc.engine.records import Cache, Records
from onlinesvc.errors import Refused
from onlinesvc.store.contract import Conflict, Store
from onlinesvc.v1 import stored_pb2

_VERSION_1 = bytes([8, 1])
_PROGRESS = "migration"
_RECORDS, _PAGES = 5_000, 1_000  # converted, or indexed, in one commit
_OLD = re.compile(r"(s:|k:|[hfl](?=-?\d+$))(.*)", re.DOTALL)


class Progress(Struct):
    config: bytes  # of format 1
    keys: int = 0  # in the directory
    indexed: int = 0  # pages that the index's passes have been through
    respelled: bool = False  # some id is not in its canonical spelling
    verbatim_ids: set[str] = set()
    verbatim_keys: set[str] = set()


def migrate(store: Store, name: str) -> None:
    """It returns early if another server takes over."""
    with suppress(Conflict), store.turn(SPACE + name, renew=True):
        _Migration(store, name).run()


def fence(records: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Some of a space's records. A `config` of format 1 becomes the start of a migration."""
    if not (config := records.get("config", b"")).startswith(_VERSION_1):
        return records
    return {**records, "config": VERSION, _PROGRESS: encode(Progress(config))}


class _Migration:
    """Every read and commit checks that the pool is as this one's last commit left it."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._space = store, name, SPACE + name
        self._cache, self._index = Cache(), IndexCache()
        self._records = Records(partial(store.read, self._space), self._cache)

    def run(self) -> None:
        if (config := self._records.one("config")) not in (b"", VERSION):
            self._begin(config)
        if not (progress := self._records.one(_PROGRESS)):
            return
        self._progress = decode(progress, Progress)
        self._plan = Plan(format1.config(self._progress.config))
        if self._records.one("state"):
            self._convert_head(self._convert_records())
        self._index_ids()
        self._finish()

    def _end_step(self) -> None:
        self._records.put({_PROGRESS: encode(self._progress)})
        self._commit()

    def _commit(self, due: float | None = None) -> None:
        cache = self._cache
        if changes := self._records.changes(due):
            cache.stamp(self._store.commit(self._space, cache.version, changes))
        cache.evict(list(cache.records))
        self._records = Records(partial(self._store.read, self._space), cache)

    def _begin(self, config: bytes) -> None:
        if not config.startswith(_VERSION_1):
            version = stored_pb2.Config.FromString(config).format
            raise Refused(
                f"pool {names.quoted(self._name)} is stored in format version {version}, and this "
                f"server reads versions up to {FORMAT}: upgrade the server"
            )
        self._records.put(fence({"config": config}))
        self._commit()

    def _convert_records(self) -> set[int]:
        """Returns the numbers of the tickets' layouts."""
        layouts = set[int]()
        for piece in self._store.dump(self._space):
            tickets = (data for name, data in piece.records.items() if re.fullmatch(r"t\d+", name))
            layouts.update(pages.HEADER.unpack_from(page)[1] for page in tickets)
            old = list(filter(None, map(_OLD.match, piece.records)))
            for start in range(0, len(old), _RECORDS):
                self._convert(old[start : start + _RECORDS])
                self._end_step()
        return layouts

    def _convert(self, old: list[re.Match[str]]) -> None:
        records, progress, keys = self._records, self._progress, {}
        old_names = [match[0] for match in old]
        # A dump may repeat a record, which the store then no longer has.
        for match, stored in zip(old, records.get(old_names), strict=True):
            if stored and match[1] == keys1.PREFIX:
                keys[match[2]] = stored
            elif stored:
                prefix, convert = format1.RENAMED[match[1]]
                records.put({prefix + match[2]: convert(stored)})
        progress.verbatim_keys |= keys1.convert(self._plan, records, keys, progress.keys)
        progress.keys += len(keys)
        records.put(dict.fromkeys(old_names, b""))

    def _convert_head(self, layouts: set[int]) -> None:
        plan, records = self._plan, self._records
        head, learner = format1.head(records.one("state"))
        vector = np.frombuffer(learner, "<f8")[None]
        layout, rows = states1.converted(plan.settings, plan.shape, vector, of_keys=False)
        head.layouts["pool"] = layout.number
        head.past.discarded = head.remembered.first
        head.forgotten_page = head.tickets.next - 1
        head.feeds = feeds.starting(head.counts, plan)
        records.put({record_name(one): encode(format1.tickets(plan, one)) for one in layouts})
        records.put({record_name(layout.number): encode(layout), "head": encode(head)})
        records.put({"learner": states.pack(layout.number, rows)[0], "state": b""})
        self._commit()

    def _index_ids(self) -> None:
        """Ids in their canonical spelling come first, so that they keep it."""
        progress, head, passed = self._progress, self._open().head, 0
        tickets = range(head.oldest_page, head.tickets.next)
        waiting = range(-head.waiting.first, -head.waiting.next, -1)
        for second_pass in (False, True):
            if second_pass and not progress.respelled:
                return
            for span in (tickets, waiting):
                for start in range(max(0, progress.indexed - passed), len(span), _PAGES):
                    pool, some = self._open(), span[start : start + _PAGES]
                    ids, places = ids1.remembered(pool, some)
                    if second_pass:
                        progress.verbatim_ids |= ids1.index_respelled(pool, ids, places)
                    else:
                        progress.respelled |= ids1.index_canonical(pool, ids, places)
                    progress.indexed = passed + start + len(some)
                    if ids:  # an old pending event may be followed by many pages that are gone
                        pool.save()
                        self._end_step()
                passed += len(span)

    def _open(self) -> Pool:
        """It takes `settings` to open a pool, and they must not be committed yet."""
        verbatim = frozenset(self._progress.verbatim_keys)
        config = structs.replace(self._plan.config, verbatim_keys=verbatim)
        self._records.put({"settings": encode(config)})
        pool = Pool(self._name, self._records, self._index, EditsCache())
        self._records.put({"settings": b""})
        return pool

    def _finish(self) -> None:
        assert self._cache.version
        self._store.drop_old_index(self._space, self._cache.version)
        pool, verbatim = self._open(), frozenset(self._progress.verbatim_ids)
        config = structs.replace(pool.plan.config, verbatim_ids=verbatim)
        changing.reconfigure(pool, format1.settled(config))
        self._records.put({_PROGRESS: b""})
        self._commit(upkeep.close(pool)[1])
