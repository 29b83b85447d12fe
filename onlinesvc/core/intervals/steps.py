"""How the loop serves and learns intervals."""

import math
from typing import Any

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import Form
from onlinesvc.core.intervals.state import BINS, CLOCK, SCALE, Count, Interval, Pool, Series
from onlinesvc.core.loop import Setup, States, Steps, Table
from onlinesvc.core.types import Delays, Floats, Ints
from onlinesvc.core.vectors import clip, total

_FORMS = [Form(kind.start()) for kind in (Pool, Series, Interval, Count)]
_cut_pool, _cut_series, _cut_interval, _cut_count = (form.cutter() for form in _FORMS)
_POOL, _SERIES, _INTERVAL, _COUNT = (len(form.sizes) for form in _FORMS)


@jitable
def _allocate(pool: Pool, states: States, table: Table, setup: Setup) -> Floats:
    return setup.loss.levels


@jitable
def _serve(
    pool: Pool, states: States, table: Table, tails: Floats, start: int, stop: int, _: Delays
) -> None:
    mass = total(pool.histogram)
    for row in range(start, stop):
        series = _series(pool, states, table.key[row])
        scale = series.size[0] * max(table.horizon[row], 1) ** 0.3 if series.events[0] else math.nan
        table.parts[row, SCALE], table.parts[row, CLOCK] = scale, pool.events[0]
    below, above = math.inf, -math.inf
    for at in range(len(tails)):
        stretch = math.exp(_interval(states, at).stretch[0])
        below = min(below, stretch * _quantile(pool.histogram, tails[at] * mass))
        above = max(above, stretch * _quantile(pool.histogram, (1 - tails[at]) * mass))
        for row in range(start, stop):
            served, scale = table.prediction[row], table.parts[row, SCALE]
            low = high = math.nan
            if mass * tails[at] >= 1 and scale >= 0:
                floor = -math.inf if _series(pool, states, table.key[row]).negative[0] else 0.0
                low = max(served[0] + scale * below, floor)
                high = max(served[0] + scale * above, floor)
            served[1 + 2 * at], served[2 + 2 * at] = low, high


@jitable
def _learn(pool: Pool, states: States, table: Table, tails: Floats, rows: Ints) -> None:
    for row in rows:
        key, served, outcome = table.key[row], table.prediction[row], table.outcome[row]
        series, error, scale = (
            _series(pool, states, key),
            outcome - served[0],
            table.parts[row, SCALE],
        )
        pool.events[0] += 1
        wait = pool.events[0] - 1 - table.parts[row, CLOCK]
        if wait >= 0:
            pool.wait[0] += (wait - pool.wait[0]) / min(pool.events[0], 32 + 16 * pool.wait[0])
        round_size = 1 + 2 * pool.wait[0]
        for at in range(len(tails)):
            if not math.isnan(served[1 + 2 * at]):
                covered = served[1 + 2 * at] <= outcome <= served[2 + 2 * at]
                interval = _interval(states, at)
                _count(interval.counts, covered)
                if key >= 0:
                    edges = states.key_edges[_SERIES + at * _COUNT :]
                    _count(_cut_count(states.keys[key], edges), covered)
                step = (1 - covered - 2 * tails[at]) / (round_size + 30)
                interval.stretch[0] = clip(interval.stretch[0] + step, 2.0)
        if scale > 0:
            for place in range(BINS):
                pool.histogram[place] *= 1 - 1 / (1000 + 8 * round_size)
            pool.histogram[int(BINS / 2 + clip(8 * math.asinh(error / scale), 31.5))] += 1
        size = abs(error) / max(table.horizon[row], 1) ** 0.3
        series.events[0] += 1
        series.size[0] += (size - series.size[0]) / min(series.events[0], 16.0)
        if outcome < 0:
            series.negative[0] = 1.0


@jitable
def _series(pool: Pool, states: States, key: int) -> Any:
    return _cut_series(states.keys[key], states.key_edges) if key >= 0 else pool.series


@jitable
def _interval(states: States, at: int) -> Any:
    return _cut_interval(states.pool, states.pool_edges[_POOL + at * _INTERVAL :])


@jitable
def _count(count: Count, covered: bool) -> None:
    count.served[0] += 1
    count.covered[0] += covered


@jitable
def _quantile(histogram: Floats, mass: float) -> float:
    for place in range(BINS):
        if histogram[place] > mass:
            return math.sinh((place + mass / histogram[place] - BINS / 2) / 8)
        mass -= histogram[place]
    return 0.0


STEPS = Steps(_cut_pool, _allocate, _serve, _learn)
