"""How `auto` learns from a number. Errors are in units of the scale that was served."""

import math

from onlinesvc.core.auto import errors, outliers, ridge
from onlinesvc.core.auto.experts import CLIP, add_regrets, add_scores, score, slope, tilt
from onlinesvc.core.auto.means import VALUE, average
from onlinesvc.core.auto.state import (
    BIAS,
    CENTRE,
    CLOCK,
    DRIFT,
    EXACT,
    FITTED,
    GUESSES,
    LAST,
    LEADERS,
    MEAN,
    OWN,
    POOLED,
    SCALE,
    SHIFT,
    Pool,
    Series,
)
from onlinesvc.core.compiler import jitable
from onlinesvc.core.losses import PERCENTAGE, PINBALL, SQUARE, Loss
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip

# A round is the events that wait for their outcomes together, so a pool's memories are as long in
# time whether it has one series or thousands.
LONG, RECENT = 2000.0, 16.0  # rounds
SERIES_KEEP = 1 - 1 / 256  # of a series' records, at each of its events
SIZES = 0.3, 100.0  # the least and the most that an event counts for its scale, beside the usual
PENALTY = 8.0  # events' worth of belief in the regression's guesses
OVERLAP = 0.6  # the errors of a round are alike: its n events count as n ** (1 - OVERLAP)
OFFSET_PENALTY = 5.0  # times more on the constant, which only a quantile is expected to need
KINK = 0.2  # scales over which the corner of absolute and pinball loss is rounded
COVERAGE_STEP = 0.2  # scales, for a round in which no outcome was covered


@jitable
def learn(
    pool: Pool,
    key: Series,
    keyed: bool,
    event: Event,
    answer: Answer,
    outcome: float,
    importance: float,
) -> None:
    series, parts, loss = key if keyed else pool.series, answer.parts, event.loss
    round_size = _count(pool, parts[CLOCK])
    if outcome < 0:
        series.negative[0] = 1.0
    if loss.kind == PINBALL:
        missed = loss.quantile - (outcome <= answer.prediction[0])
        step = COVERAGE_STEP * missed / (round_size + 4) ** 0.8
        pool.coverage[0] = clip(pool.coverage[0] + step, CLIP)

    scale, error = parts[SCALE], parts[CENTRE] - outcome
    first = series.errors.size[0] == 0 or scale <= EXACT  # so nothing says if its error is wild
    scale = math.sqrt(scale * scale + error * error) if first else scale
    if scale <= EXACT:
        return
    relative = loss.kind == PERCENTAGE
    unit = max(abs(parts[CENTRE]), outcome / 10, EXACT) if relative else 1.0
    errors.measure(series.errors, abs(error) / unit, scale / unit)
    inverse, misses = 1 / scale, event.scratch[0]
    for i in range(len(misses)):
        misses[i] = (event.advice[0, i] - outcome) * inverse
    if not first:
        outliers.settle(pool.credit, misses, event.awake, error * inverse)

    # An outcome beyond the fence teaches no more than this, until the scale has grown to meet it.
    belief = 1 - (error * inverse / outliers.FENCE) ** 2
    if belief <= 0:
        return
    weight = importance * belief * (min(unit / outcome, 10.0) if relative else 1.0)
    pooled = weight * _size(pool, scale / unit, round_size)
    _judge_experts(pool, series, event, parts, outcome, inverse, weight, pooled, round_size)
    if not first:
        residual = clip((outcome - parts[POOLED]) * inverse, CLIP)
        average(pool.drift, residual, belief, RECENT * round_size)
        errors.follow(series.errors, residual * scale / unit, belief)
        _regress(pool, loss, parts, outcome, inverse, weight, belief, round_size)


@jitable
def _count(pool: Pool, clock: float) -> float:
    """Count an event, and return the size of a round: an event waits for half of one."""
    span = RECENT * (2 + pool.wait[VALUE])
    average(pool.wait, max(pool.events[0] - clock, 0.0), 1.0, span)
    pool.events[0] += 1
    return float(1 + 2 * pool.wait[VALUE])


@jitable
def _size(pool: Pool, scale: float, round_size: float) -> float:
    """What an event counts for its scale. Large series make most of the loss, but must not drown
    the rest, so it is by the scale and not by its square."""
    logged = math.log(scale)
    average(pool.log_scale, logged, 1.0, RECENT * round_size)
    return max(SIZES[0], min(math.exp(logged - pool.log_scale[VALUE]), SIZES[1]))


@jitable
def _judge_experts(
    pool: Pool,
    series: Series,
    event: Event,
    parts: Floats,
    outcome: float,
    inverse: float,
    weight: float,
    pooled: float,
    round_size: float,
) -> None:
    """Slopes are taken after the correction, so that experts are not chosen to offset a bias."""
    loss, awake, misses, scores = event.loss, event.awake, event.scratch[0], event.scratch[1]
    usual = score(loss, (parts[CENTRE] - outcome) * inverse)
    for i in range(len(misses)):
        scores[i] = awake[i] * (score(loss, misses[i]) - usual)
    add_scores(pool.scores, scores, pooled, 1 - 1 / (RECENT * round_size))
    add_scores(series.scores, scores, weight, SERIES_KEEP)

    ours = (parts[POOLED] - outcome) * inverse
    pull = pooled * slope(loss, ours + parts[SHIFT] * inverse)
    add_regrets(pool.regrets, misses, awake, ours, pull, 1 - 1 / (LONG * round_size))
    own = (parts[OWN] - outcome) * inverse
    alone = own + parts[BIAS] + pool.coverage[0]
    add_regrets(series.regrets, misses, awake, own, weight * slope(loss, alone), SERIES_KEEP)

    for at, error in enumerate(((parts[FITTED] - outcome) * inverse, alone)):
        cost = clip(error, CLIP) * slope(loss, error)
        series.losses[at] = SERIES_KEEP * series.losses[at] + weight * cost


@jitable
def _regress(
    pool: Pool,
    loss: Loss,
    parts: Floats,
    outcome: float,
    inverse: float,
    weight: float,
    belief: float,
    round_size: float,
) -> None:
    """Least squares, reweighted by the error as served: toward Huber's loss, or the pool's own."""
    mean, error = parts[MEAN], (parts[FITTED] - outcome) * inverse
    if loss.kind == SQUARE:
        weight /= math.sqrt(1 + error * error)
    else:
        weight *= tilt(loss, error) / math.sqrt(KINK * KINK + error * error)
    features = (
        (parts[CENTRE] - mean) * inverse,
        (parts[POOLED] - mean) * inverse,
        (parts[OWN] - parts[POOLED]) * inverse,
        (parts[LEADERS] - mean) * inverse,
        parts[DRIFT],
        parts[BIAS],
        parts[LAST],
        1.0,
    )
    ridge.add(pool.ridge, features, (outcome - mean) * inverse, weight, 1 - 1 / (LONG * round_size))

    # The less noise there is, the sooner the evidence outweighs the guesses.
    average(pool.noise, min(error * error, 4.0), belief, RECENT * round_size)
    penalty = PENALTY * round_size**OVERLAP * (pool.noise[VALUE] + 0.01)
    offset = 1 / OFFSET_PENALTY if loss.quantile != 0.5 else OFFSET_PENALTY
    ridge.improve(pool.ridge, GUESSES, (1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, offset), penalty)
