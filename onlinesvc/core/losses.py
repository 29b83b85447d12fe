"""Losses and their gradients. A loss is a value, so one compiled loop serves them all.

A *point* is a prediction or one expert's advice. A number is a point with one option.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ascontiguousarray as contiguous

from onlinesvc.core.compiler import Compiled, borrowed, jitable
from onlinesvc.core.elementary import log
from onlinesvc.core.types import Floats, Settings
from onlinesvc.core.vectors import argmax
from onlinesvc.errors import InvalidInput, hint

FLOOR = 1e-12  # the least probability that log loss charges for
ROUNDING = 1e-13  # numbers this close, relative to their size, are taken as equal
NAMES = {
    "regression": ("square", "absolute", "percentage", "pinball:0.9"),
    "classification": ("log", "brier", "zero-one"),
    "quantiles": ("wis",),
}
SQUARE, ABSOLUTE, PERCENTAGE, PINBALL, LOG, BRIER, ZERO_ONE, WIS = range(8)
_KINDS = ("square", "absolute", "percentage", "pinball", "log", "brier", "zero-one", "wis")


class Loss(NamedTuple):
    kind: int
    quantile: float = 0.5  # what the best prediction is, under a loss of degree 1
    levels: Floats = np.zeros(0)  # of the weighted interval score: twice their mean pinball loss

    @property
    def name(self) -> str:
        return f"pinball:{self.quantile}" if self.kind == PINBALL else _KINDS[self.kind]

    @property
    def convex(self) -> bool:
        return self.kind != ZERO_ONE


@jitable
def of_numbers(loss: Loss) -> bool:
    return loss.kind <= PINBALL


@jitable
def degree(loss: Loss) -> float:
    """A loss of numbers grows as this power of the error."""
    return 2.0 if loss.kind == SQUARE else 1.0


@jitable
def smooth(loss: Loss) -> Loss:
    """The loss, or the Brier loss in place of one that has no gradient."""
    return Loss(BRIER if loss.kind == ZERO_ONE else loss.kind, loss.quantile, loss.levels)


@jitable
def error(loss: Loss, number: float, outcome: float) -> float:
    return (number - outcome) / outcome if loss.kind == PERCENTAGE else number - outcome


@jitable
def slope(loss: Loss, error: float) -> float:
    """The derivative of a loss of numbers in the error."""
    if loss.kind == SQUARE:
        return error + error
    if loss.kind == PINBALL:
        return 1 - loss.quantile if error > 0 else -loss.quantile
    return 1.0 if error > 0 else -1.0 if error < 0 else 0.0


@jitable
def cost(loss: Loss, error: float) -> float:
    return error * error if loss.kind == SQUARE else error * slope(loss, error)


@jitable
def value(loss: Loss, point: Floats, outcome: float) -> float:
    """Under zero-one loss a tie goes to the first class."""
    if of_numbers(loss):
        return cost(loss, error(loss, point[0], outcome))
    if loss.kind == LOG:
        return -log(_floored(point[int(outcome)]))
    if loss.kind == ZERO_ONE:
        return 0.0 if argmax(point) == outcome else 1.0
    summed = 0.0
    for option in range(len(point)):
        if loss.kind == WIS:
            summed += (point[option] - outcome) * _level_slope(
                loss, option, point[option] > outcome
            )
        else:
            summed += (point[option] - (1.0 if option == outcome else 0.0)) ** 2
    return summed


@jitable
def values(loss: Loss, points: Floats, outcome: float, losses: Floats) -> None:
    """Write the `value` of each of (options, points). The usual losses go several at a time."""
    if of_numbers(loss):
        for i in range(len(losses)):
            losses[i] = cost(loss, error(loss, points[0, i], outcome))
    elif loss.kind == LOG:
        for i in range(len(losses)):
            losses[i] = -log(_floored(points[int(outcome), i]))
    elif loss.kind == WIS:
        for i in range(len(losses)):
            losses[i] = 0.0
        for option in range(len(points)):
            over, under = _level_slope(loss, option, True), _level_slope(loss, option, False)
            for i in range(len(losses)):
                miss = points[option, i] - outcome
                losses[i] += miss * (over if miss > 0 else under)
    else:
        for i in range(len(losses)):
            losses[i] = value(loss, points[:, i], outcome)


@jitable
def gradient(loss: Loss, point: Floats, outcome: float, option: int) -> float:
    """The derivative of the `smooth` loss in one option of a point."""
    if of_numbers(loss):
        miss = point[0] - outcome
        miss = miss if abs(miss) > _noise(outcome) else 0.0
        return slope(loss, miss) / (outcome if loss.kind == PERCENTAGE else 1.0)
    if loss.kind == LOG:
        return -1 / _floored(point[option]) if option == outcome else 0.0
    if loss.kind == WIS:
        return _level_slope(loss, option, point[option] - outcome > _noise(outcome))
    return float(2 * (point[option] - (1.0 if option == outcome else 0.0)))


@jitable
def linearise(loss: Loss, point: Floats, advice: Floats, outcome: float, regrets: Floats) -> None:
    """Write the regrets under the loss's tangent at the point: the gradient trick.

    For a convex loss they are at least the true regrets. A difference as small as rounding counts
    as none, since a rule that is free of scale would blow it up into weights.
    """
    if loss.kind <= LOG:
        option = 0 if of_numbers(loss) else int(outcome)
        ours, derivative = point[option], gradient(loss, point, outcome, option)
        noise = _noise(outcome) + ROUNDING * abs(ours - outcome)
        noise = noise if of_numbers(loss) else ROUNDING * ours
        for i in range(len(regrets)):
            lead = ours - advice[option, i]
            regrets[i] = derivative * lead if abs(lead) > noise else 0.0
        return
    for i in range(len(regrets)):
        regrets[i] = 0.0
    for option in range(len(point)):
        ours, derivative = point[option], gradient(loss, point, outcome, option)
        for i in range(len(regrets)):
            regrets[i] += derivative * (ours - advice[option, i])
    noise = _noise(outcome) if loss.kind == WIS else ROUNDING
    for i in range(len(regrets)):
        regrets[i] = regrets[i] if abs(regrets[i]) > noise else 0.0


@jitable
def _level_slope(loss: Loss, option: int, over: bool) -> float:
    """The slope of the weighted interval score in a quantile that is over the outcome, or not."""
    return float(((1.0 if over else 0.0) - loss.levels[option]) * 2 / len(loss.levels))


@jitable
def _floored(probability: float) -> float:
    return probability if probability > FLOOR / 2 else FLOOR / 2  # normalising goes under FLOOR


@jitable
def _noise(outcome: float) -> float:
    """The largest error that may be only rounding."""
    return ROUNDING * abs(outcome) + 1e-100


def make_loss(settings: Settings) -> Loss:
    """The loss that the settings name, or the task's default."""
    known = NAMES[settings.task]
    name = settings.loss or known[0]
    kind, _, level = name.partition(":")
    if kind == "pinball" and settings.task == "regression":
        try:
            if 0 < float(level) < 1:
                return Loss(PINBALL, float(level))
        except ValueError:
            pass
        raise InvalidInput(f'loss "{name}" needs a quantile between 0 and 1, as in "pinball:0.9"')
    if name not in known:
        raise InvalidInput(
            f'no loss "{name}" for {settings.task}{hint(name, known)}: use {", ".join(known)}'
        )
    return Loss(_KINDS.index(name), levels=np.array(settings.quantiles, float))


