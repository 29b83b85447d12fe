"""Operations on one vector. They are loops, which compile and run faster than NumPy's own."""

import math

import numpy as np

from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.elementary import exp, larger
from onlinesvc.core.types import Floats

TINY = 1e-300  # added to a divisor that may be zero
_UNDERFLOW = -598.0  # below this, an exponential counts as 0: subnormal arithmetic is slow


@reduction
def total(values: Floats) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@reduction
def dot(left: Floats, right: Floats) -> float:
    result = 0.0
    for i in range(len(left)):
        result += left[i] * right[i]
    return result


@jitable
def largest(values: Floats) -> float:
    result = -math.inf
    for i in range(len(values)):
        result = larger(values[i], result)
    return result


@jitable
def spread(values: Floats) -> float:
    """The largest value less the smallest."""
    high = depth = -math.inf
    for i in range(len(values)):
        high, depth = larger(values[i], high), larger(-values[i], depth)
    return high + depth


@jitable
def argmax(values: Floats) -> int:
    """The first among equals."""
    best = 0
    for i in range(1, len(values)):
        best = i if values[i] > values[best] else best
    return best


@jitable
def assign(target: Floats, values: Floats) -> None:
    for i in range(len(target)):
        target[i] = values[i]


@jitable
def add(target: Floats, values: Floats, factor: float = 1.0) -> None:
    """`target += factor * values`."""
    for i in range(len(target)):
        target[i] += factor * values[i]


@jitable
def normalise(weights: Floats) -> Floats:
    """Scale in place to a sum of 1."""
    mass = total(weights)
    for i in range(len(weights)):
        weights[i] /= mass  # not by its inverse: a lone weight must become exactly 1
    return weights


@jitable
def cap(weights: Floats, caps: Floats) -> None:
    """In place: those with a cap of 1 share what the others have beyond theirs."""
    free = held = 0.0
    for i in range(len(weights)):
        weights[i] = min(weights[i], caps[i])
        free, held = free + weights[i] * (caps[i] == 1), held + weights[i] * (caps[i] < 1)
    for i in range(len(weights)):
        weights[i] = weights[i] / free * (1 - held) if caps[i] == 1 else weights[i]


@jitable
def proportional(scores: Floats, prior: Floats) -> Floats:
    """In place: the prior times the positive scores, normalised; or the prior, if none counts."""
    for i in range(len(scores)):
        scores[i] = scores[i] * prior[i] if scores[i] > 0 else 0.0
    if not total(scores) > TINY:
        assign(scores, prior)
    return normalise(scores)


@jitable
def softmax(scores: Floats, temperature: float, prior: Floats) -> Floats:
    """Weights in proportion to `prior * exp(scores / temperature)`."""
    lead, rate, weights = _top_score(scores, prior), 1 / temperature, np.empty(len(scores))
    for i in range(len(scores)):
        weights[i] = _exp_weight(prior[i], (scores[i] - lead) * rate)
    return normalise(weights)


@jitable
def potential(scores: Floats, temperature: float, prior: Floats) -> float:
    """`temperature * ln(sum(prior * exp(scores / temperature)))`: a soft maximum of the scores."""
    lead, rate, mass = _top_score(scores, prior), 1 / temperature, 0.0
    for i in range(len(scores)):
        mass = _plus(mass, _exp_weight(prior[i], (scores[i] - lead) * rate))
    return lead + temperature * math.log(mass)


@jitable
def draw(weights: Floats, uniform: float) -> int:
    """Invert the distribution function. An entry with no weight is never drawn."""
    point, reached, last = uniform * total(weights), 0.0, 0
    for i in range(len(weights)):
        if weights[i] > 0:
            reached, last = reached + weights[i], i
            if reached > point:
                break
    return last


@jitable
def select(values: Floats, rank: int) -> float:
    """The value of that rank, from 0. It reorders them: no earlier one is larger (Hoare's find)."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return float(values[rank])


@jitable
def clip(value: float, limit: float) -> float:
    """Held within `limit` of 0."""
    return limit if value > limit else -limit if value < -limit else value


@jitable
def _top_score(scores: Floats, prior: Floats) -> float:
    lead = -math.inf
    for i in range(len(scores)):
        score = scores[i]
        lead = larger(score if prior[i] > 0 else -math.inf, lead)
    return lead


@jitable
def _exp_weight(prior: float, exponent: float) -> float:
    """`prior * exp(exponent)`, with no branch."""
    counts = (prior > 0) & (exponent > _UNDERFLOW)
    return (prior if counts else 0.0) * exp(exponent if counts else 0.0)


@reduction
def _plus(left: float, right: float) -> float:
    """Lets a sum be reordered, and nothing else in its loop."""
    return left + right
