"""Validation: choosing the rounds, and measuring the error on rows that chose nothing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import clone

from experts.boosting.gradient import THREADED_CELLS
from experts.boosting.model import probabilities
from experts.protocol import Floats
from onlinesvc.analysis.training.examples import Examples
from onlinesvc.errors import InvalidInput

STOPS = 80  # rounds at which the error is measured
SOFTENINGS = 0.5 ** (np.arange(13) / 2)  # factors on the log odds; boosting is overconfident
MOST_TRIALS = 200_000  # rows times softenings in one fold; more rows are thinned
# Fewer rounds win if their loss is this near the best, and gives up little of what rounds gain.
TOLERANCE, GIVEN_UP = 0.005, 0.02
FOLDS = 5
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 40_000, 2000  # held out; more would barely move the error

Rows = NDArray[np.intp]


class Fold(NamedTuple):
    model: Any
    rows: Rows  # held out


class Trained(NamedTuple):
    model: Any  # fitted on all rows, with the chosen rounds
    longest: Any  # the same, with all the rounds that were tried
    stops: list[int]
    errors: Floats  # (stops,): of the held-out rows
    folds: list[Fold]
    tested: Rows  # the rows of those folds, in order
    held_out: Floats  # (tested, classes) or (tested, 1): each row's prediction by its fold's model
    exhausted: bool  # more rounds than were tried might do better


def train(
    estimator: Any,
    examples: Examples,
    limits: Sequence[int],
    folds: int | None,
    *,
    choose: bool,
    seed: int,
) -> Trained:
    """Fit on all rows. With `choose`, keep the best number of rounds, and else the last limit.

    Without a number of `folds`, a large table has only as many of its folds tested as it needs.
    """
    everyone = np.arange(len(examples.y))
    if examples.times is None:
        parts = deal(examples, folds or FOLDS, seed)
    else:
        parts = periods(examples, examples.times, folds or FOLDS)
    parts = parts if folds else _enough(parts, examples)
    tested = np.sort(np.concatenate(parts))
    threaded = hasattr(estimator, "loss") and examples.X.size >= THREADED_CELLS
    with Parallel(n_jobs=1 if threaded else -1, prefer="threads") as parallel:
        for limit in limits:
            estimator = clone(estimator).set_params(rounds=limit)
            stops = np.unique(np.rint(np.geomspace(1, limit, STOPS)).astype(int)).tolist()
            trials = parallel(delayed(_try)(estimator, examples, rows, stops) for rows in parts)
            models, losses, errors = zip(*trials, strict=True)
            total = np.sum(losses, axis=0)
            rounds, softening = _best(total, stops, choose)
            curve = np.sum(errors, axis=0) / examples.weights[tested].sum()
            exhausted = choose and rounds > 0.75 * limit and bool(curve[-1])
            if not exhausted:
                break

    # Each fold is scored with the choice of the other folds. Its own would flatter the model.
    settled = []
    held_out = np.empty((len(everyone), len(examples.classes) or 1))
    for model, own, rows in zip(models, losses, parts, strict=True):
        model = _settle(model, *_best(total - own, stops, choose))
        (scores,) = model.staged_scores(examples.X.iloc[rows], [model.rounds])
        held_out[rows] = predictions(model, scores, examples)
        settled.append(Fold(model, rows))
    longest = _fit(estimator, examples, everyone)
    model = _settle(longest, rounds, softening)
    return Trained(model, longest, stops, curve, settled, tested, held_out[tested], exhausted)


def deal(examples: Examples, folds: int, seed: int) -> list[Rows]:
    """Shuffled rows, dealt class by class, so that each fold has its share of even a rare one."""
    order = np.random.default_rng(seed).permutation(len(examples.y))
    if len(examples.classes):
        order = order[np.argsort(examples.y[order], kind="stable")]
    return [order[start::folds] for start in range(min(folds, len(order)))]


def periods(examples: Examples, times: NDArray[Any], folds: int) -> list[Rows]:
    """The later half of the rows in runs, the latest first. Rows of one time stay together."""
    cuts = np.quantile(times[later_half(times)], np.arange(folds) / folds, method="higher")
    period = np.unique(cuts).searchsorted(times, side="right")
    if period.max() < 2 or period.min() > 0:
        raise InvalidInput(f"{examples.source} has too few different times to be split by time")
    if len(np.unique(examples.y[period == 0])) < 2:
        raise InvalidInput(
            f"{examples.source} cannot be split by time: its earlier half has only one outcome"
        )
    return [np.flatnonzero(period == one) for one in range(period.max(), 0, -1)]


def later_half(times: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(times >= np.quantile(times, 0.5, method="higher"))


def _enough(parts: list[Rows], examples: Examples) -> list[Rows]:
    """The first folds, at least two, that hold enough rows of every class."""
    y = examples.y[np.concatenate(parts)]
    share = ENOUGH_ROWS / len(y)
    if len(examples.classes):
        rarest = np.bincount(y, minlength=len(examples.classes)).min()
        share = max(share, ENOUGH_OF_A_CLASS / max(rarest, 1))
    return parts[: max(2, math.ceil(share * len(parts)))]


def predictions(model: Any, scores: Floats, examples: Examples, softening: float = 1) -> Floats:
    """Numbers, or a probability for every class: a fold's model may never have seen one."""
    if not len(examples.classes):
        return scores
    chances = np.zeros((len(scores), len(examples.classes)))
    seen = np.flatnonzero(np.isin(examples.classes, model.classes_))
    chances[:, seen] = probabilities(softening * model.scale_ * scores)
    return chances


