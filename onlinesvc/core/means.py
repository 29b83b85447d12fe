"""A mean that forgets."""

from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import TINY

VALUE, WEIGHT = range(2)  # a mean is a vector of these two; both are 0 at first


@jitable
def average(mean: Floats, value: float, weight: float, span: float) -> None:
    """Add a value with a weight in [0, 1]. The past fades only as far as the value counts."""
    mean[WEIGHT] = mean[WEIGHT] * (1 - weight / span) + weight
    mean[VALUE] += (value - mean[VALUE]) * (weight / (mean[WEIGHT] + TINY))
