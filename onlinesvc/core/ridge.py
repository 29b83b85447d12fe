"""Ridge regression that forgets, and is solved a step at a time."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.types import Floats


class Ridge(NamedTuple):
    coefficients: Floats
    products: Floats  # (features * features,): weighted sums of each feature times each
    targets: Floats  # weighted sums of each feature times the target


def start(coefficients: tuple[float, ...]) -> Ridge:
    count = len(coefficients)
    return Ridge(np.array(coefficients), np.zeros(count * count), np.zeros(count))


@jitable
def add(
    ridge: Ridge, features: tuple[float, ...], target: float, weight: float, keep: float
) -> None:
    count = len(features)
    for row in range(count):
        weighted = weight * features[row]
        ridge.targets[row] = keep * ridge.targets[row] + weighted * target
        for column in range(count):
            at = row * count + column
            ridge.products[at] = keep * ridge.products[at] + weighted * features[column]


@reduction
def improve(
    ridge: Ridge, guesses: tuple[float, ...], penalties: tuple[float, ...], strength: float
) -> None:
    """One sweep of Gauss-Seidel. An event moves the solution so little that this keeps up."""
    count, found = len(guesses), ridge.coefficients
    for row in range(count):
        penalty = strength * penalties[row]
        slope = ridge.targets[row] + penalty * (guesses[row] - found[row])
        for column in range(count):
            slope -= ridge.products[row * count + column] * found[column]
        found[row] += slope * (1 / (ridge.products[row * count + row] + penalty))
