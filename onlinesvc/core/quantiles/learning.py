"""How `auto` for quantiles learns. Regrets are in units of the scale that was served."""

import math

from onlinesvc.core import losses, pace
from onlinesvc.core.auto import outliers
from onlinesvc.core.compiler import jitable
from onlinesvc.core.elementary import log
from onlinesvc.core.means import VALUE, average
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.quantiles.serving import middle_level, pivot
from onlinesvc.core.quantiles.state import (
    CENTRE,
    CLOCK,
    EXACT,
    SCALE,
    STRETCH,
    Coverage,
    Key,
    Pool,
    Series,
)
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip

SPAN = 16.0  # rounds of the pool's regrets, beyond a series' span
SERIES_SPAN = 128.0  # events of a series' regrets
ERROR_SPAN = 8.0  # events: few, since the size of errors follows seasons and waves
GROWTH = 5.0  # the most scales that one error counts for
WORST = 5.0  # the largest score of one event, so that a glitch is soon made up for
GAIN = 0.3  # of the log of the stretch, for a round whose coverage is one deviation off
EARLY_GAIN = 1.5  # the same, for all events so far: a young pool has further to go
MOST_STRETCH = math.log(4)
# No stretch would come near an outcome further off than this many of the blend's widths, each over
# the share that it covers: about 15 standard deviations.
REACH = 4.0


@jitable
def learn(
    pool: Pool,
    key: Key,
    keyed: bool,
    event: Event,
    answer: Answer,
    outcome: float,
    importance: float,
) -> None:
    series, served, parts = key.series if keyed else pool.series, answer.prediction, answer.parts
    pace.count(pool.pace, parts[CLOCK])
    _count(pool.coverage, served, outcome)
    if keyed:
        _count(key.coverage, served, outcome)
    if outcome < 0:
        series.negative[0] = 1.0

    error = abs(outcome - parts[CENTRE])
    scale = parts[SCALE] if parts[SCALE] > EXACT else error
    if scale <= EXACT:
        return
    belief = _belief(event, scale)
    # Errors that recur are believed in the end, however large.
    counted = min(error, GROWTH * scale) if series.error[VALUE] else min(error, 100 * scale)
    average(series.error, counted, max(belief, 0.1), ERROR_SPAN)
    _add_regrets(pool, series, event, answer, outcome, scale, importance * belief)
    _add_scores(pool, event, losses.value(event.loss, served, outcome), scale, belief)
    misses, advice = event.scratch[0], middle_level(event).advice[0]
    for i in range(len(misses)):
        misses[i] = (advice[i] - outcome) / scale
    outliers.update_credit(pool.credit, misses, event.awake, (parts[CENTRE] - outcome) / scale)
    _calibrate(pool, event.loss.levels, answer, outcome, belief, importance)


@jitable
def _count(coverage: Coverage, served: Floats, outcome: float) -> None:
    coverage.events[0] += 1
    for level in range(len(served)):
        coverage.below[level] += outcome <= served[level]


@jitable
def _belief(event: Event, scale: float) -> float:
    """Near 1, unless no expert came near the outcome: then it is likely to be bad data."""
    least = math.inf
    for i in range(len(event.losses)):
        least = min(least, event.losses[i] if event.awake[i] else math.inf)
    return 1 / (1 + min(least / (outliers.FENCE * scale), 1e6) ** 2)


@jitable
def _add_regrets(
    pool: Pool,
    series: Series,
    event: Event,
    answer: Answer,
    outcome: float,
    scale: float,
    weight: float,
) -> None:
    """By the loss's tangent at what was served, but against the blend before its stretch."""
    loss, served, regrets = event.loss, answer.prediction, event.scratch[0]
    losses.linearise(loss, served, event.advice, outcome, regrets)
    centre, added = pivot(loss.levels, served)[1], 0.0
    for level in range(len(served)):
        added += losses.gradient(loss, served, outcome, level) * (served[level] - centre)
    added *= 1 - 1 / answer.parts[STRETCH]
    keep = 1 - 1 / (SERIES_SPAN + SPAN * pace.round_size(pool.pace))
    for i in range(len(regrets)):
        regret = event.awake[i] * weight * clip((regrets[i] - added) / scale, 1.0)
        pool.regret[i] = keep * pool.regret[i] + regret
        pool.squares[i] = keep * pool.squares[i] + regret * regret
        series.regret[i] = (1 - 1 / SERIES_SPAN) * series.regret[i] + regret


@jitable
def _add_scores(pool: Pool, event: Event, ours: float, scale: float, belief: float) -> None:
    span = min(pool.pace.events[0] + 1, SPAN * (1 + pace.round_size(pool.pace)))
    for i in range(len(pool.scores)):
        score = clip(log((event.losses[i] + scale / 10) / (ours + scale / 10)), WORST)
        pool.scores[i] += event.awake[i] * belief / span * (score - pool.scores[i])


@jitable
def _calibrate(
    pool: Pool, levels: Floats, answer: Answer, outcome: float, belief: float, importance: float
) -> None:
    served, stretch = answer.prediction, answer.parts[STRETCH]
    reach = REACH * (served[-1] - served[0]) / stretch
    if abs(outcome - pivot(levels, served)[1]) * (levels[-1] - levels[0]) > reach:
        return
    # Judged as if served with today's stretch, or late outcomes would correct it many times over.
    narrowness = _narrowness(levels, served, outcome, math.exp(pool.stretch[0]) / stretch)
    # A large stretch moves faster, so that it does not long outlast its cause.
    step = GAIN * (1 + 2 * pool.stretch[0] ** 2) * pace.step(pool.pace)
    step += EARLY_GAIN / (pool.pace.events[0] + 1 / step)
    step = belief * min(importance * step, GAIN)
    pool.stretch[0] = clip(pool.stretch[0] + step * narrowness, MOST_STRETCH)


@jitable
def _narrowness(levels: Floats, served: Floats, outcome: float, factor: float) -> float:
    """How much further out the outcome fell than the levels expect, in standard deviations.

    It is 0 on average when each level is right, after a stretch by `factor`. A tie, as of counts
    at zero, says nothing.
    """
    (half, centre), excess, deviation = pivot(levels, served), 0.0, EXACT
    for at in range(len(levels)):
        level = levels[at]
        variance = level * (1 - level) + 1e-3  # so that no far level has all the say
        weight = (level - half) / variance
        deviation += abs(weight) * math.sqrt(variance)
        if outcome != served[at]:
            excess += weight * (level - (outcome - centre < factor * (served[at] - centre)))
    return excess / deviation
