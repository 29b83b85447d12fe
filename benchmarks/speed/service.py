"""The service's main figures, on Redis, each beside what it is judged by."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import onlinesvc
from benchmarks.measure import Line
from benchmarks.speed import calls, serving
from benchmarks.speed.batches import BASELINE, blend
from benchmarks.stage import forecasts, new_pool, random_ids, served
from tests.servers import ProcessServer


def in_turns(*measures: Callable[[], float]) -> list[float]:
    """Each one's median of three. They alternate, since the machine's speed drifts."""
    runs = [[measure() for measure in measures] for _ in range(3)]
    return list(map(statistics.median, zip(*runs, strict=True)))


def together(pools: list[Any]) -> float:
    """Batches of 1,000 from a caller on each handle."""
    with ThreadPoolExecutor(len(pools)) as callers:
        start = time.perf_counter()
        list(callers.map(partial(blend, size=1_000, batches=45), pools))
        return len(pools) * 46_000 / (time.perf_counter() - start)


def lone(client: Any) -> float:
    request = partial(calls.prediction, new_pool(client).name)
    return float(calls.latencies(client, "Predict", request)[0])


def full_pool(client: Any) -> Any:
    """One that forgets an event for each that it learns, and drops old runs of its index."""
    blend(pool := new_pool(client), 10_000, 135)
    return pool


def slowest(pool: Any) -> tuple[float, float]:
    """The longest and the median call of 1,000 predictions or outcomes, in milliseconds."""
    seconds, (advice, outcomes) = [], forecasts(1_000)
    for _ in range(200):
        ids = random_ids(1_000)
        for call, given in ((pool.predict_many, advice), (pool.feedback_many, outcomes)):
            start = time.perf_counter()
            call(ids, given)
            seconds.append(time.perf_counter() - start)
    return 1e3 * max(seconds), 1e3 * statistics.median(seconds)


def batches(ours: Any, theirs: Any, sqlite: Any) -> Iterator[Line]:
    pools = full_pool(ours), new_pool(theirs), full_pool(sqlite)
    counts = zip(pools, (100, 30, 100), strict=True)
    full, usual, on_file = in_turns(*(partial(blend, pool, 1_000, n) for pool, n in counts))
    yield Line("Batches of 1,000, with `memory` full", full, "rounds/s", BASELINE, usual)
    yield Line("The same on SQLite", on_file, "rounds/s", "on Redis", full)
    longest, median = slowest(pools[2])
    yield Line("The longest of 400 such calls on SQLite", longest, "ms", "the median", median)
    small, usual = in_turns(*(partial(blend, pool, 100, 150) for pool in pools[:2]))
    yield Line("Batches of 100, with `memory` full", small, "rounds/s", BASELINE, usual)
    for client, pool in zip((ours, sqlite), pools[::2], strict=True):
        client.delete_pool(pool.name)


def single_calls(ours: Any, theirs: Any) -> Iterator[Line]:
    latency, usual = in_turns(partial(lone, ours), partial(lone, theirs))
    yield Line("A lone prediction, median", latency, "ms", BASELINE, usual)
    one, many = [new_pool(ours).name], [new_pool(ours).name for _ in range(1_000)]
    *found, usual = in_turns(
        lambda: asyncio.run(calls.from_tasks(ours.address, one, 15_000)),
        lambda: asyncio.run(calls.from_tasks(ours.address, many, 5_000)),
        lambda: calls.one_by_one(new_pool(theirs), 600),
    )
    for pools, rate in zip(("one pool", "1,000 pools"), found, strict=True):
        yield Line(f"Single calls from 256 tasks to {pools}", rate, "rounds/s", BASELINE, usual)
    for name in many:
        ours.delete_pool(name)


def random_order(client: Any, store: str) -> Line:
    ways = calls.by_shuffled_batches, calls.by_batches
    shuffled, ordered = (calls.intake(client, way) for way in ways)
    return Line(f"Outcomes in random order, {store}", shuffled, "outcomes/s", "in order", ordered)


def two_servers(client: Any) -> Line:
    (folder := client.folder / "second").mkdir()
    with (
        ProcessServer(folder, client.redis.url) as second,
        onlinesvc.connect(second.address) as other,
    ):
        two, one = in_turns(
            lambda: together([pool := new_pool(client), other.pool(pool.name)]),
            lambda: together([new_pool(client)] * 2),
        )
    return Line("Two servers on one busy pool", two, "rounds/s", "one server", one)


def lines() -> Iterator[Line]:
    with served("Redis") as ours, served("baseline") as theirs, served("SQLite") as sqlite:
        idle = ours.server.megabytes()
        yield from batches(ours, theirs, sqlite)
        yield from single_calls(ours, theirs)
        yield random_order(ours, "Redis")
        yield random_order(sqlite, "SQLite")
        yield two_servers(ours)
    yield serving.headline()
    with onlinesvc.local() as client:
        yield Line("A round in a local pool", 1000 / calls.one_by_one(new_pool(client)), "ms")
    yield Line("An idle server's memory", idle, "MB")
