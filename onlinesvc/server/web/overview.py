"""A row of facts about each pool, read beside the commit loops so that none of them waits."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from heapq import nlargest

from onlinesvc.engine import statistics
from onlinesvc.engine.head import Counts, Feeds
from onlinesvc.engine.pool import SPACE, NoPool, Pool
from onlinesvc.engine.statistics import Covered
from onlinesvc.errors import Error, Unavailable
from onlinesvc.server.pools import Pools
from onlinesvc.server.web import faults
from onlinesvc.server.web.faults import Fault, FaultKind

MEMBERS = 10  # experts or arms in a row: those with most weight
_WAIT_SECONDS = 0.05  # of CPU time, that a request spends on reading pools
_SLICE_SECONDS = 0.01  # of it, at a time in the background
_DUTY = 0.05  # the share of a core that reading takes
_FIRST_DUTY = 0.25  # the same, while some pools have never been read


@dataclass(frozen=True, slots=True)
class Facts:
    """Of one version of a pool."""

    task: str = ""
    rule: str = ""
    leader: str = ""
    weights: dict[str, float] = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)  # of the arms
    loss: float = math.nan
    recent_loss: float = math.nan
    recent_mean_loss: float = math.nan
    accuracy: float = math.nan
    covered: Sequence[Covered] = ()
    counts: Counts = field(default_factory=Counts)
    feeds: Feeds = field(default_factory=Feeds)
    pending_ratio: float = 0.0
    unheard: int = 0  # experts that have never advised, while others have
    silent: int = 0
    failing: int = 0
    failures: int = 0
    last_failure_time: float = 0.0
    faults: Sequence[Fault] = ()


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    version: str | None
    facts: Facts
    faults: Sequence[Fault]
    backlog: int = 0  # outcomes unread in the stream
    lag: float = 0.0
    faulty_since: float = 0.0  # by the monotonic clock: when this server first saw its newest fault


class Overview:
    """One thread does the reading, however many are watching, and only while some are."""

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self.rows: dict[str, Row] = {}  # only the reader changes it
        self._reader = ThreadPoolExecutor(1, "overview")
        self._round: asyncio.Task[None] | None = None

    def known(self) -> list[Row]:
        return [row for row in list(self.rows.values()) if row.name in self._pools.known]

    async def read(self, names: Sequence[str]) -> list[Row]:
        """These pools as they are now."""
        await self._slice(iter(names), math.inf)
        return list(filter(None, map(self.rows.get, names)))

    async def advance(self) -> None:
        """Start a round of all the pools, unless one is under way. Only its start is waited for."""
        if self._round and not self._round.done():
            return
        known = set(self._pools.known)
        unread = known - self.rows.keys()
        names = iter([*unread, *(self.rows.keys() - known), *(known - unread)])
        first = asyncio.ensure_future(self._slice(names, _WAIT_SECONDS))
        self._round = asyncio.create_task(self._finish(first, names, len(unread)))
        await asyncio.wait([first])

    async def _finish(self, first: "asyncio.Future[int]", names: Iterator[str], new: int) -> None:
        with suppress(Unavailable):  # a store that is down is just what a scrape must report
            count = await first
            while count:
                new -= count
                await asyncio.sleep(_SLICE_SECONDS * (1 / (_FIRST_DUTY if new > 0 else _DUTY) - 1))
                count = await self._slice(names, _SLICE_SECONDS)

    def close(self) -> None:
        if self._round:
            self._round.cancel()
        self._reader.shutdown(cancel_futures=True)

    async def _slice(self, names: Iterator[str], seconds: float) -> int:
        return await asyncio.wrap_future(self._reader.submit(self._read, names, seconds))

    def _read(self, names: Iterator[str], seconds: float) -> int:
        """Returns how many it has read if time ran out, and 0 if the names did."""
        end = time.thread_time() + seconds
        for count, name in enumerate(names, 1):
            try:
                self._keep(self._row(name))
            except NoPool:
                self.rows.pop(name, None)
            except Unavailable:
                raise
            except Exception as error:  # one damaged pool must not hide the others
                cause = error if isinstance(error, Error) else type(error).__name__
                fault = Fault(FaultKind.UNREADABLE, f"cannot be read: {cause}")
                self._keep(Row(name, None, Facts(), [fault]))
            if time.thread_time() > end:
                return count
        return 0

    def _row(self, name: str) -> Row:
        store, inbox, old = self._pools.store, self._pools.inbox, self.rows.get(name)
        backlog, oldest = inbox.backlog(SPACE + name) if inbox else (0, None)
        version, now, *_ = store.read(SPACE + name)
        if old and version and old.version == version:
            facts = old.facts
        else:
            facts = self._pools.registry.transactions(name).run(_facts, writes=False)
        lag = 0.0 if oldest is None else now - oldest
        found = [*facts.faults, *faults.of_feeds(facts.feeds, lag, now)]
        return Row(name, version, facts, found, backlog, lag)

    def _keep(self, row: Row) -> None:
        if row.faults:
            old = self.rows.get(row.name)
            same = old and {f.kind for f in row.faults} <= {f.kind for f in old.faults}
            row = replace(row, faulty_since=old.faulty_since if old and same else time.monotonic())
        self.rows[row.name] = row


def _facts(pool: Pool) -> Facts:
    stats, plan = statistics.stats(pool), pool.plan
    experts = [expert for expert in stats.experts if not expert.retired]
    pending_ratio = pool.delays.outstanding / plan.max_pending
    return Facts(
        task=plan.task.name + " with intervals" * bool(plan.settings.intervals),
        rule=plan.settings.rule,
        leader=stats.leader,
        weights=_heaviest({expert.name: expert.weight for expert in experts}),
        shares=_heaviest({arm.name: arm.share for arm in stats.arms if not arm.retired}),
        loss=stats.loss,
        recent_loss=stats.recent_loss,
        recent_mean_loss=stats.recent_mean_loss,
        accuracy=stats.accuracy,
        covered=stats.covered,
        counts=stats.counts,
        feeds=pool.head.feeds,
        pending_ratio=pending_ratio,
        unheard=sum(expert.silent and not expert.last_advice for expert in experts),
        silent=sum(expert.silent for expert in experts),
        failing=sum(expert.failing for expert in experts),
        failures=sum(expert.failures for expert in stats.experts),
        last_failure_time=max((expert.last_failure_time for expert in experts), default=0.0),
        faults=list(faults.of_pool(plan, stats, pending_ratio)),
    )


def _heaviest(weights: dict[str, float]) -> dict[str, float]:
    return dict(nlargest(MEMBERS, weights.items(), lambda item: item[1]))
