"""The service's main figures, on Redis, each beside what it is judged by."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import onlinesvc
from benchmarks.measure import Line
from benchmarks.speed import calls
from benchmarks.speed.batches import BASELINE, blend
from benchmarks.stage import new_pool, served
from tests.servers import ProcessServer


def together(pools: list[Any]) -> float:
    """Batches of 1,000 from a caller on each handle."""
    with ThreadPoolExecutor(len(pools)) as callers:
        start = time.perf_counter()
        list(callers.map(partial(blend, size=1_000, batches=45), pools))
        return len(pools) * 46_000 / (time.perf_counter() - start)


def lone(client: Any) -> float:
    request = partial(calls.prediction, new_pool(client).name)
    return float(calls.latencies(client, "Predict", request)[0])


def lines() -> Iterator[Line]:
    with served("baseline") as client:
        large, small = blend(new_pool(client), 1_000, 45), blend(new_pool(client), 100, 150)
        latency, singly = lone(client), calls.one_by_one(new_pool(client))
    with served("Redis") as client:
        yield Line("An idle server's memory", client.server.megabytes(), "MB")
        yield Line("A lone prediction, median", lone(client), "ms", BASELINE, latency)
        yield Line("Batches of 100", blend(new_pool(client), 100, 300), "rounds/s", BASELINE, small)
        fresh = blend(new_pool(client), 1_000, 150)
        yield Line("Batches of 1,000", fresh, "rounds/s", BASELINE, large)
        for count, rounds in ((1, 30_000), (1_000, 4_000)):
            names = [new_pool(client).name for _ in range(count)]
            found = asyncio.run(calls.from_tasks(client.address, names, rounds))
            what = f"Single calls from 256 tasks to {count:,} pool" + "s" * (count > 1)
            yield Line(what, found, "rounds/s", BASELINE, singly)
        ordered, shuffled = (
            calls.intake(client, way) for way in (calls.by_batches, calls.by_shuffled_batches)
        )
        yield Line("Outcomes in random order", shuffled, "outcomes/s", "in order", ordered)
        one, pool, folder = together([new_pool(client)] * 2), new_pool(client), client.folder / "2"
        folder.mkdir()
        with (
            ProcessServer(folder, client.redis.url) as second,
            onlinesvc.connect(second.address) as other,
        ):
            two = together([pool, other.pool(pool.name)])
        yield Line("Two servers on one busy pool", two, "rounds/s", "one server", one)
    with served("Redis") as client:
        blend(pool := new_pool(client), 10_000, 102)
        full = blend(pool, 1_000, 150)
        yield Line("Batches of 1,000, with `memory` full", full, "rounds/s", BASELINE, large)
    with served("SQLite") as client:
        found = blend(new_pool(client), 1_000, 150)
        yield Line("Batches of 1,000 on SQLite", found, "rounds/s", "on Redis", fresh)
    with onlinesvc.local() as client:
        yield Line("A round in a local pool", 1000 / calls.one_by_one(new_pool(client)), "ms")