def error(predicted: Floats, y: NDArray[Any]) -> Floats:
    """For each row, 1 for a wrong class and 0 for the right one, or the squared error."""
    wrong = (predicted[:, 0] - y) ** 2 if predicted.shape[1] == 1 else predicted.argmax(axis=1) != y
    return np.asarray(wrong, np.float64)


def loss(model: Any, predicted: Floats, y: NDArray[Any]) -> Floats:
    """For each row, what the rounds are chosen to lower. Unlike the error, it sees rare classes."""
    if predicted.shape[1] > 1:
        return np.asarray(-np.log(predicted[np.arange(len(y)), y] + 1e-6))
    squared = error(predicted, y)
    return np.sqrt(squared) if model.loss == "huber" else squared


def _fit(estimator: Any, examples: Examples, rows: Rows) -> Any:
    y = examples.classes[examples.y] if len(examples.classes) else examples.y
    return clone(estimator).fit(examples.X.iloc[rows], y[rows], examples.weights[rows])


def _try(estimator: Any, examples: Examples, rows: Rows, stops: list[int]) -> tuple[Any, ...]:
    """A model without these rows, and their summed losses (stops, softenings) and errors."""
    if examples.times is None:
        others = np.delete(np.arange(len(examples.y)), rows)
    else:
        others = np.flatnonzero(examples.times < examples.times[rows].min())
    model = _fit(estimator, examples, others)
    y, softenings = examples.y[rows], SOFTENINGS if len(examples.classes) else [1.0]
    weights = examples.weights[rows]
    losses, errors, step = [], [], 1 + len(rows) * len(softenings) // MOST_TRIALS
    for scores in model.staged_scores(examples.X.iloc[rows], stops):
        softened = (predictions(model, scores[::step], examples, factor) for factor in softenings)
        losses.append(
            [loss(model, predicted, y[::step]) @ weights[::step] for predicted in softened]
        )
        errors.append(error(predictions(model, scores, examples), y) @ weights)
    return model, np.array(losses), errors


def _best(losses: Floats, stops: list[int], choose: bool) -> tuple[int, float]:
    least = losses.min(axis=1)
    slack = min(TOLERANCE * abs(least.min()), GIVEN_UP * (least[0] - least.min()))
    at = int(np.argmax(least <= least.min() + slack)) if choose else -1
    return stops[at], float(SOFTENINGS[losses[at].argmin()])


def _settle(model: Any, rounds: int, softening: float) -> Any:
    model = model.first(max(min(rounds, model.ensemble_.rounds), 1))  # boosting may end early
    if hasattr(model, "scale_"):
        model.scale_ *= softening
    return model
