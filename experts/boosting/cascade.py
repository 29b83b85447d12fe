"""Early exit for a boosted classifier: easy negatives leave after a few rounds.

Viola and Jones (2001), "Rapid object detection using a boosted cascade of simple features".
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from experts.boosting.adopt import adopt
from experts.boosting.model import probabilities, row_weights
from experts.protocol import Floats, ModelError

STOPS = (12, 6, 4, 3, 2, 1)  # how many to try, spread evenly in the logarithm of the rounds
EARLIEST = 0.015  # share of the rounds before which there is no stop
WORTHWHILE = 0.15  # share of its rows that a stage must dismiss to repay its own cost
ROUNDING = 1e-9  # sums differ in their last digits from one batch to another


class Stage(NamedTuple):
    """After `rounds`, a row whose score for the positive class is under `floor` leaves."""

    rounds: int
    floor: float
    score: float  # what such a row is given in place of its full score


class Cascade(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted binary `model` that keeps, on average, a share `recall` of its detections.

    `fit` calibrates on rows that the model was not trained on, and needs no labels. A detection
    is a row that the full model puts in the class `positive`: by default the one that it predicts
    less often. A new detection falls below the k-th lowest of n earlier ones with probability
    k / (n + 1), so the stages have a budget of (1 - recall) (n + 1) rows between them. With
    weights, recall is a share of the detections' weight, and n is their effective number.
    """

    def __init__(self, model: Any, recall: float = 0.99, positive: Any = None) -> None:
        self.model, self.recall, self.positive = model, recall, positive

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if not 0 < self.recall < 1:
            raise ModelError(f"recall must lie between 0 and 1, not {self.recall}")
        model = adopt(self.model, X)
        full = model.decision_function(X)
        weights = row_weights(sample_weight, len(full))
        positive = self._positive(model.classes_, np.average(full > 0, weights=weights))
        sign, detected = (1, full > 0) if positive else (-1, full <= 0)
        detected &= weights > 0
        counts = weights[detected]  # scaled to sum to the effective number of rows (Kish)
        counts = counts * counts.sum() / max(counts @ counts, ROUNDING)
        budget = int((1 - self.recall) * (counts.sum() + 1) + ROUNDING)
        if not budget:
            needed = int(np.ceil(1 / (1 - self.recall) - 1 - ROUNDING))
            raise ModelError(
                f"a recall of {self.recall} needs at least {needed} calibration rows that the "
                f'model calls "{model.classes_[positive]}", and there are {counts.sum():.0f}: '
                "give more rows or ask for a lower recall"
            )

        chances = probabilities(model.scale_ * full[:, None])[:, positive]
        stops, floors = _floors(model, model.encode(X)[detected], counts, sign, budget)
        self.stages_, running = [], weights > 0
        for stop, floor, scores in zip(stops, floors, model.staged_scores(X, stops), strict=True):
            leaving = running & (sign * scores[:, 0] < floor)
            if weights[leaving].sum() > WORTHWHILE * weights[running].sum():
                running &= ~leaving
                chance = np.clip(
                    np.average(chances[leaving], weights=weights[leaving]), 1e-12, 0.499
                )
                score = np.log(chance / (1 - chance)) / model.scale_
                self.stages_.append(Stage(stop, float(floor), float(score)))
        self.model_, self.positive_ = model, positive
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return self.model_.classes_

    def decision_function(self, X: Any) -> Floats:
        """The full model's score, or for a row that left early, that typical of its stage."""
        check_is_fitted(self)
        matrix = self.model_.encode(X)
        scores = np.empty(len(matrix))
        for rows, _, score in self._run(matrix):
            scores[rows] = score
        return scores

    def predict_proba(self, X: Any) -> Floats:
        return probabilities(self.decision_function(X)[:, None] * self.model_.scale_)

    def predict(self, X: Any) -> NDArray[Any]:
        second = self.decision_function(X) > 0
        return self.classes_.take(second)

    def work(self, X: Any) -> float:
        """The share of the model's rounds that these rows need, on average."""
        matrix = self.model_.encode(X)
        spent = sum(len(rows) * rounds for rows, rounds, _ in self._run(matrix))
        return spent / (len(matrix) * self.model_.ensemble_.rounds)

    def _run(self, matrix: Floats) -> Iterator[tuple[NDArray[np.intp], int, float | Floats]]:
        """The rows that leave at each stage and at the end, their rounds and their scores."""
        ensemble, sign = self.model_.ensemble_, 1 if self.positive_ else -1
        rows, scores, done = np.arange(len(matrix)), np.zeros(len(matrix)), 0
        for stage in self.stages_:
            scores += ensemble.score(matrix, done, stage.rounds)[:, 0]
            leaving = sign * scores < stage.floor
            yield rows[leaving], stage.rounds, sign * stage.score
            stay, done = np.flatnonzero(~leaving), stage.rounds
            rows, scores, matrix = rows[stay], scores[stay], matrix.take(stay, axis=0)
        yield rows, ensemble.rounds, scores + ensemble.score(matrix, done)[:, 0]

    def _positive(self, classes: NDArray[Any], second: float) -> int:
        if self.positive is None:
            return int(second <= 0.5)
        names: list[Any] = classes.tolist()
        if self.positive not in names:
            raise ModelError(
                f"positive must be {names[0]!r} or {names[1]!r}, not {self.positive!r}"
            )
        return names.index(self.positive)


def _floors(
    model: Any, detections: Floats, counts: Floats, sign: int, budget: int
) -> tuple[list[int], Floats]:
    """As many stops as the budget allows, and the highest floors that it allows at them.

    Each floor is the score of the k-th lowest detection. The detections that are among the k
    lowest at any stop are those that would be lost if they were new: their count is the cost. It
    is at most k a stop, and mostly far less, since the same hard rows are lowest throughout.
    """
    total = model.ensemble_.rounds
    for count in STOPS if total > 1 else ():
        shares = np.geomspace(EARLIEST, 1, count + 2)[1:-1]
        stops = np.unique(np.clip(np.rint(shares * total), 1, total - 1)).astype(int).tolist()
        parts = [model.ensemble_.score(detections, a, b)[:, 0] for a, b in pairwise([0, *stops])]
        scores = sign * np.cumsum(parts, axis=0)  # (stops, detections)
        order = np.argsort(scores, axis=1)
        rising, below = np.take_along_axis(scores, order, axis=1), counts[order].cumsum(axis=1)
        ranks = [
            sums[values.searchsorted(row, "right") - 1]
            for row, values, sums in zip(scores, rising, below, strict=True)
        ]
        lowest = np.min(ranks, axis=0)
        hardest = np.argsort(lowest)
        last = hardest[counts[hardest].cumsum()[:-1].searchsorted(budget - ROUNDING)]
        # One row of the budget is kept back, to pay for choosing by the count.
        rank = max(lowest[last] - 1, budget // len(stops))
        if rank >= 1:
            # Under the floor lies at most the weight rank - 1.
            floors = rising[range(len(stops)), (below[:, :-1] <= rank - 1 + ROUNDING).sum(axis=1)]
            return stops, floors - ROUNDING * (1 + abs(floors))
    return [], np.empty(0)
