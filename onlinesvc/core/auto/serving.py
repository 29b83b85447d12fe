"""How `auto` predicts a number."""

import math

import numpy as np

from onlinesvc.core.auto import outliers
from onlinesvc.core.auto.experts import CLIP, poly_weights, score_factors
from onlinesvc.core.auto.means import VALUE, WEIGHT
from onlinesvc.core.auto.median import middle
from onlinesvc.core.auto.state import (
    BIAS,
    CENTRE,
    CLOCK,
    DRIFT,
    EXACT,
    FITTED,
    LAST,
    LEADERS,
    MEAN,
    MEASURED,
    OFFSET,
    OWN,
    PARTS,
    POOLED,
    SCALE,
    Pool,
    Series,
    round_size,
)
from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.losses import PERCENTAGE
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import TINY, add, assign, clip, dot, normalise

SHARPNESS = 8  # of LEADERS beside CENTRE: a tenth less error gives twice the weight
# A series starts to go its own way once that saves this share of the loss, which luck seldom does,
# and has gone all the way at the second.
PARTING, APART = 0.15, 0.5
PATIENCE = 2.0  # events that prove nothing; more in large rounds, whose errors are alike


@jitable
def serve(pool: Pool, key: Series, keyed: bool, event: Event, answer: Answer) -> None:
    series, parts, weights = key if keyed else pool.series, answer.parts, answer.weights
    advice = event.advice[0]
    centre, scale, unit = _blends(pool, series, event)
    for blend in range(LEADERS + 1):
        parts[blend] = dot(normalise(event.scratch[blend]), advice)
    parts[SCALE], parts[MEASURED], parts[CLOCK] = scale, series.errors.size[0] > 0, pool.events[0]
    _residuals(pool, series, unit / max(scale, EXACT), parts)

    _combine(pool.ridge.coefficients, event.scratch, weights)
    fitted, alone = corrections(pool, parts)
    parts[FITTED] = dot(weights, advice) + scale * fitted
    share = _independence(pool, series)
    if share:
        add(weights, weights, -share)
        add(weights, event.scratch[OWN], share)
    if pool.events[0] == 0:
        assign(weights, event.awake_prior)
        normalise(weights)
    elif scale > EXACT:
        outliers.follow(pool.credit, event, centre, scale, weights)

    blended = dot(weights, advice)
    floor = -math.inf if series.negative[0] else min(blended, 0.0)
    answer.prediction[0] = max(blended + scale * (fitted + share * (alone - fitted)), floor)


def correction(pool: Pool, key: Series | None) -> float:
    """When all experts agree. Under percentage loss, as a share of their advice."""
    series = pool.series if key is None else key
    scale, parts = series.errors.size[0], np.zeros(PARTS)
    _residuals(pool, series, 1 / max(scale, EXACT), parts)
    fitted, alone = corrections(pool, parts)
    return float(scale * (fitted + _independence(pool, series) * (alone - fitted)))


@reduction
def _blends(pool: Pool, series: Series, event: Event) -> tuple[float, float, float]:
    """Write each blend's weights in its row of the scratch, not normalised.

    Return the centre, the scale, and the unit of the series' errors.
    """
    advice, rows = event.advice[0], event.scratch
    prior, central, factors, distances = rows[MEAN], rows[CENTRE], rows[LEADERS], rows[OWN]
    score_factors(pool.scores, series.scores, factors)
    for i in range(len(advice)):
        central[i] = event.awake_prior[i] * factors[i]
    for by_prior in (False, True):
        low, high = middle(advice, central)
        centre = (low + high) / 2
        for i in range(len(advice)):
            distances[i] = abs(advice[i] - centre)
        # Experts who disagree warn of a large error before any outcome does.
        near, far = middle(distances, central)
        unit, spread = abs(centre) if event.loss.kind == PERCENTAGE else 1.0, (near + far) / 2
        scale = math.sqrt((unit * series.errors.size[0]) ** 2 + spread * spread / 2)
        usual = max(scale, unit * series.errors.apart[0]) if series.errors.size[0] else math.inf
        if by_prior or not outliers.outvoted(event.awake_prior, distances, usual):
            break
        assign(central, event.awake_prior)

    fence, lower, upper = max(outliers.FENCE * scale, high - low), 0.0, 0.0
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
    return centre, scale, unit


@jitable
def _combine(coefficients: Floats, blends: Floats, weights: Floats) -> None:
    """The regression's blend, with no weight below 0: it never leaves the range of the advice."""
    centre, pooled = coefficients[0], coefficients[1]
    own, leaders = coefficients[2], coefficients[3]
    for i in range(len(weights)):
        mean = blends[MEAN, i]
        weight = mean + centre * (blends[CENTRE, i] - mean) + pooled * (blends[POOLED, i] - mean)
        weight += own * (blends[OWN, i] - blends[POOLED, i]) + leaders * (blends[LEADERS, i] - mean)
        weights[i] = weight if weight > 0 else 0.0
    normalise(weights)


@jitable
def _residuals(pool: Pool, series: Series, factor: float, parts: Floats) -> None:
    """Doubted outcomes have inflated the scale, so all but the series' bias waits for sound ones."""
    errors, belief = series.errors, 1 - series.errors.doubt[0]
    parts[DRIFT], parts[OFFSET] = belief * pool.drift[VALUE], belief
    parts[BIAS] = clip(errors.bias[VALUE] * factor, CLIP)
    parts[LAST] = clip(belief * errors.last[0] * factor, CLIP)


@jitable
def corrections(pool: Pool, parts: Floats) -> tuple[float, float]:
    """In scales: the regression's, and that of a series on its own."""
    fitted = dot(pool.ridge.coefficients[4:], parts[DRIFT : OFFSET + 1])
    return fitted + pool.coverage[0], parts[BIAS] + pool.coverage[0]


@jitable
def _independence(pool: Pool, series: Series) -> float:
    """The share of a series' own blend and bias: what suits most series may not suit this one."""
    fitted, events = series.fitted_loss[VALUE], series.fitted_loss[WEIGHT]
    saved = (fitted - series.own_loss[VALUE]) / (fitted + TINY)
    saved *= events / (events + PATIENCE * math.sqrt(round_size(pool)))
    return float(max(0.0, min((saved - PARTING) / (APART - PARTING), 1.0)))
