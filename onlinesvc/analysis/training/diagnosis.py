"""Looking inside a trained model: margins, coverage, features, and rows that do not fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from experts.boosting import AdaBoost
from experts.protocol import Floats
from onlinesvc.analysis.training.examples import Examples
from onlinesvc.analysis.training.validation import Trained, error, loss, predictions

SAMPLE = 2000  # rows behind the figures on features


def training_errors(model: Any, examples: Examples, stops: list[int]) -> Floats:
    staged = model.staged_scores(examples.X, stops)
    errors = (error(predictions(model, scores, examples), examples.y) for scores in staged)
    return np.array([np.average(wrong, weights=examples.weights) for wrong in errors])


def margins(model: Any, examples: Examples, stops: list[int]) -> list[Floats]:
    """Each training row's lead for its own class over the best other, after each of `stops`.

    For AdaBoost it is a share of the whole vote, and otherwise in log odds.
    """
    found, own = [], np.eye(len(examples.classes), dtype=bool)[examples.y]
    for stop, scores in zip(stops, model.staged_scores(examples.X, stops), strict=True):
        scores = scores * [0, 1] if scores.shape[1] == 1 else scores
        scale = 1 / model.weights_[:stop].sum() if isinstance(model, AdaBoost) else model.scale_
        found.append(scale * (scores[own] - np.where(own, -np.inf, scores).max(axis=1)))
    return found


def coverage(chances: Floats, y: NDArray[Any], weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For each confidence that occurs: it, the share of rows that reach it, and their accuracy."""
    confidence, level = np.unique(-chances.max(axis=1), return_inverse=True)
    answered = np.bincount(level, weights).cumsum()
    wrong = np.bincount(level, weights * error(chances, y)).cumsum()
    return -confidence, answered / answered[-1], 1 - wrong / answered


def importance(trained: Trained, examples: Examples) -> Floats:
    """For each feature, how far the held-out loss rises when its column is shuffled."""
    random, rise, count = np.random.default_rng(0), np.zeros(examples.X.shape[1]), 0
    for model, held_out in trained.folds:
        # A small fold is used several times over, and a large one in part.
        rows = np.resize(random.permutation(held_out), max(SAMPLE // len(trained.folds), 1))
        matrix, y = model.encode(examples.X.iloc[rows]), examples.y[rows]
        others = model.encode(examples.X.iloc[random.integers(len(examples.y), size=len(rows))])
        weights = examples.weights[rows]
        before = loss(model, _predict(model, matrix, examples), y) @ weights
        for feature in model.ensemble_.used:
            shuffled = _predict(model, matrix, examples, feature, others[:, feature])
            rise[feature] += loss(model, shuffled, y) @ weights - before
        count += weights.sum()
    return rise / count


def dependence(model: Any, examples: Examples, feature: int) -> tuple[list[Any], Floats]:
    """Values of a feature, and the mean prediction when every row is given that value."""
    rows = np.random.default_rng(0).permutation(len(examples.y))[: SAMPLE // 4]
    matrix, known = model.encode(examples.X.iloc[rows]), model.columns_.categories[feature]
    if known is None:
        column = examples.X.iloc[:, feature].dropna()
        grid = np.unique(np.quantile(column, np.linspace(0.01, 0.99, 40), method="nearest"))
    else:
        grid = np.arange(min(len(known), 12), dtype=float)
    shares = examples.weights[rows] / examples.weights[rows].sum()
    means = [shares @ _predict(model, matrix, examples, feature, value) for value in grid]
    return grid.tolist() if known is None else known[: len(grid)], np.array(means)


def suspects(trained: Trained, examples: Examples, most: int = 20) -> NDArray[np.intp]:
    """The tested rows whose outcome most surprises a model that never saw them."""
    y = examples.y[trained.tested]
    wrong = np.flatnonzero(error(trained.held_out, y))
    surprise = loss(trained.model, trained.held_out, y)[wrong]
    return trained.tested[wrong[np.argsort(-surprise, kind="stable")[:most]]]


def _predict(
    model: Any, matrix: Floats, examples: Examples, feature: int | None = None, values: Any = None
) -> Floats:
    if feature is not None:
        matrix = matrix.copy(order="K")
        matrix[:, feature] = values
    return predictions(model, model.ensemble_.score(matrix), examples)
