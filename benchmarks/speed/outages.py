"""Calls with a fallback while the server is up, hung and back; and corrections by the writer."""

import logging
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measure import Line, rate
from benchmarks.stage import forecasts, new_pool, random_ids, served

TIMEOUT = 0.05


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def median(work: Callable[[], object]) -> float:
    return statistics.median(milliseconds(work) for _ in range(500))


def lines() -> Iterator[Line]:
    logging.getLogger("onlinesvc").setLevel(logging.ERROR)
    with served("SQLite") as client:
        pool, server = new_pool(client), client.server.process
        title = client.create_pool("title", arms=["long", "short"], unanswered="ignore")
        advice = dict.fromkeys(pool.experts, 1.0)

        def choose() -> bool:
            return title.choose(fallback="short", timeout=TIMEOUT).fallback

        def predict() -> object:
            return pool.predict(None, advice, fallback=True, timeout=TIMEOUT)

        def recover() -> None:
            server.send_signal(signal.SIGCONT)
            while choose():
                time.sleep(0.005)

        plain = median(lambda: pool.predict(None, advice))
        yield Line("Server up: predict with a fallback", median(predict), "ms", "With none", plain)
        waits = []
        for _ in range(20):
            recover()
            server.send_signal(signal.SIGSTOP)
            waits.append(milliseconds(choose))
        yield Line("Server hung: the slowest of 20 first calls, given 50 ms", max(waits), "ms")
        yield Line("Known to be down: choose", median(choose), "ms")
        yield Line("Known to be down: predict", median(predict), "ms")
        for size in (1_000, 10_000):
            table, ids = forecasts(size)[0], random_ids(size)
            blend = partial(pool.predict_many, ids, table, fallback=True, timeout=TIMEOUT)
            yield Line(f"Known to be down: batches of {size:,}", rate(blend, size), "events/s")
        yield Line("From the server's return to its first draw", milliseconds(recover), "ms")

        for size in (10_000, 100_000):
            ids, (table, outcomes) = random_ids(size), forecasts(size)
            pool.observe(ids, table, outcomes)

            def revise(ids: list[str] = ids) -> None:
                with pool.writer() as writer:
                    for id_ in ids:
                        writer.send(id_, 0.0, revise=True)

            yield Line(f"{size:,} revisions by the writer", rate(revise, size, 1), "outcomes/s")
