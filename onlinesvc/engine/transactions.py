"""Running work against one pool until it commits. It blocks."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from onlinesvc.engine import upkeep
from onlinesvc.engine.hosted import Unadvised
from onlinesvc.engine.index import IndexCache
from onlinesvc.engine.journal import Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import SPACE, NoPool, OtherFormat, Pool
from onlinesvc.engine.records import CACHE_BYTES, Cache, Records
from onlinesvc.engine.runner import Fetched, Runner
from onlinesvc.errors import Error, Unavailable
from onlinesvc.store.contract import Conflict, Store

T = TypeVar("T")
_SHARED_SECONDS = 1.0  # after signs of another server, take turns for this long
_ATTEMPTS = 20
QUESTIONS = 8  # to hosted experts, for one piece of work
_ALL_CACHES_BYTES = 96 << 20


class Transactions:
    """One at a time. A lone server needs one round trip, the commit; others take turns."""

    def __init__(self, store: Store, name: str, runner: Runner | None = None) -> None:
        self._store, self._name, self._space = store, name, SPACE + name
        self._runner = runner
        self._read = partial(store.read, self._space)
        self._shared_until = 0.0
        self.cache, self.index = Cache(), IndexCache()
        self.due_at: float | None = None  # on the monotonic clock
        self.stale = False  # it has corrections to learn
        # The plan as it was last seen, with its learners' journals. Other threads read it.
        self.seen: tuple[Plan, dict[int, Journal]] | None = None

    @property
    def plan(self) -> Plan | None:
        return self.seen and self.seen[0]

    def run(self, work: Callable[[Pool], T], writes: bool = True) -> T:
        """It waits for hosted experts' advice between attempts."""
        fetched: list[Fetched] = []
        for _ in range(QUESTIONS):
            try:
                return self.run_advised(work, writes, fetched)
            except Unadvised as lack:
                assert self._runner
                fetched.append(self._runner.wait(self._runner.advise(lack.question)))
        return self.run_advised(work, writes, fetched)

    def run_advised(self, work: Callable[[Pool], T], writes: bool, fetched: Sequence[Fetched]) -> T:
        """Raises `Unadvised`, and waits for no expert."""
        for attempt in range(_ATTEMPTS):
            shared = time.monotonic() < self._shared_until
            if self.cache.size >= CACHE_BYTES:
                self.cache = Cache()
            try:
                taking_turns = shared and (writes or attempt > 1)
                renew = attempt > 0  # the work may take longer than a turn
                with self._store.turn(self._space, renew) if taking_turns else nullcontext():
                    if shared and self.cache.version and self._read().version != self.cache.version:
                        self._met_another_server()
                    return self._attempt(work, writes, fetched)
            except Conflict:
                self._met_another_server()
            except OtherFormat:
                from onlinesvc.engine.migrations import migrate

                migrate(self._store, self._name)
                self.cache = Cache()
            except (NoPool, Unavailable):
                self.cache, self.seen = Cache(), None
                raise
        raise Unavailable("other servers kept changing the pool; try again")

    def _met_another_server(self) -> None:
        self.cache = Cache()
        self._shared_until = time.monotonic() + _SHARED_SECONDS

    def _attempt(self, work: Callable[[Pool], T], writes: bool, fetched: Sequence[Fetched]) -> T:
        cache = self.cache
        records = Records(self._read, cache)
        try:
            pool = Pool(self._name, records, self.index)
            pool.hosted.fetched = fetched
            result = work(pool)
            journals = pool.hosted.journals()
            changes, due = upkeep.close(pool) if writes else (None, upkeep.due(pool))
            if changes:
                cache.apply(changes, self._store.commit(self._space, cache.version, changes))
        except Unavailable:
            raise
        except Error:
            # A refusal, even by a full store, must rest on facts and not an old cache.
            records.confirm()
            raise
        if not changes:
            records.confirm()
        self.due_at = None if due is None else time.monotonic() + due - cache.now()
        self.stale = bool(pool.head.past.stale)
        self.seen = pool.plan, journals
        return result


def trim_caches(pools: Collection[Transactions]) -> None:
    """Empty the largest until the rest fit. A transaction under way keeps its old one."""
    cached = sum(pool.cache.size for pool in pools)
    for pool in sorted(pools, key=lambda pool: -pool.cache.size):
        if cached <= _ALL_CACHES_BYTES:
            break
        cached -= pool.cache.size
        pool.cache = Cache()
