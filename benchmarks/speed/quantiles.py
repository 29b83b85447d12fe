"""A pool of quantiles the size of a forecast hub, through the server and in a replay."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import norm

import onlinesvc
from benchmarks.measure import Line, rate
from benchmarks.stage import batch_rate, forecasts, new_pool, served

EXPERTS, BATCH, EVENTS = 20, 1_000, 50_000
LEVELS = [0.01, 0.025, *(np.arange(1, 20) / 20).tolist(), 0.975, 0.99]


def quantiles(events: int) -> tuple[np.ndarray, np.ndarray]:
    medians, outcomes = forecasts(events, EXPERTS)
    spreads = np.linspace(0.1, 0.6, EXPERTS)[:, None] * norm.ppf(LEVELS)
    return medians[..., None] + spreads, outcomes


def batches(client: Any) -> float:
    pool, (advice, outcomes) = new_pool(client, EXPERTS, quantiles=LEVELS), quantiles(BATCH)

    def play(ids: list[str]) -> None:
        assert len(pool.predict_many(ids, advice)) == BATCH
        assert len(pool.feedback_many(ids, outcomes).statuses) == BATCH

    return batch_rate(play, BATCH, 30)


def lines() -> Iterator[Line]:
    size = f"{EXPERTS} experts, {len(LEVELS)} levels"
    with served("Redis") as client:
        yield Line(f"Redis: batches of {BATCH:,}, {size}", batches(client), "rounds/s")
    advice, outcomes = quantiles(EVENTS)
    speed = rate(lambda: onlinesvc.replay(advice, outcomes, quantiles=LEVELS), EVENTS)
    yield Line(f"Replay of {EVENTS:,} events with all its comparisons, {size}", speed, "rounds/s")
