"""A pool's rule as a scikit-learn regressor or classifier. The columns of `X` are advice."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from onlinesvc.core.types import Floats, Ints
from onlinesvc.embedded.aggregator import start
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import canonical, texts

_ADVICE = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Blend(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        rule: str = "auto",
        params: Mapping[str, float] | None = None,
        loss: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.rule, self.params, self.loss, self.batch_size = rule, params, loss, batch_size

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _forget(self) -> None:
        self.__dict__.pop("weights_", None)

    def _validated(self, X: Any, y: Any = "no_validation", **checks: Any) -> Any:
        """A frame's columns may come in any order."""
        fitted, names = self.__sklearn_is_fitted__(), list(getattr(self, "feature_names_in_", ()))
        if fitted and names and set(getattr(X, "columns", ())) == set(names):
            X = X[names]
        return validate_data(self, X, y, reset=not fitted, **_ADVICE, **checks)

    def _columns(self) -> list[str]:
        unnamed = (f"x{at}" for at in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", unnamed))

    def _start(self, experts: list[str], classes: int = 0) -> None:
        self.experts_ = np.array(experts, object)
        self._learned = start(experts, classes, self.rule, self.params, self.loss)

    def _advice(self, X: Floats) -> Floats:
        return X

    def _learn(self, X: Floats, outcomes: Floats | Ints) -> Self:
        # Rows learned one by one would teach `auto` to lean on the last error, which is stale for
        # all but the first row of a `predict`. One large batch would teach it little.
        size = math.isqrt(len(X)) if self.batch_size is None else self.batch_size
        if not isinstance(size, Integral) or size < 1:
            raise InvalidInput(f"batch_size: give a number of rows, not {size!r}")
        rounds = np.arange(len(X)) // size
        self._learned = self._learned.learn(self._advice(X), outcomes.astype(float), rounds)
        self.weights_ = self._learned.weights()
        return self

    def _predictions(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._learned.predict(self._advice(self._validated(X)))


class SklearnRegressor(RegressorMixin, _Blend):  # type: ignore[misc]
    """Blends the columns of `X`, in which NaN is asleep. Rows are in the order of time.

    Fitting predicts `batch_size` rows and then learns them; by default, the root of their number.

    >>> blend = SklearnRegressor(rule="ml-poly").fit([[61, 63]], [61])
    >>> blend.weights_, blend.predict([[58, 60]])
    (array([1., 0.]), array([58.]))
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._forget()
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any) -> Self:
        X, y = self._validated(X, y, y_numeric=True)
        if not self.__sklearn_is_fitted__():
            self._start(self._columns())
        return self._learn(X, y)

    def predict(self, X: Any) -> Floats:
        return self._predictions(X)[:, 0]


class SklearnClassifier(ClassifierMixin, _Blend):  # type: ignore[misc]
    """Blends the probabilities in `X`, as `SklearnRegressor` does numbers.

    Columns are named `expert:class`, or else are as `StackingClassifier` gives them: for each
    expert, one for each of `classes_`, or with two classes only the second.

    >>> blend = SklearnClassifier().fit([[0.9, 0.4], [0.2, 0.5]], ["spam", "ham"])
    >>> blend.predict([[0.8, 0.4]]).tolist()
    ['spam']
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._forget()
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """The first call needs `classes`, unless `y` has them all."""
        X, y = self._validated(X, y)
        check_classification_targets(y)
        if not self.__sklearn_is_fitted__():
            self.classes_ = np.unique(y if classes is None else classes)
            if len(self.classes_) < 2:
                raise InvalidInput("y has one class: give all of them to partial_fit as `classes`")
            self._start(self._find_experts(X), len(self.classes_))
        for label in np.setdiff1d(y, self.classes_)[:1].tolist():
            raise InvalidInput(f"y: {label!r} is not among the classes {self.classes_.tolist()}")
        return self._learn(X, np.searchsorted(self.classes_, y))

    def predict_proba(self, X: Any) -> Floats:
        return self._predictions(X)

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _find_experts(self, X: Floats) -> list[str]:
        """Their names. `_places` gets their columns: (experts, classes), or (experts,)."""
        columns, classes = self._columns(), canonical(texts(self.classes_))
        experts, _, labels = zip(*(name.rpartition(":") for name in columns), strict=True)
        if all(experts) and set(named := canonical(list(labels))) & set(classes):
            places = {pair: at for at, pair in enumerate(zip(experts, named, strict=True))}
            distinct = list(dict.fromkeys(experts))
            if places.keys() != {(expert, label) for expert in distinct for label in classes}:
                raise InvalidInput(f"X: give each expert one column for each class of {classes}")
            self._places = np.array([[places[e, label] for label in classes] for e in distinct])
            return distinct
        self._places = np.arange(len(columns))
        if len(classes) == 2:
            if len(X) >= 10 and len(columns) % 2 == 0 and np.allclose(X[:, ::2] + X[:, 1::2], 1):
                raise InvalidInput(
                    "X: its columns add up to 1 in pairs. With two classes, give only the "
                    "probability of the second, or name the columns `expert:class`"
                )
            return columns
        if len(columns) % len(classes):
            raise InvalidInput(
                f"X: {len(columns)} columns, where each expert needs one for each of the "
                f"{len(classes)} classes"
            )
        self._places = self._places.reshape(-1, len(classes))
        return columns[:: len(classes)]

    def _advice(self, X: Floats) -> Floats:
        given = X[:, self._places]
        return given if given.ndim == 3 else np.stack([1 - given, given], axis=2)
