import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import StackingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import estimator_checks_generator

import onlinesvc
from onlinesvc.estimators import SklearnClassifier, SklearnRegressor

RANDOM = np.random.default_rng(0)
Y = RANDOM.normal(size=300)
X = pd.DataFrame(Y[:, None] + RANDOM.normal(size=(300, 3)) * [0.1, 1, 2], columns=[*"abc"])


class OnAnyNumbers(SklearnClassifier):
    """The checks give features, not probabilities. Here each column is made into an expert."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # these experts know nothing of the checks' classes
        return tags

    def _find_experts(self, X):
        return self._columns()

    def _advice(self, X):
        chances = expit(X[:, :, None].clip(-5, 5) * np.linspace(-1, 1, len(self.classes_)))
        return chances / chances.sum(axis=2, keepdims=True)


def sklearn_checks():
    """But that of the array API, which needs a variable set before SciPy is imported."""
    for model in (SklearnRegressor(), OnAnyNumbers()):
        for one, check in estimator_checks_generator(model):
            if check.func.__name__ != "check_array_api_input":
                yield pytest.param(one, check, id=f"{type(one).__name__}-{check.func.__name__}")


@pytest.mark.parametrize(("model", "check"), list(sklearn_checks()))
def test_it_passes_scikit_learns_own_checks(model, check):
    check(model)


def test_fitting_row_by_row_gives_the_weights_of_a_pool():
    with onlinesvc.local() as svc:
        pool = svc.create_pool("p", experts=[*"abc"])
        pool.observe(None, X, Y)
        weights, values = pool.stats().weights, pool.predict_many(None, X).values
    whole = SklearnRegressor(batch_size=1).fit(X[::-1], Y[::-1]).fit(X, Y)
    halves = clone(whole).partial_fit(X[:100], Y[:100]).partial_fit(X[100:], Y[100:])
    for model in (whole, halves):
        assert dict(zip(model.experts_, model.weights_, strict=True)) == pytest.approx(weights)
        assert model.predict(X) == pytest.approx(values)


def test_the_default_fit_does_not_carry_its_last_error_far_ahead():
    drift = np.sin(np.arange(300) * np.pi / 15 - 1.5)  # the last error in training is near -1
    model = SklearnRegressor().fit(X[:240], (Y + drift)[:240])
    assert np.mean((model.predict(X[240:]) - (Y + drift)[240:]) ** 2) < 1.3 * np.var(drift)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    columns = X.to_dict("list")
    model = SklearnRegressor().fit(frame(columns), Y)
    backwards = frame(dict(reversed(columns.items())))
    assert model.predict(backwards).tolist() == model.predict(frame(columns)).tolist()
    assert model.partial_fit(backwards, Y).weights_[0] > 0.8
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame({"a": [1.0], "b": [1.0], "d": [1.0]}))


def test_predicting_leaves_no_trace_and_the_size_does_not_follow_the_rows():
    model = SklearnRegressor().fit(X, Y)
    before = pickle.dumps(model)
    assert model.predict(X.assign(a=np.nan)).tolist() != model.predict(X).tolist()
    assert pickle.dumps(model) == before
    model.fit(np.tile(X, (200, 1)), np.tile(Y, 200))
    assert len(pickle.dumps(model)) < len(before) + 20_000


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_it_is_the_last_step_of_a_stack(load):
    data = load()
    order = np.random.default_rng(0).permutation(len(data.target))
    features, labels = data.data[order], data.target_names[data.target[order]]
    experts = [("guess", DummyClassifier()), ("bayes", GaussianNB())]
    stack = StackingClassifier(experts, SklearnClassifier()).fit(features[50:], labels[50:])
    assert stack.score(features[:50], labels[:50]) >= 0.9
    assert stack.final_estimator_.weights_[1] > 0.7


def test_columns_named_by_class_may_come_in_any_order():
    labels = np.where(Y > 0, "up", "down")
    up = expit(4 * X)
    named = pd.DataFrame({"b:up": up.b, "a:down": 1 - up.a, "a:up": up.a, "b:down": 1 - up.b})
    model, plain = (SklearnClassifier().fit(one, labels) for one in (named, up[["b", "a"]]))
    assert model.experts_.tolist() == ["b", "a"]
    assert model.predict_proba(named) == pytest.approx(plain.predict_proba(up[["b", "a"]]))


@pytest.mark.parametrize(
    ("advice", "classes", "cause"),
    [
        (np.tile([0.3, 0.7, 0.6, 0.4], (12, 1)), 2, "add up to 1 in pairs"),
        (np.full((12, 4), 0.25), 3, "one for each of the 3 classes"),
        (np.full((12, 2), 7.0), 2, "probabilities"),
        (pd.DataFrame({"a:0": [0.5] * 12, "b:1": [0.2] * 12}), 2, "one column for each class"),
    ],
)
def test_what_is_not_each_experts_probabilities_is_refused(advice, classes, cause):
    with pytest.raises(ValueError, match=cause):
        SklearnClassifier().fit(advice, np.arange(12) % classes)
