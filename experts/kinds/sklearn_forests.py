"""A forest's own sum over its trees, without joblib, which costs 30 µs for each of them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier

from experts.protocol import Floats
from experts.trees import require

FORESTS = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)


def speed_up(part: Any) -> None:
    """If it is a fitted forest with one target, whose trees have been checked."""
    if type(part) in FORESTS and getattr(part, "n_outputs_", 0) == 1:
        widths = {tree.n_features_in_ for tree in part.estimators_}
        require(len(widths) == 1, "the numbers of features disagree")
        method = "predict_proba" if is_classifier(part) else "predict"
        setattr(part, method, partial(_mean, part, widths.pop()))


def _mean(forest: Any, features: int, table: Any) -> Floats:
    rows = forest._validate_X_predict(table)
    require(rows.shape[1] == features, "the numbers of features disagree")
    total = sum(tree.tree_.predict(rows) for tree in forest.estimators_)
    mean: Floats = np.asarray(total) / len(forest.estimators_)
    return mean if is_classifier(forest) else mean[:, 0]
