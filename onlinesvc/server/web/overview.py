"""A line of facts about each pool, read beside the commit loops so that none of them waits."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from heapq import nlargest
from operator import attrgetter

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from onlinesvc.engine import statistics
from onlinesvc.engine.pool import SPACE, NoPool, Pool
from onlinesvc.errors import Error, Unavailable
from onlinesvc.server.pools import Pools

WORST = 10  # pools named by each gauge
_ROUND_SECONDS = 0.05  # of CPU time, for one scrape
_GAUGES = {
    "pending_ratio": "Unlearned events over max_pending. At 1, predictions are refused.",
    "stream_backlog": "Outcomes unread in the Redis stream.",
    "stream_lag_seconds": "The age of the oldest unread outcome.",
    "expert_failures": "Failures of hosted experts, in all.",
}


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    version: str | None = None
    task: str = ""
    rule: str = ""
    leader: str = ""
    share: float | None = None  # the leader's
    loss: float | None = None
    resolved: int = 0
    pending: int = 0
    pending_ratio: float = 0.0
    asleep: int = 0
    expert_failures: int = 0
    stream_backlog: int = 0
    stream_lag_seconds: float = 0.0
    fault: str = ""  # why the pool cannot be read


class Overview:
    """One thread does the reading, however many are watching."""

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._rows: dict[str, Row] = {}  # the longest unread first
        self._reader = ThreadPoolExecutor(1, "overview")

    async def rows(self, names: Sequence[str], seconds: float = math.inf) -> list[Row]:
        rows = await asyncio.wrap_future(self._reader.submit(self._read, names, seconds))
        self._rows = {n: row for n, row in self._rows.items() if n in self._pools.known}
        for name, row in rows.items():
            self._rows.pop(name, None)
            self._rows[name] = row
        return list(rows.values())

    async def advance(self) -> None:
        """Read as many pools as a moment allows, going round them all over several calls."""
        names = [*(self._pools.known - self._rows.keys()), *self._rows]
        with suppress(Unavailable):  # a store that is down is just what a scrape must report
            await self.rows(names, _ROUND_SECONDS)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _read(self, names: Sequence[str], seconds: float) -> dict[str, Row]:
        rows, end = {}, time.thread_time() + seconds
        for name in names:
            try:
                rows[name] = self._row(name)
            except NoPool:
                continue
            except Unavailable:
                raise
            except Exception as error:  # one damaged pool must not hide the others
                cause = error if isinstance(error, Error) else type(error).__name__
                rows[name] = Row(name, fault=f"cannot be read: {cause}")
            if time.thread_time() > end:
                break
        return rows

    def _row(self, name: str) -> Row:
        store, inbox, row = self._pools.store, self._pools.inbox, self._rows.get(name)
        backlog, oldest = inbox.backlog(SPACE + name) if inbox else (0, None)
        version, now, *_ = store.read(SPACE + name)
        if row is None or row.version != version:
            row = self._pools.registry.transactions(name).run(_describe, writes=False)
            row = replace(row, version=version)
        lag = 0.0 if oldest is None else now - oldest
        return replace(row, stream_backlog=backlog, stream_lag_seconds=lag)

    def collect(self) -> Iterator[Metric]:
        pools = self._pools
        yield GaugeMetricFamily("onlinesvc_queue_bytes", "Waiting for a commit.", pools.queued)
        yield GaugeMetricFamily("onlinesvc_pools", "Pools in the store.", len(pools.known))
        for field, meaning in _GAUGES.items():
            gauge = GaugeMetricFamily(f"onlinesvc_pool_{field}", meaning, labels=["pool"])
            for row in nlargest(WORST, self._rows.values(), attrgetter(field)):
                gauge.add_metric([row.name], getattr(row, field))
            yield gauge


def _describe(pool: Pool) -> Row:
    stats, plan = statistics.stats(pool), pool.plan
    shares = {a.name: a.share for a in stats.arms} or {e.name: e.weight for e in stats.experts}
    leader = max(shares, key=shares.__getitem__) if stats.counts.resolved else ""
    return Row(
        plan.name,
        task=plan.task.name + " with intervals" * bool(plan.settings.intervals),
        rule=plan.settings.rule,
        leader=leader,
        share=shares.get(leader),
        loss=stats.loss,
        resolved=stats.counts.resolved,
        pending=stats.counts.pending,
        pending_ratio=pool.delays.outstanding / plan.max_pending,
        asleep=sum(expert.asleep and not expert.retired for expert in stats.experts),
        expert_failures=sum(expert.failures for expert in stats.experts),
    )
