"""How the loop serves and learns intervals. Each leaves out its share in `tails` on either side."""

import math
from typing import Any

from onlinesvc.core import pace
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import Form
from onlinesvc.core.intervals import bounds, scale
from onlinesvc.core.intervals.scale import SCALE, SPREAD
from onlinesvc.core.intervals.series import Series, measure
from onlinesvc.core.intervals.state import Count, Interval, Pool
from onlinesvc.core.loop import Setup, States, Steps, Table
from onlinesvc.core.means import VALUE, average
from onlinesvc.core.types import Delays, Floats, Ints
from onlinesvc.core.vectors import clip

CLOCK, PARTS = scale.PARTS, scale.PARTS + 1  # the parts are the scale's, and then the clock
OVERLAP = 0.6  # the errors of a round are alike: its n events count as n ** (1 - OVERLAP)
SPAN = 16.0  # rounds in the histogram, beyond enough events for the widest interval
TAIL_EVENTS = 50.0  # in each tail, which are enough
GAIN = 0.4  # of the log of the stretch, for a round whose coverage is one deviation off
MOST_STRETCH = 3.0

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
    for row in range(start, stop):
        series, parts = _series(pool, states, table.key[row]), _parts(table, row)
        value = table.prediction[row, 0]
        scale.expect(pool.model, series, table.horizon[row], table.advice[row], value, parts)
        parts[CLOCK] = pool.pace.events[0]
    below, above, redundancy = math.inf, -math.inf, pace.round_size(pool.pace) ** OVERLAP
    for at in range(len(tails)):
        stretch = math.exp(_interval(states, at).stretch[0])
        low, high = bounds.ends(pool.histogram, tails[at], redundancy, stretch)
        below, above = min(low, below), max(high, above)  # so it holds the narrower ones
        ready = pool.errors[0] * tails[at] > 0.99  # one error is due in each tail
        for row in range(start, stop):
            served, size = table.prediction[row], _parts(table, row)[SCALE]
            low = high = math.nan
            if ready and not math.isnan(size):
                floor = -math.inf if _series(pool, states, table.key[row]).negative[0] else 0.0
                low, high = (
                    max(served[0] + size * below, floor),
                    max(served[0] + size * above, floor),
                )
            served[1 + 2 * at], served[2 + 2 * at] = low, high


@jitable
def _learn(pool: Pool, states: States, table: Table, tails: Floats, rows: Ints) -> None:
    for row in rows:
        series, parts = _series(pool, states, table.key[row]), _parts(table, row)
        value, outcome, horizon = table.prediction[row, 0], table.outcome[row], table.horizon[row]
        error = outcome - value
        pace.count(pool.pace, parts[CLOCK])
        round_size = pace.round_size(pool.pace)
        average(pool.horizon, float(max(horizon, 1)), 1.0, SPAN * (1 + round_size))
        forecasts = 2 * pool.horizon[VALUE] + 1
        _count_and_stretch(states, table, tails, row, GAIN * pace.step(pool.pace, forecasts))
        if not math.isnan(parts[SCALE]):
            pool.errors[0] += 1
        if abs(error) < bounds.REACH * parts[SCALE]:
            keep = 1 - 1 / (TAIL_EVENTS / tails[-1] + SPAN * round_size)
            bounds.add(pool.histogram, error / parts[SCALE], keep)
            scale.learn(pool.model, parts, abs(error), round_size, round_size**OVERLAP)
            scale.learn_horizon(pool.model, series, horizon, abs(error), round_size / forecasts)
        factor = scale.horizon_factor(pool.model, horizon)
        spread = 0.0 if math.isnan(parts[SPREAD]) else parts[SPREAD]  # served before the intervals
        measure(series, abs(error) / factor, spread / factor, abs(value), forecasts)
        if outcome < 0:
            series.negative[0] = 1.0


@jitable
def _count_and_stretch(states: States, table: Table, tails: Floats, row: int, step: float) -> None:
    """Count what each interval covered, and stretch it by what it missed."""
    served, key = table.prediction[row], table.key[row]
    for at in range(len(tails)):
        if not math.isnan(served[1 + 2 * at]):
            covered = served[1 + 2 * at] <= table.outcome[row] <= served[2 + 2 * at]
            interval, due = _interval(states, at), 2 * tails[at]
            _count(interval.counts, covered)
            if key >= 0:
                edges = states.key_edges[_SERIES + at * _COUNT :]
                _count(_cut_count(states.keys[key], edges), covered)
            if _parts(table, row)[SCALE] > 0:
                excess = (1 - covered - due) / math.sqrt(due * (1 - due) + 1e-3)
                interval.stretch[0] = clip(interval.stretch[0] + step * excess, MOST_STRETCH)


@jitable
def _parts(table: Table, row: int) -> Floats:
    return table.parts[row, -PARTS:]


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


STEPS = Steps(_cut_pool, _allocate, _serve, _learn)
