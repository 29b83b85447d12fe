"""A forecaster's daily job: yesterday's actuals, then a frame of new forecasts."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import Line
from benchmarks.stage import new_pool, served

HORIZONS, EXPERTS = 14, 5


def days(client: Any, series: int, count: int) -> Iterator[float]:
    """The seconds that each day takes. From the 15th on, an actual resolves 14 forecasts."""
    pool, random = new_pool(client, EXPERTS), np.random.default_rng(0)
    keys, sizes = np.char.add("series-", np.arange(series).astype(str)), random.gamma(2, 50, series)
    dates = pd.date_range("2027-01-01", periods=count + HORIZONS)
    for day in range(1, count + 1):
        actuals = pd.DataFrame(
            {"unique_id": keys, "ds": dates[day - 1], "y": random.poisson(sizes)}
        )
        advice = sizes.repeat(HORIZONS)[:, None] * random.normal(
            1, 0.1, (series * HORIZONS, EXPERTS)
        )
        frame = pd.DataFrame(advice, columns=pool.experts)
        frame["unique_id"] = keys.repeat(HORIZONS)
        frame["ds"] = np.tile(dates[day : day + HORIZONS], series)
        start = time.perf_counter()
        if day > 1:
            pool.actuals(actuals)
        pool.blend(frame, timeout=300)
        yield time.perf_counter() - start
    assert pool.stats().resolved == series * sum(min(day, HORIZONS) for day in range(count))


def lines() -> Iterator[Line]:
    for store in ("Redis", "SQLite"):
        for series in (10_000, 100_000):
            with served(store) as client:
                *_, seconds = days(client, series, HORIZONS + 2)
            yield Line(f"{store}: the 16th day's job, {series:,} series, 14 horizons", seconds, "s")
