"""Losses and their gradients.

Points are predictions or advice, with axes (events, points, options); a number is one option.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from onlinesvc.core.learner import Floats, Settings
from onlinesvc.errors import InvalidInput, hint

FLOOR = 1e-12  # the least probability that log loss charges for
ROUNDING = 1e-13  # numbers this close, relative to their size, are taken as equal
NAMES = {
    "regression": ("square", "absolute", "percentage", "pinball:0.9"),
    "classification": ("log", "brier", "zero-one"),
}


class Loss(ABC):
    name: str
    convex = True

    @abstractmethod
    def values(self, points: Floats, outcomes: Floats) -> Floats:
        """The loss of each point: (events, points)."""

    def gains(self, served: Floats, advice: Floats, outcomes: Floats) -> Floats:
        """The regrets of the loss's tangent at each served point: (events, served, experts).

        For a convex loss they are at least the true regrets. This is the gradient trick.
        """
        raise NotImplementedError(f"{self.name} loss has no gradient")


class ScalarLoss(Loss):
    """A loss that depends on one number about a point, its score, which is linear in the point."""

    @abstractmethod
    def scores(self, points: Floats, outcomes: Floats) -> Floats:
        """(events, points)."""

    @abstractmethod
    def cost(self, scores: Floats) -> Floats:
        """The loss at each score."""

    @abstractmethod
    def slope(self, score: Any) -> Any:
        """The loss's derivative in the score, for an array or for one float."""

    def values(self, points: Floats, outcomes: Floats) -> Floats:
        return self.cost(self.scores(points, outcomes))

    def noise(self, outcomes: Floats) -> Floats:
        """How far rounding may have moved a score near zero: (events,)."""
        return np.zeros_like(outcomes)

    def gains(self, served: Floats, advice: Floats, outcomes: Floats) -> Floats:
        # Rules that are free of scale would blow rounding errors up into weights.
        noise = self.noise(outcomes)[:, None, None]
        ours = self.scores(served, outcomes)[:, :, None]
        size = np.abs(ours)
        lead = ours - self.scores(advice, outcomes)[:, None]
        lead *= np.abs(lead) > noise + ROUNDING * size
        lead *= self.slope(ours * (size > noise))
        return lead


class NumberLoss(ScalarLoss):
    """The score is the error."""

    degree = 1  # the loss grows as this power of the score
    quantile: float | None = 0.5  # what the best prediction is; None for the mean

    def scores(self, points: Floats, outcomes: Floats) -> Floats:
        return points[..., 0] - outcomes[:, None]

    def noise(self, outcomes: Floats) -> Floats:
        return ROUNDING * np.abs(outcomes) + 1e-100

    def cost(self, scores: Floats) -> Floats:
        return scores * self.slope(scores)  # type: ignore[no-any-return]

    def slope(self, score: Any) -> Any:
        return (score > 0) * 1.0 - (score < 0)


class Square(NumberLoss):
    name, degree, quantile = "square", 2, None

    def cost(self, scores: Floats) -> Floats:
        return np.square(scores)

    def slope(self, score: Any) -> Any:
        return score + score


class Absolute(NumberLoss):
    name = "absolute"


class Percentage(NumberLoss):
    name = "percentage"

    def scores(self, points: Floats, outcomes: Floats) -> Floats:
        return super().scores(points, outcomes) / outcomes[:, None]

    def noise(self, outcomes: Floats) -> Floats:
        return np.full_like(outcomes, ROUNDING)


class Pinball(NumberLoss):
    quantile: float

    def __init__(self, quantile: float) -> None:
        self.name, self.quantile = f"pinball:{quantile}", quantile

    def slope(self, score: Any) -> Any:
        return (score > 0) - self.quantile


class Log(ScalarLoss):
    """The score is the probability given to the outcome."""

    name = "log"

    def scores(self, points: Floats, outcomes: Floats) -> Floats:
        chances: Floats = np.einsum("epk,ek->ep", points, one_hot(outcomes, points.shape[-1]))
        return np.maximum(chances, FLOOR / 2, out=chances)  # `clean` leaves a little under FLOOR

    def cost(self, scores: Floats) -> Floats:
        logs = np.log(scores)
        return np.negative(logs, out=logs)

    def slope(self, score: Any) -> Any:
        return -1 / score


class Brier(Loss):
    """Squared error summed over the classes, so from 0 to 2."""

    name = "brier"

    def values(self, points: Floats, outcomes: Floats) -> Floats:
        errors = points - one_hot(outcomes, points.shape[-1])[:, None]
        return np.einsum("epk,epk->ep", errors, errors)  # type: ignore[no-any-return]

    def gains(self, served: Floats, advice: Floats, outcomes: Floats) -> Floats:
        gradient = 2 * (served - one_hot(outcomes, served.shape[-1])[:, None])
        ours = np.einsum("esk,esk->es", gradient, served)[:, :, None]
        lead: Floats = ours - np.einsum("esk,enk->esn", gradient, advice)
        return lead * (np.abs(lead) > ROUNDING)


class ZeroOne(Loss):
    """Whether the likeliest class, the first among equals, is wrong."""

    name, convex = "zero-one", False

    def values(self, points: Floats, outcomes: Floats) -> Floats:
        return (points.argmax(axis=-1) != outcomes[:, None]).astype(float)  # type: ignore[no-any-return]


_PLAIN: dict[str, Callable[[], Loss]] = {
    kind.name: kind for kind in (Square, Absolute, Percentage, Log, Brier, ZeroOne)
}


def make_loss(settings: Settings) -> Loss:
    """The loss that the settings name, or the task's default."""
    known = NAMES[settings.task]
    name = settings.loss or known[0]
    kind, _, level = name.partition(":")
    if kind == "pinball" and settings.task == "regression":
        try:
            if 0 < float(level) < 1:
                return Pinball(float(level))
        except ValueError:
            pass
        raise InvalidInput(f'loss "{name}" needs a quantile between 0 and 1, as in "pinball:0.9"')
    if name not in known:
        raise InvalidInput(
            f'no loss "{name}" for {settings.task}{hint(name, known)}: use {", ".join(known)}'
        )
    return _PLAIN[name]()


def loss_values(settings: Settings, predictions: Floats, outcomes: Floats) -> Floats:
    """True losses; NaN where the prediction or the outcome is.

    Numbers: (events,) or (events, experts) gives the same shape, so `Served.prediction` gives
    (events, 1). Classes: (events, classes) or (events, experts, classes) loses its last axis.
    """
    points = np.asarray(predictions, dtype=float)
    if settings.task == "regression":
        points = points[..., None]
    shape = points.shape[:-1]
    points = points if points.ndim == 3 else points[:, None]
    outcomes = np.asarray(outcomes, dtype=float)
    known = ~np.isnan(outcomes)
    values = np.full(points.shape[:2], np.nan)
    values[known] = make_loss(settings).values(points[known], outcomes[known])
    values[np.isnan(points[..., 0])] = np.nan
    return values.reshape(shape)


def one_hot(classes: Any, options: int) -> Floats:
    """A last axis of options. It is the slowest in memory, as in advice that is `arranged`."""
    hot: Floats = np.equal.outer(np.arange(options, dtype=float), classes.T).astype(float)
    return hot.T
