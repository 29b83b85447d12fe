"""Predictions while their pool's river forest takes 10,000 outcomes, beside their usual time."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.measure import Line
from benchmarks.stage import served

OUTCOMES, BEFORE = 10_000, 2_000
FOREST = {"kind": "river", "model": {"forest.ARFClassifier": {"n_models": 50}}}


def latencies(pool: Any, row: dict[str, float], go_on: Callable[[int], bool]) -> np.ndarray:
    found: list[float] = []
    while go_on(len(found)):
        start = time.perf_counter()
        assert not pool.predict(features=row).failed
        found.append(1000 * (time.perf_counter() - start))
    return np.array(found)


def lines() -> Iterator[Line]:
    x = np.random.default_rng(0).normal(size=(BEFORE + OUTCOMES, 10))
    y, row = np.sin(x[:, :3].sum(axis=1)) > 0, {f"x{at}": 0.5 for at in range(10)}

    def feedback(pool: Any, ids: list[str]) -> None:
        for start in range(0, OUTCOMES, 1000):
            pool.feedback_many(ids[start : start + 1000], y[BEFORE + start :][:1000])
        pool.settle()

    def observe(pool: Any, _: list[str]) -> None:
        pool.observe(None, None, y[BEFORE:], features=x[BEFORE:])
        pool.settle()

    with served("Redis") as client, ThreadPoolExecutor(1) as threads:
        members = {"forest": client.push_model(FOREST)}
        for load in (feedback, observe):
            pool = client.create_pool(load.__name__, experts=members, classes=[False, True])
            pool.observe(None, None, y[:BEFORE], features=x[:BEFORE])
            pool.settle()
            ids = pool.predict_many(None, features=x[BEFORE:]).ids
            usual = latencies(pool, row, lambda count: count < 1000)
            learning = threads.submit(load, pool, ids)
            during = latencies(pool, row, lambda _, learning=learning: not learning.done())
            learning.result()
            for name, share in {"median": 50, "99th percentile": 99, "longest": 100}.items():
                what = f"Redis: prediction while its learner takes 10,000 by {pool.name}, {name}"
                ours, theirs = (np.percentile(times, share) for times in (during, usual))
                yield Line(what, ours, "ms", "The same pool at rest", theirs)
