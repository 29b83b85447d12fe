"""How `auto` learns from a number. Errors are in units of the scale that was served."""

import math
from typing import NamedTuple

from onlinesvc.core import ridge
from onlinesvc.core.auto import errors, outliers
from onlinesvc.core.auto.experts import CLIP, add_regrets, add_scores, score, side_cost, slope
from onlinesvc.core.auto.serving import corrections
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
    MEASURED,
    MEDIAN,
    OFFSET,
    OWN,
    POOLED,
    SCALE,
    Pool,
    Series,
    round_size,
)
from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.losses import PERCENTAGE, PINBALL, SQUARE, Loss
from onlinesvc.core.means import VALUE, average
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip

# A round is the events that wait for their outcomes together, so a pool's memories are as long in
# time whether it has one series or thousands.
LONG, RECENT = 2000.0, 8.0  # rounds
OVERLAP = 0.6  # the errors of a round are alike: its n events count as n ** (1 - OVERLAP)
SERIES_SPAN = 1024.0  # of a series' records, in its own events
SIZES = 0.5, 10.0  # limits on an event's weight, which is its scale over the pool's usual one
PENALTY = 6.0  # of the ridge, toward the guesses: the weight of so many events
OFFSET_PENALTIES = 10.0, 2.0  # times that on the constant: a mean seldom needs one, a quantile does
SETTLED = 2000.0  # events, after which solving the regression at every fourth one keeps up
HUBER = 1.5  # scales of error from which squared loss is learned as if it were absolute
FOLLOWED = 4.5  # scales of error up to which corrections follow: they act on the very next event
KINK = 0.2  # scales over which the corner of absolute and pinball loss is rounded
COVERAGE_STEP = 0.6  # in scales: more would cover sooner, but at a higher loss


class Outcome(NamedTuple):
    value: float
    inverse: float  # of the event's scale
    belief: float  # that it is no glitch, from 0 to 1
    weight: float  # that, times its importance
    events: float  # in a round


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
    waited = max(pool.events[0] - parts[CLOCK], 0.0)
    average(pool.wait, waited, 1.0, RECENT * (round_size(pool) + 3))
    pool.events[0] += 1
    events = round_size(pool)
    if outcome < 0:
        series.negative[0] = 1.0
    if loss.kind == PINBALL:
        _steer_coverage(pool, loss.quantile - (outcome <= answer.prediction[0]), events)

    # The scale: as served, unless the series had no errors to go by then.
    unit = 1.0
    if loss.kind == PERCENTAGE:  # the centre, unless it is so near 0 that shares of it mean nothing
        unit = max(abs(parts[CENTRE]), abs(parts[POOLED]) / 10, outcome / 10, EXACT)
    scale, error, size = parts[SCALE], parts[CENTRE] - outcome, unit * series.errors.size[0]
    first = size <= EXACT  # so nothing says whether its error is wild
    measured = parts[MEASURED] > 0 and scale > EXACT and not first
    if not measured:
        scale = math.sqrt(scale**2 + (error if first else size) ** 2)
    if scale <= EXACT:
        return
    # The median is slow to find a lone, far better expert; ML-Poly's error leads the scale there.
    typical = math.sqrt(abs(error) * abs(parts[POOLED] - outcome))
    errors.measure(
        series.errors, typical / unit, _mean_distance(event, parts[CENTRE]) / unit, scale / unit
    )
    inverse, misses = 1 / scale, event.scratch[0]
    for i in range(len(misses)):
        misses[i] = (event.advice[0, i] - outcome) * inverse
    if not first:
        outliers.update_credit(pool.credit, misses, event.awake, error * inverse)
        residual = clip((outcome - parts[POOLED]) * inverse, CLIP)
        errors.add_residual(
            series.errors, residual * scale / unit, _belief(error * inverse, FOLLOWED)
        )
        average(pool.drift, residual, 1 - series.errors.doubt[0], RECENT * events)

    # An outcome beyond the fence teaches no more than that, until the scale has grown to meet it.
    belief = _belief(error * inverse, outliers.FENCE)
    if belief:
        relative = min(unit / outcome, 10.0) if loss.kind == PERCENTAGE else 1.0
        seen = Outcome(outcome, inverse, belief, importance * belief * relative, events)
        _score_experts(pool, series, event, parts, seen, _relative_size(pool, scale / unit, events))
        if measured:
            _fit_regression(pool, loss, parts, seen)


@jitable
def _belief(error: float, limit: float) -> float:
    """Near 1 for most of the way to the limit, and 0 from there on."""
    return 1 - min(abs(error) / limit, 1.0) ** 4


