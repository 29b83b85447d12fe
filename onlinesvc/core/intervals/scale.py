"""How large an error to expect: the series' usual one at that horizon, times a small regression.

The regression is of the log of the scale (a gamma regression, reweighted as served). Its features
are logs of ratios, so series of any size share it.
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core import ridge
from onlinesvc.core.compiler import jitable
from onlinesvc.core.intervals.series import GROWTH, LATEST, RECENT, USUAL, Series
from onlinesvc.core.means import VALUE, WEIGHT, average
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip

# A prediction's parts are the features, without the constant, and then:
BASE, SCALE, SPREAD = 5, 6, 7  # the scale before and after the regression; the advice's spread
PARTS = 8
# The coefficients before any evidence: of the latest and the recent errors, of the advice's spread
# beside the errors and beside its usual, of the prediction's size beside its usual, and a constant.
GUESSES = 0.25, 0.15, 0.3, 0.0, 0.3, 0.0
PENALTIES = (1.0,) * len(GUESSES)
PENALTY = 15.0  # independent events' worth of belief in the guesses
SOFT = 0.25  # added to a ratio, so that one near 0 says little
SPAN = 2000.0, 200.0  # events and rounds that are remembered
BORROWED = 24.0  # events' worth of belief that errors grow as the root of the horizon
SINGLE, HORIZONS = 48, 64  # horizons up to the first have a factor each; four share each doubling
EXACT = 1e-100  # a scale that counts as none


class Model(NamedTuple):
    ridge: ridge.Ridge
    horizons: Floats  # (2 * HORIZONS,): means, of errors over the series' usual and over the root

    @classmethod
    def start(cls) -> "Model":
        return cls(ridge.start(GUESSES), np.zeros(2 * HORIZONS))


@jitable
def horizon_factor(model: Model, horizon: int) -> float:
    mean = _of_horizon(model, horizon)
    learned = (mean[WEIGHT] * mean[VALUE] + BORROWED) / (mean[WEIGHT] + BORROWED)
    return float(math.sqrt(max(horizon, 1)) * learned)


@jitable
def expect(
    model: Model, series: Series, horizon: int, advice: Floats, value: float, parts: Floats
) -> None:
    """Write the parts. The scale is NaN before a series' first outcome, and 0 if all is exact."""
    factor = horizon_factor(model, horizon)
    usual = factor * series.sizes[USUAL]
    limit = 10 * max(usual, factor * series.spread[0])
    parts[SPREAD] = spread = _spread(advice, value, limit if limit > EXACT else math.inf)
    parts[BASE] = base = usual + spread / 10 + EXACT / 100
    ratios = (
        SOFT + factor * series.sizes[LATEST] / base,
        SOFT + factor * series.sizes[RECENT] / base,
        SOFT + spread / base,
        (SOFT * base + spread) / (SOFT * base + factor * series.spread[0]),
        (base + abs(value)) / (base + series.level[0]),
    )
    exponent = model.ridge.coefficients[BASE]
    for at in range(BASE):
        parts[at] = clip(math.log(ratios[at]), 3.0)
        exponent += model.ridge.coefficients[at] * parts[at]
    scale = base * math.exp(clip(exponent, 3.0)) if base > EXACT else 0.0
    parts[SCALE] = scale if series.events[0] else math.nan


@jitable
def learn(model: Model, parts: Floats, error: float, round_size: float, redundancy: float) -> None:
    """From an absolute error. `redundancy` events count as one independent one."""
    features = parts[0], parts[1], parts[2], parts[3], parts[4], 1.0
    target = math.log(parts[SCALE] / parts[BASE]) + min(error / parts[SCALE], GROWTH) - 1
    ridge.add(model.ridge, features, target, 1.0, 1 - 1 / (SPAN[0] + SPAN[1] * round_size))
    ridge.improve(model.ridge, GUESSES, PENALTIES, PENALTY * redundancy)


@jitable
def learn_horizon(model: Model, series: Series, horizon: int, error: float, events: float) -> None:
    """`events` is how many a horizon has in a round."""
    if series.sizes[USUAL] > EXACT:
        ratio = error / (math.sqrt(max(horizon, 1)) * series.sizes[USUAL])
        span = SPAN[0] + SPAN[1] * events
        average(_of_horizon(model, horizon), min(ratio, 2 * GROWTH), 1.0, span)


@jitable
def _of_horizon(model: Model, horizon: int) -> Floats:
    place = (
        max(horizon, 0) if horizon <= SINGLE else SINGLE + 1 + int(4 * math.log2(horizon / SINGLE))
    )
    place = min(place, HORIZONS - 1)
    return model.horizons[2 * place : 2 * place + 2]


@jitable
def _spread(advice: Floats, value: float, limit: float) -> float:
    """The root mean square of the distances of (experts, 1) from the value, each up to `limit`."""
    squares = awake = 0.0
    for i in range(len(advice)):
        if not math.isnan(advice[i, 0]):
            squares, awake = squares + clip(advice[i, 0] - value, limit) ** 2, awake + 1
    return math.sqrt(squares / max(awake, 1.0))
