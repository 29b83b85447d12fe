"""Running work against one pool until it commits. It blocks."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from onlinesvc.engine import upkeep
from onlinesvc.engine.edits import EditsCache
from onlinesvc.engine.hosted import Unadvised
from onlinesvc.engine.index import IndexCache
from onlinesvc.engine.journal import Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import CHANGING, SPACE, NoPool, OtherFormat, Pool
from onlinesvc.engine.records import Cache, Records
from onlinesvc.engine.runner import Fetched, Runner
from onlinesvc.errors import Error, Unavailable
from onlinesvc.store.contract import Commit, Conflict, Snapshot, Store

T = TypeVar("T")
_SHARED_SECONDS = 1.0  # after signs of another server, take turns for this long
_ATTEMPTS = 20
QUESTIONS = 8  # to hosted experts, for one piece of work


class Transaction(NamedTuple):
    """Work that writes to a pool."""

    pool: "Transactions"
    work: Callable[[Pool], Any]
    fetched: Sequence[Fetched]


class RunAlone(Exception):
    """In place of a transaction's result: nothing was written, and `run_advised` will do better."""


class _Prepared(NamedTuple, Generic[T]):
    result: T
    commit: Commit | None
    pool: Pool
    journals: dict[int, Journal]
    due: float | None


class Transactions:
    """One pool's, one at a time. A lone server needs one round trip; several take turns."""

    def __init__(self, store: Store, name: str, runner: Runner | None = None) -> None:
        self._store, self._name, self._space = store, name, SPACE + name
        self._runner = runner
        self._read = partial(store.read, self._space)
        self._shared_until = 0.0
        self.cache, self.index, self.edits = Cache(), IndexCache(), EditsCache()
        self.due_at: float | None = None  # on the monotonic clock
        self.used = 0.0  # likewise
        self.stale = False  # it has corrections to learn
        # The plan as it was last seen, with its learners' journals. Other threads read it.
        self.seen: tuple[Plan, dict[int, Journal]] | None = None

    @property
    def plan(self) -> Plan | None:
        return self.seen and self.seen[0]

    @property
    def is_quick(self) -> bool:
        """Whether one attempt, on what is cached, is likely to do."""
        return bool(self.cache.version and self.used > self._shared_until)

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
            try:
                if time.monotonic() >= self._shared_until:
                    return self._attempt(work, writes, fetched)
                renew = attempt > 0  # the work may take longer than a turn
                with (
                    self._store.turn(self._space, renew, once=True)
                    if writes or attempt > 1
                    else nullcontext(self._read())
                ) as latest:
                    if self.cache.version not in (None, latest.version):
                        self._met_another_server()
                    return self._attempt(work, writes, fetched)
            except Exception as error:
                self._note(error)
                if isinstance(error, OtherFormat):
                    from onlinesvc.engine.migrations import migrate

                    migrate(self._store, self._name)
                elif not isinstance(error, Conflict):
                    raise
        raise Unavailable("other servers kept changing the pool; try again")

    @staticmethod
    def run_together(store: Store, group: Sequence[Transaction]) -> list[Any]:
        """One attempt at each, with one round trip for all the commits.

        Returns a result or an error for each.
        """
        results: list[Any] = [RunAlone()] * len(group)
        prepared, commits = {}, []
        for row, (pool, work, fetched) in enumerate(group):
            try:
                done = pool._prepare(Records(pool._read, pool.cache), work, True, fetched)
            except Exception as error:
                results[row] = pool._failed_in_group(error)
                if isinstance(error, Unavailable):  # each of the rest might wait as long
                    break
                continue
            if done.commit:
                prepared[row] = done
                commits.append(done.commit)
            else:
                results[row] = pool._conclude(done, None)
        for (row, done), reply in zip(prepared.items(), store.commit_all(commits), strict=True):
            if isinstance(reply, Exception):
                results[row] = group[row].pool._failed_in_group(reply)
            else:
                results[row] = group[row].pool._conclude(done, reply)
        return results

    def _failed_in_group(self, error: Exception) -> Exception:
        self._note(error)
        return error if isinstance(error, Unavailable | Unadvised) else RunAlone()

    def _note(self, error: Exception) -> None:
        if isinstance(error, Conflict):
            self._shared_until = time.monotonic() + _SHARED_SECONDS
        elif isinstance(error, NoPool | OtherFormat | Unavailable):
            self.cache, self.seen = Cache(), None

    def _met_another_server(self) -> None:
        self._shared_until = time.monotonic() + _SHARED_SECONDS
        cache, self.cache = self.cache, Cache()
        if cache.catch_up(self._read, CHANGING):
            self.cache = cache

    def _attempt(self, work: Callable[[Pool], T], writes: bool, fetched: Sequence[Fetched]) -> T:
        records = Records(self._read, self.cache)
        try:
            done = self._prepare(records, work, writes, fetched)
            return self._conclude(done, done.commit and self._store.commit(*done.commit))
        except Unavailable:
            raise
        except Error:
            records.confirm()  # a refusal, even by a full store, must not rest on an old cache
            raise

    def _prepare(
        self, records: Records, work: Callable[[Pool], T], writes: bool, fetched: Sequence[Fetched]
    ) -> _Prepared[T]:
        pool = Pool(self._name, records, self.index, self.edits)
        pool.hosted.fetched, records.shared = fetched, time.monotonic() < self._shared_until
        result, journals = work(pool), pool.hosted.journals()
        changes, due = upkeep.close(pool) if writes else (None, upkeep.due(pool))
        if not changes:
            records.confirm()
        commit = changes and Commit(self._space, records.cache.version, changes)
        return _Prepared(result, commit, pool, journals, due)

    def _conclude(self, done: _Prepared[T], committed: Snapshot | None) -> T:
        result, commit, pool, journals, due = done
        cache = pool.records.cache  # `self.cache` may have been trimmed meanwhile
        if commit and committed:
            cache.apply(commit.changes, committed)
            pool.index.note_committed()
        self.used = now = time.monotonic()
        self.due_at = None if due is None else now + due - cache.now()
        self.stale = bool(pool.head.past.stale)
        self.seen = pool.plan, journals
        return result