@jitable
def _error(prediction: float, outcome: Outcome) -> float:
    return (prediction - outcome.value) * outcome.inverse


@reduction
def _mean_distance(event: Event, centre: float) -> float:
    distance = mass = 0.0
    for i in range(len(event.awake)):
        distance += event.awake_prior[i] * abs(event.advice[0, i] - centre)
        mass += event.awake_prior[i]
    return distance / mass


@jitable
def _steer_coverage(pool: Pool, missed: float, events: float) -> None:
    """Steer the share of outcomes covered to the quantile; less on a small, noisy round.

    Steps start three times as long, so that a short history gets there too.
    """
    early = 1 + 2 / (1 + pool.events[0] / (3 * events))
    step = early * COVERAGE_STEP * missed / (events + 4) ** 0.8
    pool.coverage[0] = clip(pool.coverage[0] + step, CLIP)


@jitable
def _relative_size(pool: Pool, scale: float, events: float) -> float:
    """Large series make most of the loss, so they count for more, short of drowning the rest."""
    logged = math.log(scale)
    average(pool.log_scale, logged, 1.0, RECENT * events)
    return max(SIZES[0], min(math.exp(logged - pool.log_scale[VALUE]), SIZES[1]))


@jitable
def _score_experts(
    pool: Pool, series: Series, event: Event, parts: Floats, outcome: Outcome, size: float
) -> None:
    """Update the records of the experts, whose errors are in the first row of the scratch."""
    loss, awake, misses, scores = event.loss, event.awake, event.scratch[0], event.scratch[1]
    weight, events = outcome.weight, outcome.events
    usual = score(loss, _error(parts[CENTRE], outcome))
    for i in range(len(misses)):
        scores[i] = awake[i] * (score(loss, misses[i]) - usual)
    add_scores(pool.scores, scores, size * weight, 1 - 1 / (RECENT * events))
    add_scores(series.scores, scores, weight, 1 - 1 / SERIES_SPAN)

    # Slopes are taken after the correction, so that experts are not chosen to offset a bias.
    fitted, alone = corrections(pool, parts)
    pooled, own = _error(parts[POOLED], outcome), _error(parts[OWN], outcome)
    gradient = size * weight * slope(loss, pooled + fitted)
    add_regrets(pool.regrets, misses, awake, pooled, gradient, 1 - 1 / (LONG * events))
    gradient = weight * slope(loss, own + alone)
    add_regrets(series.regrets, misses, awake, own, gradient, 1 - 1 / SERIES_SPAN)

    span = min(2 * RECENT * events, SERIES_SPAN)
    average(series.fitted_loss, weight * _cost(loss, _error(parts[FITTED], outcome)), 1.0, span)
    average(series.own_loss, weight * _cost(loss, own + alone), 1.0, span)


@jitable
def _cost(loss: Loss, error: float) -> float:
    return clip(error, CLIP) * slope(loss, error)


@jitable
def _fit_regression(pool: Pool, loss: Loss, parts: Floats, outcome: Outcome) -> None:
    """Least squares, reweighted by the error as served: toward Huber's loss, or the pool's own."""
    mean, inverse, error = parts[MEAN], outcome.inverse, _error(parts[FITTED], outcome)
    if loss.kind == SQUARE:
        weight = outcome.weight / math.sqrt(1 + (error / HUBER) ** 2)
    else:
        weight = outcome.weight * side_cost(loss, error) / math.sqrt(KINK**2 + error**2)
    # Recent noise lowers the event's weight, so that a burst of bad outcomes teaches little.
    # It also raises the penalty: the less noise, the sooner the evidence outweighs the guesses.
    average(pool.noise, clip(error, CLIP) ** 2, outcome.belief, RECENT * outcome.events)
    deviation = math.sqrt(pool.noise[VALUE] + 0.01)
    weight /= deviation
    features = (
        (parts[MEDIAN] - mean) * inverse,
        (parts[POOLED] - mean) * inverse,
        (parts[OWN] - parts[POOLED]) * inverse,
        (parts[LEADERS] - mean) * inverse,
        parts[DRIFT],
        parts[BIAS],
        parts[LAST],
        parts[OFFSET],
    )
    keep = 1 - 1 / (LONG * outcome.events)
    ridge.add(pool.ridge, features, -_error(mean, outcome), weight, keep)
    if pool.events[0] > SETTLED and int(pool.events[0]) % 4:
        return
    penalty = PENALTY * outcome.events**OVERLAP * deviation
    offset = OFFSET_PENALTIES[0] if loss.quantile == 0.5 else OFFSET_PENALTIES[1]
    ridge.improve(pool.ridge, GUESSES, (1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, offset), penalty)
