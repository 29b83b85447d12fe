"""Binary classifiers that were boosted elsewhere, as sums of rounds."""

import re
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from experts.boosting.adaboost import AdaBoost, vote
from experts.boosting.columns import Columns, named
from experts.boosting.forest import Forest
from experts.boosting.gradient import GradientClassifier
from experts.boosting.model import BoostedClassifier
from experts.boosting.trees import as_float32
from experts.columns import positions
from experts.protocol import ModelError


def adopt(model: Any, X: Any) -> BoostedClassifier:
    """A model with the same answers. `X` is a table like the one that it was fitted on."""
    if len(getattr(model, "classes_", (0, 1))) != 2:
        raise ModelError(f"the model must have 2 classes, not {len(model.classes_)}")
    if isinstance(model, BoostedClassifier):
        return model
    if isinstance(model, AdaBoostClassifier) and isinstance(model[0], DecisionTreeClassifier):
        return _adaboost(model)
    if hasattr(booster := getattr(model, "booster_", model), "model_to_string"):
        return _lightgbm(booster, getattr(model, "classes_", np.arange(2)), X)
    raise ModelError(
        f"{type(model).__name__} is not a fitted alternating tree, AdaBoost of trees "
        "or LightGBM classifier"
    )


def _adaboost(boost: Any) -> AdaBoost:
    model, weights = AdaBoost(len(boost)), boost.estimator_weights_[: len(boost)]
    names = getattr(boost, "feature_names_in_", positions(boost.n_features_in_))
    model._set_columns(Columns(tuple(names), {}))
    model.classes_, model.ensemble_ = boost.classes_, vote(boost, weights, as_float32)
    model.scale_ = float(2 / weights.sum())
    return model


def _lightgbm(booster: Any, classes: Any, X: Any) -> GradientClassifier:
    text = booster.model_to_string()  # up to the best round, if training stopped early
    objective = re.search(r"^objective=binary sigmoid:(\S+)$", text, re.MULTILINE)
    if not objective or "\naverage_output\n" in text:
        raise ModelError('the LightGBM model must be boosted, with the objective "binary"')
    table, names = named(X) or {}, booster.feature_name()
    originals = {name.replace(" ", "_"): name for name in table}  # LightGBM rewrites spaces
    if names[0] == "Column_0" and names[0] not in table:
        names = positions(len(names))
    names = [originals.get(name, name) for name in names]

    # LightGBM lists the categories of a frame's columns, but not which columns they were.
    lists = booster.pandas_categorical or []
    which = [name for name in names if str(getattr(table.get(name), "dtype", "")) == "category"]
    if len(which) != len(lists):
        raise ModelError("give a frame in which the same columns are categories as in training")
    categories = dict(zip(which, lists, strict=True))

    forest = Forest(text, len(names), np.zeros(1))
    model = GradientClassifier(forest.rounds)
    model._set_columns(Columns(tuple(names), categories))
    model.classes_, model.ensemble_, model.scale_ = classes, forest, float(objective[1])
    return model
