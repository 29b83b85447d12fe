"""Gradient-boosted trees, fitted by LightGBM.

Friedman (2001), "Greedy function approximation: a gradient boosting machine".
"""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array

from experts.boosting.forest import Forest
from experts.boosting.model import Boosted, BoostedClassifier
from experts.protocol import Floats, ModelError

THREADED_CELLS = 2_000_000  # a smaller table is fitted faster by one thread
HUBER = 1.345  # in standard deviations; costs 5% of efficiency when the noise is normal


class GradientClassifier(BoostedClassifier):
    """Trees of `leaves` leaves under the "deviance" or, for two classes, "exponential" loss."""

    def __init__(
        self, rounds: int = 100, leaves: int = 16, shrinkage: float = 0.1, loss: str = "deviance"
    ) -> None:
        self.rounds, self.leaves, self.shrinkage, self.loss = rounds, leaves, shrinkage, loss

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        matrix, y, weights = self._learn_table(X, y, sample_weight)
        labels = self._learn_classes(y)
        counts, root = np.bincount(labels, weights), np.zeros(1)
        objective: dict[str, Any] = {"objective": "binary"}
        if self.loss not in ("deviance", "exponential"):
            raise ModelError(f'the loss for classes is deviance or exponential, not "{self.loss}"')
        if len(counts) > 2:
            if self.loss == "exponential":
                raise ModelError(f"the exponential loss is for 2 classes, not {len(counts)}")
            objective = {"objective": "multiclass", "num_class": len(counts)}
            root = np.zeros(len(counts))
        elif self.loss == "exponential":
            root, signs = np.diff(np.log(counts)) / 2, 2.0 * labels - 1

            def derivatives(scores: Floats, _: Any) -> tuple[Floats, Floats]:
                losses = weights * np.exp(-signs * (scores + root))
                return -signs * losses, losses

            objective = {"objective": derivatives}
        self.ensemble_ = Forest(
            _boost(self, matrix, labels, weights, objective), matrix.shape[1], root
        )
        self.scale_ = 2.0 if self.loss == "exponential" else 1.0
        return self


class GradientRegressor(RegressorMixin, Boosted):  # type: ignore[misc]
    """Trees of `leaves` leaves under the "squared" or "huber" loss, for outcomes of any scale."""

    def __init__(
        self, rounds: int = 100, leaves: int = 16, shrinkage: float = 0.1, loss: str = "squared"
    ) -> None:
        self.rounds, self.leaves, self.shrinkage, self.loss = rounds, leaves, shrinkage, loss

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.loss not in ("squared", "huber"):
            raise ModelError(f'the loss for numbers is squared or huber, not "{self.loss}"')
        matrix, y, weights = self._learn_table(X, y, sample_weight)
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        # LightGBM keeps outcomes as float32, and takes Huber's threshold in their own units.
        centre = np.array([_median(y, weights)])
        distances = np.abs(y - centre)
        spread = 1.4826 * _median(distances, weights * (distances > 0)) if distances.any() else 1.0
        if not 1e-100 < spread < 1e100 or distances.max() > 1e30 * spread:
            far = y[distances.argmax()]
            raise ModelError(f"the outcome {far:g} is out of range: correct it, or change the unit")
        objective: dict[str, Any] = {"objective": "regression"}
        if self.loss == "huber":  # starts from the median, since outliers drag the mean
            objective = {"objective": "huber", "alpha": HUBER, "boost_from_average": False}
        text = _boost(self, matrix, (y - centre) / spread, weights, objective)
        self.ensemble_ = Forest(text, matrix.shape[1], centre, spread)
        return self

    def predict(self, X: Any) -> Floats:
        matrix = self.encode(X)
        return self.ensemble_.score(matrix)[:, 0]


def _median(values: Floats, weights: Floats) -> float:
    """Halfway between the lowest and the highest value with half of the weight on either side."""
    low, high = (
        np.quantile(v, 0.5, weights=weights, method="inverted_cdf") for v in (values, -values)
    )
    return float(low / 2 - high / 2)


def _boost(
    model: Boosted, matrix: Floats, targets: Any, weights: Floats, objective: dict[str, Any]
) -> str:
    import lightgbm  # the other estimators work without it

    model._check_counts(rounds=1, leaves=2)
    if not 0 < model.shrinkage <= 1:
        raise ModelError(f"shrinkage must be above 0 and at most 1, not {model.shrinkage}")
    least = int(np.clip(len(matrix) // 20, 1, 20))  # LightGBM's 20 leaves a small table unsplit
    params = {
        "num_leaves": model.leaves,
        "learning_rate": model.shrinkage,
        "min_data_in_leaf": least,
        "min_data_per_group": int(np.clip(len(matrix) // 20, 1, 100)),
        "min_data_in_bin": min(least, 3),
        "lambda_l2": 1.0,  # keeps the leaves of a rare class from running away
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": int(matrix.size < THREADED_CELLS),
        "verbosity": -1,
        **objective,
    }
    categorical = [i for i, known in enumerate(model.columns_.categories) if known is not None]
    data = lightgbm.Dataset(matrix, targets, weight=weights, categorical_feature=categorical)
    return lightgbm.train(params, data, model.rounds, keep_training_booster=True).model_to_string()
