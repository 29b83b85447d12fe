"""Checks that every estimator of tables must pass."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator

from experts import FeatureError
from experts.boosting import (
    AbstainingAverage,
    AdaBoost,
    AlternatingTree,
    GradientClassifier,
    GradientRegressor,
)
from tests.experts.samples import table, words

BOOSTED = [AlternatingTree(8), AdaBoost(8), GradientClassifier(20)]
CLASSIFIERS = [*BOOSTED, AbstainingAverage(8)]
FRAME, Y = table()


@pytest.mark.parametrize("model", [*CLASSIFIERS, GradientRegressor(30)], ids=str)
def test_it_passes_the_checks_of_scikit_learn(model, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or else one check skips itself
    for estimator, check in estimator_checks_generator(model):
        # That check needs equal gains broken alike, and rows that are not split at random.
        exempt = isinstance(model, AlternatingTree | AbstainingAverage)
        if not (exempt and "sample_weight_equivalence" in check.func.__name__):
            check(estimator)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
@pytest.mark.parametrize(
    "values",
    [
        ["red", "blue"],
        pd.Categorical([7, 3]),
        pd.array([True, False], "boolean"),
        [1e-12, 2e-12],
        [1.7e18, 1.7e18 + 1024],
        [-1e200, 1e200],
    ],
    ids=["text", "coded", "flag", "tiny", "nanoseconds", "huge"],
)
def test_it_learns_from_any_kind_of_column(model, values):
    frame = pd.DataFrame({"x": pd.Series(values).repeat(40).reset_index(drop=True)})
    frame.loc[::10, "x"] = None
    y, known = np.repeat(["a", "b"], 40), frame["x"].notna().to_numpy()
    assert_array_equal(clone(model).fit(frame, y).predict(frame)[known], y[known])


@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_it_learns_that_a_gap_means_something(model):
    x = np.tile([1.0, 2.0, np.nan], 40)[:, None]
    assert clone(model).fit(x, np.isnan(x[:, 0])).score(x, np.isnan(x[:, 0])) == 1


@pytest.mark.parametrize("model", BOOSTED, ids=str)
def test_stages_equal_shorter_models(model):
    model = clone(model).fit(FRAME, words(Y))
    for rounds, scores in zip([1, 3, 8], model.staged_scores(FRAME, [1, 3, 8]), strict=True):
        shorter = clone(model).set_params(rounds=rounds).fit(FRAME, words(Y))
        assert_allclose(scores, shorter.decision_function(FRAME), atol=1e-12)
        assert_allclose(scores, model.first(rounds).decision_function(FRAME), atol=1e-12)


def test_an_unknown_category_is_a_gap():
    model = AlternatingTree().fit(FRAME, Y > 0)
    unknown, gap = (model.predict_proba(FRAME.assign(city=city)) for city in ("Kyiv", None))
    assert_array_equal(unknown, gap)


@pytest.mark.parametrize(
    ("column", "message"),
    [(np.inf, "infinite"), (pd.Timestamp(0), "datetime"), (["a", 1] * 150, "mixed")],
)
def test_a_column_that_cannot_be_learned_is_named(column, message):
    with pytest.raises(FeatureError, match=f'"size".*{message}'):
        AlternatingTree().fit(FRAME.assign(size=column), Y > 0)
