"""How `auto` predicts a number."""

import math

import numpy as np

from onlinesvc.core.auto import blends, outliers
from onlinesvc.core.auto.experts import CLIP
from onlinesvc.core.auto.state import (
    BIAS,
    CENTRE,
    CLOCK,
    DRIFT,
    EXACT,
    FITTED,
    LAST,
    MEASURED,
    OFFSET,
    OWN,
    PARTS,
    SCALE,
    Pool,
    Series,
    round_size,
)
from onlinesvc.core.compiler import jitable
from onlinesvc.core.means import VALUE, WEIGHT
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import add, assign, clip, dot, normalise

# Shares of the loss that a series' own blend and bias save. It starts to use them at the first,
# and uses nothing else from the second.
SOME_GAIN, FULL_GAIN = 0.05, 0.4
SHRINKAGE = 2.0  # events of no gain added to that record; more in large rounds, which are alike


@jitable
def serve(pool: Pool, key: Series, keyed: bool, event: Event, answer: Answer) -> None:
    series, parts, weights = key if keyed else pool.series, answer.parts, answer.weights
    advice = event.advice[0]
    centre, scale = blends.weigh(pool, series, event)
    parts[CENTRE], parts[SCALE] = centre, scale
    parts[MEASURED], parts[CLOCK] = series.errors.size[0] > 0, pool.events[0]
    _residuals(pool, series, blends.unit(event.loss, centre) / max(scale, EXACT), parts)

    blends.combine(pool.ridge.coefficients, event, parts, weights)
    fitted, alone = corrections(pool, parts)
    parts[FITTED] = dot(weights, advice) + scale * fitted
    share = _own_share(pool, series)
    if share:
        add(weights, weights, -share)
        add(weights, normalise(event.scratch[OWN]), share)
    if pool.scores.events[0] == 0:  # no outcome has told the experts apart yet
        assign(weights, event.awake_prior)
        normalise(weights)
    elif scale > EXACT:
        outliers.follow_credited(pool.credit, event, centre, scale, weights)

    blended = dot(weights, advice)
    floor = -math.inf if series.negative[0] else min(blended, 0.0)
    answer.prediction[0] = max(blended + scale * (fitted + share * (alone - fitted)), floor)


def correction(pool: Pool, key: Series | None) -> float:
    """When all experts agree. Under percentage loss, as a share of their advice."""
    series = pool.series if key is None else key
    scale, parts = series.errors.size[0], np.zeros(PARTS)
    _residuals(pool, series, 1 / max(scale, EXACT), parts)
    fitted, alone = corrections(pool, parts)
    return float(scale * (fitted + _own_share(pool, series) * (alone - fitted)))


@jitable
def _residuals(pool: Pool, series: Series, factor: float, parts: Floats) -> None:
    """Doubted outcomes inflate the scale, so all but the series' bias waits for sound ones."""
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
def _own_share(pool: Pool, series: Series) -> float:
    """The share of a series' own blend and bias: what suits most series may not suit this one."""
    fitted, events = series.fitted_loss[VALUE], series.fitted_loss[WEIGHT]
    saved = (fitted - series.own_loss[VALUE]) / (fitted + EXACT)
    saved *= events / (events + SHRINKAGE * math.sqrt(round_size(pool)))
    return float(max(0.0, min((saved - SOME_GAIN) / (FULL_GAIN - SOME_GAIN), 1.0)))
