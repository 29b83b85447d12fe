"""How `auto` predicts quantiles. One weight serves all levels, so the blend cannot cross."""

import math

from onlinesvc.core.auto import outliers
from onlinesvc.core.auto.median import middle
from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.elementary import exp
from onlinesvc.core.means import VALUE
from onlinesvc.core.method import Answer, Event
from onlinesvc.core.quantiles.state import CENTRE, CLOCK, EXACT, SCALE, STRETCH, Key, Pool, Series
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import argmax, normalise

LEAD, DAMPING = 2.0, 5.0  # added to ML-Poly's sums, so that a young pool stays near the prior
LUCK = 1.0  # deviations of an expert's summed regret that are forgiven as chance
OWN = 3.0  # times that an event counts again for its own series
POOR = 5.0  # times the best expert's usual loss, at which one has half a vote on the median
WIDTH, ERROR = 0.25, 0.5  # in the scale, of the median advice's half width and of recent errors


@jitable
def serve(pool: Pool, key: Key, keyed: bool, event: Event, answer: Answer) -> None:
    series, weights, parts = key.series if keyed else pool.series, answer.weights, answer.parts
    distances, votes = event.scratch[0], event.scratch[1]
    _poly_weights(pool, series, event.awake_prior, weights)
    _votes(pool.scores, event.awake_prior, votes)
    centre, width = _distances_from_median(event.advice, votes, distances)
    # Of two experts who disagree, the better is near and the other far.
    near, far = middle(distances, votes)[0], middle(distances, event.awake_prior)[1]
    usual = WIDTH * width + ERROR * series.error[VALUE]
    if pool.pace.events[0] and usual + near > EXACT:
        _discount_distant(weights, distances, usual + far, outliers.FENCE * (usual + near))
        outliers.follow_credited(pool.credit, middle_level(event), centre, usual + near, weights)

    parts[CENTRE], parts[SCALE] = centre, usual + near
    parts[STRETCH], parts[CLOCK] = math.exp(pool.stretch[0]), pool.pace.events[0]
    _blend(event.advice, weights, answer.prediction)
    _stretch(answer.prediction, event.loss.levels, parts[STRETCH], series.negative[0] > 0)


@jitable
def pivot(levels: Floats, quantiles: Floats) -> tuple[float, float]:
    """The level that a stretch leaves in place, a half or the nearest to it, and its quantile."""
    for at in range(len(levels)):
        if levels[at] == 0.5 or (levels[at] > 0.5 and at == 0):
            return levels[at], quantiles[at]
        if levels[at] > 0.5:
            share = (levels[at] - 0.5) / (levels[at] - levels[at - 1])
            return 0.5, quantiles[at] + share * (quantiles[at - 1] - quantiles[at])
    return levels[-1], quantiles[-1]


@jitable
def middle_level(event: Event) -> Event:
    """The event as one of numbers."""
    advice, awake, prior, awake_prior, losses, scratch, loss, votes = event
    advice = advice[(len(advice) - 1) // 2 :]
    return Event(advice, awake, prior, awake_prior, losses, scratch, loss, votes)


@jitable
def _poly_weights(pool: Pool, series: Series, prior: Floats, weights: Floats) -> None:
    """If no expert has any regret, the steadiest have the most weight."""
    for i in range(len(weights)):
        lead = LEAD + LUCK * math.sqrt(pool.squares[i])
        regret = pool.regret[i] + OWN * series.regret[i] + lead
        weights[i] = prior[i] * max(regret, 1e-9) / (pool.squares[i] + DAMPING)
    normalise(weights)


@jitable
def _votes(scores: Floats, prior: Floats, votes: Floats) -> None:
    """Nearly the prior, so that a leader's glitch is outvoted; but the hopeless have no say."""
    best = math.inf
    for i in range(len(votes)):
        best = min(best, scores[i] if prior[i] > 0 else math.inf)
    for i in range(len(votes)):
        votes[i] = prior[i] / (POOR * POOR + exp(2 * (scores[i] - best)))


@jitable
def _distances_from_median(advice: Floats, votes: Floats, distances: Floats) -> tuple[float, float]:
    """Write each expert's distance from the median advice. Return that one's middle and half width.

    Three levels are enough: advice is sorted, so anything wild in it shows at one end.
    """
    last, centre, width = len(advice) - 1, 0.0, 0.0
    for i in range(len(distances)):
        distances[i] = 0.0
    for probe in range(3):
        given = advice[probe * last // 2]
        low, high = middle(given, votes)
        median = (low + high) / 2
        centre, width = median if probe == 1 else centre, width + (probe - 1) * median / 2
        for i in range(len(distances)):
            distances[i] += abs(given[i] - median) / 3
    return centre, width


@jitable
def _discount_distant(weights: Floats, distances: Floats, usual: float, fence: float) -> None:
    """Advice counts less the further it is beyond the usual distance, and past the fence not."""
    for i in range(len(weights)):
        excess = max(distances[i] / usual - 1, 0.0)
        weights[i] = weights[i] / (1 + excess * excess) if distances[i] <= fence else 0.0
    normalise(weights)


@reduction
def _blend(advice: Floats, weights: Floats, quantiles: Floats) -> None:
    """Taken from the leader's advice, so that a count on which all agree stays exactly that."""
    leader = argmax(weights)
    for level in range(len(quantiles)):
        origin, shift = advice[level, leader], 0.0
        for i in range(len(weights)):
            shift += weights[i] * (advice[level, i] - origin)
        quantiles[level] = origin + shift


@jitable
def _stretch(quantiles: Floats, levels: Floats, factor: float, negative: bool) -> None:
    centre, before = pivot(levels, quantiles)[1], -math.inf
    for at in range(len(quantiles)):
        blended = quantiles[at]
        floor = -math.inf if negative else min(blended, 0.0)
        # The level before is a floor too, since rounding could undo their order.
        quantiles[at] = before = max(blended + (factor - 1) * (blended - centre), floor, before)
