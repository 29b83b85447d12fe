"""Corrections in a pool that remembers a million events, a thirtieth of them from yesterday."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import Line
from benchmarks.stage import forecasts, new_pool, served

EVENTS, DAY, BATCH, KEYS = 1_000_000, 33_000, 5_000, 100_000
_YESTERDAY = range(EVENTS - 2 * DAY, EVENTS - DAY)


def _latencies(pool: Any, until: Future[Any]) -> list[float]:
    """Of predictions that come 100 a second, in ms."""
    taken = []
    while not until.done():
        time.sleep(0.01)
        start = time.perf_counter()
        pool.predict(advice=[0.0] * 10)
        taken.append(1000 * (time.perf_counter() - start))
    return taken


def _settled(pool: Any, correct: Any) -> float:
    start = time.perf_counter()
    correct()
    pool.settle()
    return time.perf_counter() - start


def _cpu(server: Any) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100


def _filled(client: Any, keys: int = 0) -> tuple[Any, Any]:
    """A pool, and its outcomes."""
    pool, (advice, outcomes) = new_pool(client), forecasts(EVENTS)
    for start in range(0, EVENTS, BATCH):
        ids, rows = range(start, start + BATCH), slice(start, start + BATCH)
        pool.predict_many(ids, advice[rows], keys=[f"k{n % keys}" for n in ids] if keys else None)
        pool.feedback_many(ids, outcomes[rows])
    return pool, outcomes


def _with_keys(kind: str, client: Any, other: ThreadPoolExecutor) -> Iterator[Line]:
    (pool, outcomes), day = _filled(client, KEYS), _YESTERDAY
    for what, correct in {
        "all of yesterday's": lambda: pool.feedback_many(day, outcomes[day] + 1, revise=True),
        "another rule": lambda: pool.update(rule="boa"),
    }.items():
        meanwhile = _latencies(pool, work := other.submit(_settled, pool, correct))
        yield Line(f"{kind}, {KEYS:,} keys: settle {what}", work.result(), "s")
        yield Line(f"{kind}, {KEYS:,} keys: the slowest prediction meanwhile", max(meanwhile), "ms")


def _without_keys(kind: str, client: Any, other: ThreadPoolExecutor) -> Iterator[Line]:
    (pool, outcomes), day = _filled(client), _YESTERDAY
    yield Line(f"{kind}: a prediction", median(_latencies(pool, other.submit(time.sleep, 2))), "ms")
    for what, correct in {
        "an outcome of yesterday": lambda: pool.feedback(day[0], 1.0, revise=True),
        "all of yesterday's": lambda: pool.feedback_many(day, outcomes[day] + 1, revise=True),
        "another rule": lambda: pool.update(rule="boa"),
        "back to auto": lambda: pool.update(rule="auto"),
    }.items():
        meanwhile = median(_latencies(pool, work := other.submit(_settled, pool, correct)))
        yield Line(f"{kind}: settle {what}", work.result(), "s")
        yield Line(f"{kind}: a prediction meanwhile", meanwhile, "ms")
    used, start = _cpu(client.server), time.perf_counter()
    for number in range(100):
        pool.feedback(day[number], 2.0, revise=True)
        time.sleep(0.1)
    share = (_cpu(client.server) - used) / (time.perf_counter() - start)
    yield Line(f"{kind}: ten revisions a second", 100 * share, "% of a core")


def lines() -> Iterator[Line]:
    for kind in ("Redis", "SQLite"):
        for measure in (_without_keys, _with_keys):
            with served(kind) as client, ThreadPoolExecutor(1) as other:
                yield from measure(kind, client, other)
