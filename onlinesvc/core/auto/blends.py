"""The five blends of an event's advice. Each one's weights go in its row of `Event.scratch`."""

import math

from onlinesvc.core.auto.errors import Errors
from onlinesvc.core.auto.experts import poly_weights, score_factors
from onlinesvc.core.auto.median import keep_middle, middle
from onlinesvc.core.auto.outliers import FENCE, outvoted, two_camps
from onlinesvc.core.auto.state import LEADERS, MEAN, MEDIAN, OWN, POOLED, Pool, Series
from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.elementary import larger
from onlinesvc.core.losses import PERCENTAGE, ROUNDING, Loss
from onlinesvc.core.method import Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import assign, dot, normalise, total

SHARPNESS = 8  # of LEADERS beside MEDIAN: a tenth less error gives nearly twice the weight


@reduction
def weigh(pool: Pool, series: Series, event: Event) -> tuple[float, float]:
    """Write the weights, not normalised. Return the centre and the scale."""
    advice, rows = event.advice[0], event.scratch
    prior, central, factors, distances = rows[MEAN], rows[MEDIAN], rows[LEADERS], rows[OWN]
    eligible = rows[POOLED]
    score_factors(pool.scores, series.scores, factors, eligible)
    for i in range(len(advice)):
        central[i] = event.awake_prior[i] * factors[i]
    low, high, scale, farthest = _centre_and_scale(series.errors, event, central, distances)

    # A series with no errors yet has only the size of its advice to judge a distance by.
    centre, new = (low + high) / 2, series.errors.size[0] == 0
    fence = max(FENCE * max(scale, abs(centre) if new else 0.0), high - low)
    if farthest > fence and two_camps(event.awake, central, distances, fence, new):
        for i in range(len(advice)):
            prior[i] = event.awake_prior[i] * eligible[i]
        fence, scale = math.inf, math.sqrt(scale**2 + (dot(prior, distances) / total(prior)) ** 2)

    keep_middle(advice, central, low)
    for i in range(len(advice)):
        kept = eligible[i] if distances[i] <= fence else 0.0
        prior[i] = event.awake_prior[i] * kept
        central[i] *= kept
        factors[i] = prior[i] * factors[i] ** SHARPNESS
    poly_weights(pool.regrets, prior, rows[POOLED])
    poly_weights(series.regrets, prior, rows[OWN])
    return centre, scale


@reduction
def _centre_and_scale(
    errors: Errors, event: Event, weights: Floats, distances: Floats
) -> tuple[float, float, float, float]:
    """The middle values, the scale and the largest distance. By the prior, if outvoted."""
    advice = event.advice[0]
    for by_prior in (False, True):
        low, high = middle(advice, weights)
        centre, farthest = (low + high) / 2, 0.0
        for i in range(len(advice)):
            distances[i] = abs(advice[i] - centre)
            farthest = larger(event.awake[i] * distances[i], farthest)
        # Experts who disagree warn of a large error before any outcome does.
        near, far = middle(distances, weights)
        size = max(unit(event.loss, centre) * errors.size[0], ROUNDING * abs(centre))
        scale = math.sqrt(size**2 + ((near + far) / 2) ** 2 / 2)
        usual = max(scale, unit(event.loss, centre) * errors.apart[0])
        if by_prior or errors.size[0] == 0 or farthest <= FENCE * usual:
            break
        if not outvoted(event.awake_prior, distances, usual):
            break
        assign(weights, event.awake_prior)
    return low, high, scale, farthest


@jitable
def unit(loss: Loss, centre: float) -> float:
    """Of a series' `Errors`."""
    return abs(centre) if loss.kind == PERCENTAGE else 1.0


@jitable
def combine(coefficients: Floats, event: Event, parts: Floats, weights: Floats) -> None:
    """Write each blend's prediction, and the weights of the regression's blend of them.

    No weight is below 0, so that blend never leaves the range of the advice.
    """
    rows, advice = event.scratch, event.advice[0]
    median, pooled = coefficients[0], coefficients[1]
    own, leaders = coefficients[2], coefficients[3]
    mean = (1 - median - pooled - leaders) * _predict(rows, MEAN, advice, parts)
    median *= _predict(rows, MEDIAN, advice, parts)
    pooled = (pooled - own) * _predict(rows, POOLED, advice, parts)
    own *= _predict(rows, OWN, advice, parts)
    leaders *= _predict(rows, LEADERS, advice, parts)
    for i in range(len(weights)):
        weight = mean * rows[MEAN, i] + median * rows[MEDIAN, i] + pooled * rows[POOLED, i]
        weight += own * rows[OWN, i] + leaders * rows[LEADERS, i]
        weights[i] = weight if weight > 0 else 0.0
    normalise(weights)


@reduction
def _predict(rows: Floats, blend: int, advice: Floats, parts: Floats) -> float:
    """Write a blend's prediction, and return the factor that normalises its weights."""
    mass = summed = 0.0
    for i in range(len(advice)):
        mass += rows[blend, i]
        summed += rows[blend, i] * advice[i]
    parts[blend] = summed / mass
    return 1 / mass
