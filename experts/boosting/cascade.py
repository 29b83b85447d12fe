"""Early exit for a boosted classifier: easy negatives leave after a few rounds.

Viola and Jones (2001), "Rapid object detection using a boosted cascade of simple features".
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from experts.boosting.adopt import adopt
from experts.boosting.model import probabilities
from experts.protocol import Floats, ModelError

MOST_STAGES = 4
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
    k / (n + 1), so the stages share out (1 - recall) (n + 1) ranks.
    """

    def __init__(self, model: Any, recall: float = 0.99, positive: Any = None) -> None:
        self.model, self.recall, self.positive = model, recall, positive

    def fit(self, X: Any, y: Any = None) -> Self:
        if not 0 < self.recall < 1:
            raise ModelError(f"recall must lie between 0 and 1, not {self.recall}")
        model = adopt(self.model, X)
        full = model.decision_function(X)
        positive = self._positive(model.classes_, full)
        sign, detected = (1, full > 0) if positive else (-1, full <= 0)
        ranks = int((1 - self.recall) * (detected.sum() + 1) + ROUNDING)
        if not ranks:
            needed = int(np.ceil(1 / (1 - self.recall) - 1 - ROUNDING))
            raise ModelError(
                f"a recall of {self.recall} needs at least {needed} calibration rows that the "
                f'model calls "{model.classes_[positive]}", and there are {detected.sum()}: '
                "give more rows or ask for a lower recall"
            )

        # The stops must not depend on the detections' scores, or the guarantee would not hold.
        shares = np.geomspace(0.01, 1, min(ranks, MOST_STAGES) + 2)[1:-1]
        total = model.ensemble_.rounds
        stops = sorted({int(np.ceil(share * total - ROUNDING)) for share in shares} - {total})
        chances = probabilities(model.scale_ * full[:, None])[:, positive]
        self.stages_, running = [], np.ones(len(full), bool)
        for stop, scores in zip(stops, model.staged_scores(X, stops), strict=True):
            scores = sign * scores[:, 0]
            floor = np.sort(scores[detected])[ranks // len(stops) - 1]
            floor -= ROUNDING * (1 + abs(floor))
            leaving, running = running & (scores < floor), running & (scores >= floor)
            if leaving.any():
                chance = np.clip(chances[leaving].mean(), 1e-12, 0.499)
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
            stay = sign * scores >= stage.floor
            yield rows[~stay], stage.rounds, sign * stage.score
            rows, scores, matrix, done = rows[stay], scores[stay], matrix[stay], stage.rounds
        yield rows, ensemble.rounds, scores + ensemble.score(matrix, done)[:, 0]

    def _positive(self, classes: NDArray[Any], scores: Floats) -> int:
        if self.positive is None:
            return int(np.mean(scores > 0) <= 0.5)
        names = classes.tolist()
        if self.positive not in names:
            raise ModelError(
                f"positive must be {names[0]!r} or {names[1]!r}, not {self.positive!r}"
            )
        return names.index(self.positive)
