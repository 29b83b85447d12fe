"""What the estimators share: reading tables, and turning a sum of rounds into a prediction."""

import copy
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_scalar,
    column_or_1d,
    validate_data,
)

from experts.boosting.columns import Columns, named
from experts.boosting.forest import Forest
from experts.boosting.rules import Rules
from experts.columns import positions
from experts.protocol import FeatureError, Floats, ModelError

HEAVIEST = 1e6  # mean weight; LightGBM keeps weights as float32


class TableModel(BaseEstimator):  # type: ignore[misc]
    """An estimator of frames or mappings, matched by name, or of numeric arrays, by position."""

    columns_: Columns
    classes_: NDArray[Any]

    def encode(self, X: Any) -> Floats:
        """The matrix that the fitted model reads."""
        check_is_fitted(self)
        if (table := named(X)) is not None:
            return self.columns_.encode(table)
        if any(known is not None for known in self.columns_.categories):
            raise FeatureError("the model has categories: give it a frame or a mapping of columns")
        matrix: Floats = validate_data(
            self, X, reset=False, dtype=np.float64, ensure_all_finite=False
        )
        return matrix

    def _learn_table(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, Any, Floats]:
        """The matrix, outcomes and weights of the rows whose weight is above 0."""
        matrix, y = self._learn_columns(X), column_or_1d(y, warn=True)
        check_consistent_length(matrix, y)
        weights = row_weights(sample_weight, len(matrix))
        if weights.all():
            return matrix, y, weights
        return matrix[weights > 0], y[weights > 0], weights[weights > 0]

    def _learn_columns(self, X: Any) -> Floats:
        if (table := named(X)) is None:
            array = validate_data(self, X, dtype=np.float64, ensure_all_finite=False)
            table = dict(zip(positions(array.shape[1]), array.T, strict=True))
        if not table:
            raise FeatureError("there are no features to learn from")
        self._set_columns(Columns.learn(table))
        matrix = self.columns_.encode(table)
        if (infinite := np.isinf(matrix).any(axis=0)).any():
            name = self.columns_.names[infinite.argmax()]
            raise FeatureError(f'the feature "{name}" has an infinite value: make it a gap')
        return matrix

    def _set_columns(self, columns: Columns) -> None:
        self.columns_, self.n_features_in_ = columns, len(columns.names)

    def _learn_classes(self, y: NDArray[Any]) -> NDArray[np.intp]:
        if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
            raise ModelError("an outcome is NaN, infinite or absent: leave those rows out")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ModelError("the outcomes have only one class, so there is nothing to learn")
        return labels

    def _check_counts(self, **least: int) -> None:
        for name, low in least.items():
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=low)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Boosted(TableModel):
    """A model whose score is a sum of rounds."""

    ensemble_: Rules | Forest

    def first(self, rounds: int) -> Self:
        """The model as it was after so many rounds."""
        check_scalar(rounds, "rounds", Integral, min_val=1)
        early = copy.copy(self)
        early.rounds, early.ensemble_ = rounds, self.ensemble_.first(rounds)
        return early

    def staged_scores(self, X: Any, rounds: Iterable[int]) -> Iterator[Floats]:
        """The scores (rows, outputs) after each of a rising list of rounds."""
        matrix, done, scores = self.encode(X), 0, np.zeros(())
        for stop in rounds:
            scores, done = scores + self.ensemble_.score(matrix, done, stop), stop
            yield scores


class BoostedClassifier(ClassifierMixin, Boosted):  # type: ignore[misc]
    """Two classes have one score, positive for the second. More have a score each."""

    scale_: float  # log odds for a unit of score

    def decision_function(self, X: Any) -> Floats:
        matrix = self.encode(X)
        scores = self.ensemble_.score(matrix)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Floats:
        matrix = self.encode(X)
        return probabilities(self.scale_ * self.ensemble_.score(matrix))

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))


def row_weights(sample_weight: Any, rows: int) -> Floats:
    """A weight counts as that many rows. Those that average under 1 are scaled up to it.

    The estimators smooth by about one row, which would swamp weights that sum to 1.
    """
    if sample_weight is None:
        return np.ones(rows)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ModelError(f"sample_weight has the shape {weights.shape}, for {rows} rows")
    if weights.min() < 0 or not weights.any():
        raise ModelError("a weight in sample_weight is negative, or every weight is zero")
    mean = weights[weights > 0].mean()
    return weights * float(np.clip(mean, 1, HEAVIEST) / mean)


def probabilities(log_odds: Floats) -> Floats:
    """The probabilities (rows, classes) for log odds (rows, outputs)."""
    chances: Floats = (
        np.hstack([expit(-log_odds), expit(log_odds)])
        if log_odds.shape[1] == 1
        else softmax(log_odds, axis=1)
    )
    return chances