def _score_events(
    given: Loss, points: Floats, outcomes: Floats, losses: Floats, slopes: Floats
) -> None:
    loss = borrowed(given)
    for event in range(len(outcomes)):
        if not math.isnan(outcomes[event]):
            for point in range(points.shape[1]):
                losses[event, point] = value(loss, points[event, point], outcomes[event])
            for option in range(slopes.shape[1]):
                slopes[event, option] = gradient(loss, points[event, 0], outcomes[event], option)


SCORING = Compiled(
    "losses", _score_events, (Loss(0), np.zeros((1, 1, 1)), np.zeros(1), *np.zeros((2, 1, 1)))
)


def losses_and_gradients(loss: Loss, points: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """For one point an event, (events, options)."""
    losses, gradients = np.empty((len(points), 1)), np.empty(points.shape)
    SCORING(
        loss, contiguous(points[:, None], float), contiguous(outcomes, float), losses, gradients
    )
    return losses[:, 0], gradients


def loss_values(settings: Settings, predictions: Floats, outcomes: Floats) -> Floats:
    """True losses; NaN where the prediction or the outcome is.

    Numbers: (events,) or (events, experts) gives the same shape, so `Served.prediction[:, :1]`
    gives (events, 1). Classes and quantiles: (events, options) or (events, experts, options) loses
    its last axis.
    """
    points = np.asarray(predictions, dtype=float)
    if settings.task == "regression":
        points = points[..., None]
    if settings.task == "quantiles" and points.shape[-1] != len(settings.quantiles):
        raise ValueError(f"{points.shape[-1]} quantiles for {len(settings.quantiles)} levels")
    shape = points.shape[:-1]
    points = points if points.ndim == 3 else points[:, None]
    losses = np.full(points.shape[:2], np.nan)
    no_gradients = np.empty((len(points), 0))
    SCORING(
        make_loss(settings), contiguous(points), contiguous(outcomes, float), losses, no_gradients
    )
    losses[np.isnan(points[..., 0])] = np.nan
    return losses.reshape(shape)
