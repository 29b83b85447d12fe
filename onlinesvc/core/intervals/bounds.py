"""The ends of an interval, in scales, from a fading histogram of the errors of all series."""

import math

from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import total

BINS, DENSITY = 65, 8.0  # even in asinh(error): 8 to a scale near 0, which has a bin of its own
REACH = math.sinh(BINS / 2 / DENSITY) - 0.1  # scales, about 29: a larger error is bad data
SYMMETRY = 60.0  # independent events' worth of belief that errors are symmetric
SHAPE = 20.0  # the same, that they follow Laplace's distribution


@jitable
def add(histogram: Floats, error: float, keep: float) -> None:
    """The error is within `REACH`."""
    for place in range(BINS):
        histogram[place] = keep * histogram[place] if histogram[place] > 1e-30 else 0.0
    histogram[int(BINS / 2 + DENSITY * math.asinh(error))] += 1


@jitable
def ends(histogram: Floats, tail: float, redundancy: float, stretch: float) -> tuple[float, float]:
    """Each leaves out the share `tail`. `redundancy` events count as one independent one."""
    mass = total(histogram)
    low, high = _quantile(histogram, tail * mass), _quantile(histogram, (1 - tail) * mass)
    centre = (low + high) / 2 * mass / (mass + SYMMETRY * redundancy)
    half = ((high - low) / 2 * mass - math.log(2 * tail) * SHAPE * redundancy) / (
        mass + SHAPE * redundancy
    )
    if abs(centre) < half:  # an interval that holds the prediction keeps it, as it may be exact
        centre *= stretch
    return centre - stretch * half, centre + stretch * half


@jitable
def _quantile(histogram: Floats, mass: float) -> float:
    for place in range(BINS):
        if histogram[place] > mass:
            return math.sinh((place + mass / histogram[place] - BINS / 2) / DENSITY)
        mass -= histogram[place]
    return REACH
