"""Co-training: two views of the features label the unlabelled rows together.

Blum and Mitchell (1998), "Combining labeled and unlabeled data with co-training". Here a row is
labelled by the product of the views' probabilities, so that either can veto the other, and the
labels are chosen afresh in each round, so that an early mistake is not kept.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from experts.boosting.columns import Columns, named, plain
from experts.boosting.model import row_weights
from experts.columns import numbers, positions, select
from experts.protocol import FeatureError, Floats, ModelError


class CoTraining(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One `learner` for each of two `views`, which list columns by name or position.

    An unlabelled row has the outcome None or NaN or, if there is no such gap, -1. Round r adds
    the surest `growth * r` rows a class, shared out as the labelled rows are; with no rounds, the
    labels alone are used. The default learner is a logistic regression that takes categories and
    gaps.
    """

    def __init__(
        self, views: Sequence[Sequence[Any]], learner: Any = None, rounds: int = 15, growth: int = 5
    ) -> None:
        self.views, self.learner, self.rounds, self.growth = views, learner, rounds, growth

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._learn_views(_table(X))
        frame = self._frame(X)
        check_consistent_length(frame, y)
        y = pd.Series(np.asarray(y, object))
        weights = row_weights(sample_weight, len(y))
        marked = (y.notna() if y.hasnans else y != -1).to_numpy()
        known = marked & (weights > 0)
        self.classes_, given = np.unique(y[known].tolist(), return_inverse=True)
        if len(self.classes_) < 2:
            raise ModelError(
                f"co-training needs labelled rows of 2 classes or more, not {len(self.classes_)}. "
                "If -1 is a class, mark the unlabelled rows with None"
            )
        labelled, unlabelled = np.flatnonzero(known), np.flatnonzero(~marked & (weights > 0))
        shares = np.bincount(given, weights[known]) / weights[known].sum()
        quota = self.growth * len(self.classes_) * shares

        def learn(rows: NDArray[np.intp], labels: NDArray[np.intp]) -> None:
            chosen = None if sample_weight is None else weights[rows]
            self.learners_ = [
                self._fit(frame.iloc[rows][view], labels, chosen) for view in self.views_
            ]

        learn(labelled, given)
        for round in range(1, self.rounds + 1 if len(unlabelled) else 0):
            rows, guessed = _surest(self._log_proba(frame.iloc[unlabelled]), round * quota)
            learn(np.append(labelled, unlabelled[rows]), np.append(given, guessed))
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.exp(self._log_proba(self._frame(X)))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_.take(best)
        return labels

    def _learn_views(self, table: Mapping[str, Any]) -> None:
        if len(self.views) != 2 or not all(len(view) for view in self.views):
            raise ModelError("views must be two lists of columns, neither of them empty")
        lookup: dict[Any, str] = dict(enumerate(table)) | {name: name for name in table}
        if absent := [column for view in self.views for column in view if column not in lookup]:
            raise FeatureError(f'a view has the column "{absent[0]}", and the table does not')
        self.views_ = first, second = [[lookup[column] for column in view] for view in self.views]
        if shared := set(first) & set(second):
            raise ModelError(f'"{min(shared)}" is in both views, so they cannot check each other')
        self.feature_names_in_ = np.array(first + second, object)
        columns = Columns.learn({name: table[name] for name in first + second})
        self.categorical_ = [known is not None for known in columns.categories]

    def _frame(self, X: Any) -> pd.DataFrame:
        """Columns of the types that they had in training, with NaN for every gap."""
        names, table, frame = list(self.feature_names_in_), _table(X), {}
        columns = select({name: plain(table[name]) for name in names if name in table}, names)
        for name, column, category in zip(names, columns, self.categorical_, strict=True):
            if category:
                frame[name] = pd.Series(column, dtype=object).where(pd.notna(column), np.nan)
            else:
                frame[name] = numbers(name, column)
        return pd.DataFrame(frame)

    def _fit(self, view: pd.DataFrame, labels: NDArray[np.intp], weights: Floats | None) -> Any:
        learner = _logistic(view) if self.learner is None else clone(self.learner)
        step = f"{learner.steps[-1][0]}__" if hasattr(learner, "steps") else ""
        options = {} if weights is None else {f"{step}sample_weight": weights}
        return learner.fit(view, labels, **options)

    def _log_proba(self, frame: pd.DataFrame) -> Floats:
        pairs = zip(self.learners_, self.views_, strict=True)
        logs = [np.log(learner.predict_proba(frame[view]) + 1e-12) for learner, view in pairs]
        joint: Floats = log_softmax(sum(logs), axis=1)
        return joint


def _surest(logs: Floats, quota: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Up to `quota` rows of each class, and their classes."""
    best, (second, first) = logs.argmax(axis=1), np.sort(logs, axis=1)[:, -2:].T
    order = np.argsort(second - first, kind="stable")
    rows = np.concatenate([order[best[order] == k][: int(np.ceil(n))] for k, n in enumerate(quota)])
    return rows, best[rows]


def _table(X: Any) -> Mapping[str, Any]:
    if (table := named(X)) is not None:
        return table
    array = np.asarray(X)
    return dict(zip(positions(array.shape[1]), array.T, strict=True))


def _logistic(view: pd.DataFrame) -> Any:
    numeric = list(view.select_dtypes("number"))
    scale = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    indicators = OneHotEncoder(handle_unknown="ignore")
    text = [name for name in view if name not in numeric]
    prepare = ColumnTransformer([("numbers", scale, numeric), ("text", indicators, text)])
    return make_pipeline(prepare, LogisticRegression(max_iter=1000))
