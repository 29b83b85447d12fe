"""The weighted median, by bisection: a few passes that do not branch, and nothing is sorted."""

import math

from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.elementary import larger
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import largest

EVEN = 1e-9  # two halves whose weights differ by less than this share are equal
FEW = 16  # values, up to which a good guess saves no time


@jitable
def middle(values: Floats, weights: Floats) -> tuple[float, float]:
    """The value with less than half of the weight on either side, twice; or the two middle ones.

    >>> import numpy as np
    >>> [float(value) for value in middle(np.array([9.0, 1, 4, 2]), np.ones(4))]
    [2.0, 4.0]
    """
    low, high, mass = _extent(values, weights)
    while low < high:
        cut = _guess(values, weights, low, high, mass)
        under, over, below = _split(values, weights, cut if cut < high else low)
        if abs(2 * below - mass) <= EVEN * mass:
            return under, over
        low, high = (low, under) if 2 * below > mass else (over, high)
    return low, high


@reduction
def keep_middle(values: Floats, weights: Floats, median: float) -> None:
    """Leave weight only on the median and, as it nears taking over, on the value next to it.

    The mean by these weights is a median that does not jump when the weights change a little.

    >>> import numpy as np
    >>> weights = np.array([9.0, 8, 2])
    >>> keep_middle(np.array([1.0, 2, 9]), weights, 2)
    >>> weights
    array([4.5, 8. , 0. ])
    """
    excess, own, under, over = 0.0, 0.0, -math.inf, -math.inf  # excess: weight above less below
    for i in range(len(values)):
        value, weight = values[i], weights[i]
        excess += (weight if value > median else 0.0) - (weight if value < median else 0.0)
        own += weight if value == median else 0.0
        under = larger(value if (weight > 0) & (value < median) else -math.inf, under)
        over = larger(-value if (weight > 0) & (value > median) else -math.inf, over)
    if under == over == -math.inf:
        # All agree, as for statistics. One with most of the weight is the median of any values.
        leader = largest(weights)
        share = _handover(own - leader, leader)
        for i in range(len(values)):
            weights[i] *= 1.0 if weights[i] == leader else share
        return
    neighbour, share = -over if excess > 0 else under, _handover(abs(excess), own)
    for i in range(len(values)):
        weights[i] *= 1.0 if values[i] == median else share if values[i] == neighbour else 0.0


@jitable
def _handover(against: float, own: float) -> float:
    """0 until the weight against the median is 3/4 of its own, and 1 when the two are equal."""
    return max(0.0, min(4 * against / own - 3, 1.0))


@reduction
def _guess(values: Floats, weights: Floats, low: float, high: float, mass: float) -> float:
    """A cut near the median. It needs only sums, which are much quicker than `_split`."""
    left = len(values)
    while left > FEW:
        cut, below, left = (low + high) / 2, 0.0, left // 2
        for i in range(len(values)):
            weight = weights[i]
            below += weight if values[i] <= cut else 0.0
        low, high = (low, cut) if 2 * below > mass else (cut, high)
    return (low + high) / 2


@reduction
def _extent(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """The smallest and the largest value with any weight, and the total weight."""
    depth, high, mass = -math.inf, -math.inf, 0.0
    for i in range(len(values)):
        value, weight = values[i], weights[i]
        depth = larger(-value if weight > 0 else -math.inf, depth)
        high = larger(value if weight > 0 else -math.inf, high)
        mass += weight
    return -depth, high, mass


@reduction
def _split(values: Floats, weights: Floats, cut: float) -> tuple[float, float, float]:
    """The largest value up to the cut, the smallest above it, and the weight up to it."""
    under, over, below = -math.inf, -math.inf, 0.0
    for i in range(len(values)):
        value, weight = values[i], weights[i]
        under = larger(value if (weight > 0) & (value <= cut) else -math.inf, under)
        over = larger(-value if (weight > 0) & (value > cut) else -math.inf, over)
        below += weight if value <= cut else 0.0
    return under, -over, below
