"""The five blends of an event's advice. Each one's weights go in its row of `Event.scratch`."""

import math

from onlinesvc.core.auto.errors import Errors
from onlinesvc.core.auto.experts import poly_weights, score_factors
from onlinesvc.core.auto.median import middle
from onlinesvc.core.auto.outliers import FENCE, outvoted
from onlinesvc.core.auto.state import CENTRE, LEADERS, MEAN, OWN, POOLED, Pool, Series
from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.losses import PERCENTAGE, ROUNDING, Loss
from onlinesvc.core.method import Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import assign, normalise

SHARPNESS = 8  # of LEADERS beside CENTRE: a tenth less error gives nearly twice the weight


@reduction
def weigh(pool: Pool, series: Series, event: Event) -> tuple[float, float]:
    """Write the weights, not normalised. Return the centre and the scale."""
    advice, rows = event.advice[0], event.scratch
    prior, central, factors, distances = rows[MEAN], rows[CENTRE], rows[LEADERS], rows[OWN]
    score_factors(pool.scores, series.scores, factors)
    for i in range(len(advice)):
        central[i] = event.awake_prior[i] * factors[i]
    low, high, scale = _locate(series.errors, event, central, distances)

    # Outliers get no weight. The centre's is shared by those who gave the middle values.
    fence, lower, upper = max(FENCE * scale, high - low), 0.0, 0.0
    for i in range(len(advice)):
        given, weight = event.awake_prior[i], central[i]
        prior[i] = given if distances[i] <= fence else 0.0
        lower += weight if advice[i] == low else 0.0
        upper += weight if advice[i] == high else 0.0
    for i in range(len(advice)):
        central[i] *= (upper if advice[i] == low else 0.0) + (lower if advice[i] == high else 0.0)
        factors[i] = prior[i] * factors[i] ** SHARPNESS
    poly_weights(pool.regrets, prior, rows[POOLED])
    poly_weights(series.regrets, prior, rows[OWN])
    return (low + high) / 2, scale


@jitable
def _locate(
    errors: Errors, event: Event, weights: Floats, distances: Floats
) -> tuple[float, float, float]:
    """The middle values and the scale, by these weights or, if they are outvoted, by the prior."""
    advice = event.advice[0]
    for by_prior in (False, True):
        low, high = middle(advice, weights)
        centre = (low + high) / 2
        for i in range(len(advice)):
            distances[i] = abs(advice[i] - centre)
        # Experts who disagree warn of a large error before any outcome does.
        near, far = middle(distances, weights)
        size = max(unit(event.loss, centre) * errors.size[0], ROUNDING * abs(centre))
        scale = math.sqrt(size**2 + ((near + far) / 2) ** 2 / 2)
        usual = max(scale, unit(event.loss, centre) * errors.apart[0])
        if by_prior or errors.size[0] == 0 or not outvoted(event.awake_prior, distances, usual):
            break
        assign(weights, event.awake_prior)
    return low, high, scale


@jitable
def unit(loss: Loss, centre: float) -> float:
    """Of a series' `Errors`."""
    return abs(centre) if loss.kind == PERCENTAGE else 1.0


@jitable
def combine(coefficients: Floats, blends: Floats, weights: Floats) -> None:
    """The regression's blend, with no weight below 0: it never leaves the range of the advice."""
    centre, pooled = coefficients[0], coefficients[1]
    own, leaders = coefficients[2], coefficients[3]
    for i in range(len(weights)):
        mean = blends[MEAN, i]
        weight = mean + centre * (blends[CENTRE, i] - mean) + pooled * (blends[POOLED, i] - mean)
        weight += own * (blends[OWN, i] - blends[POOLED, i]) + leaders * (blends[LEADERS, i] - mean)
        weights[i] = weight if weight > 0 else 0.0
    normalise(weights)
