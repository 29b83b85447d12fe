import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import forest, linear_model, optim, preprocessing

import experts
from experts.kinds import river_snapshot, river_spec
from tests.experts import river_specs
from tests.experts.samples import columns, river, table, take, words

FRAME, Y = table(120)
FEATURES = columns(FRAME)
LINEAR = ["preprocessing.StandardScaler", "linear_model.LinearRegression"]


def expert(model, classes=(), **fields):
    return experts.load(experts.dump(river(model, **fields)), classes)


def records():
    frame = FRAME[["age", "floor", "net pay", "size"]].astype(float)
    return [row.dropna().to_dict() for _, row in frame.iterrows()]


def test_a_regressor_gives_what_river_gives():
    own = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.Adam(0.1), l2=0.01)
    last = {"linear_model.LinearRegression": {"optimizer": {"optim.Adam": {"lr": 0.1}}, "l2": 0.01}}
    wrapped = expert(["preprocessing.StandardScaler", last])
    for row, y in zip(records(), Y.tolist(), strict=True):
        own.learn_one(row, y)
    wrapped.learn(FEATURES, Y)
    assert_allclose(wrapped.advise(FEATURES), list(map(own.predict_one, records())))


def test_a_classifier_gives_what_river_gives_in_the_pools_order():
    own, classes = forest.ARFClassifier(n_models=3, seed=0), ["mid", "low", "high"]
    wrapped = expert({"forest.ARFClassifier": {"n_models": 3}}, classes)
    assert np.isnan(wrapped.advise(FEATURES)).all()  # it has learned nothing
    for row, word in zip(records(), words(Y), strict=True):
        own.learn_one(row, word)
    wrapped.learn(FEATURES, words(Y))
    expected = [[own.predict_proba_one(row)[name] for name in classes] for row in records()]
    assert_allclose(wrapped.advise(FEATURES), expected)


def test_a_binary_model_learns_named_classes():
    wrapped = expert("linear_model.LogisticRegression", ["up", "down"], features=["age"])
    wrapped.learn(FEATURES, np.where(FEATURES["age"] > 0, "up", "down").astype(object))
    assert wrapped.advise({"age": np.array([3.0, -3.0])}).argmax(axis=1).tolist() == [0, 1]


def test_an_unknown_class_is_refused_before_anything_is_learned():
    wrapped = expert("naive_bayes.GaussianNB", ["low", "mid"])
    before = wrapped.snapshot()
    with pytest.raises(experts.ModelError, match='"high" is not one of'):
        wrapped.learn(FEATURES, words(Y))
    assert wrapped.snapshot() == before


def test_huge_values_do_not_ruin_the_state():
    wrapped, clean = expert(LINEAR), expert(LINEAR)
    wrapped.learn({"age": np.array([1e200, np.inf, 1, 1])}, np.array([1, 1, 1e200, np.nan]))
    wrapped.learn(FEATURES, Y)
    clean.learn(FEATURES, Y)
    assert_array_equal(wrapped.advise(FEATURES), clean.advise(FEATURES))


def test_rows_with_a_new_feature_are_advised_by_the_latest_state_and_leave_no_trace():
    def taught(peeking):
        learner, found = expert("linear_model.BayesianLinearRegression"), []
        for outcome in (1.0, 5.0, 9.0):
            learner.learn({"a": np.ones(1)}, np.array([outcome]))
            found += learner.advise({"a": np.ones(1)} | peeking).tolist()
        learner.learn({"a": np.ones(1), "c": np.ones(1)}, np.ones(1))
        return found, learner.advise({"a": np.ones(1), "c": np.ones(1)}).tolist()

    assert taught({"b": np.zeros(1)}) == taught({})


def test_text_is_read_only_where_the_spec_says():
    with pytest.raises(experts.FeatureError, match='"city" must be a number, or be listed'):
        expert(LINEAR, features=["age", "city"]).advise(FEATURES)
    model = ["preprocessing.OneHotEncoder", "linear_model.LinearRegression"]
    wrapped = expert(model, features=["city"], text=["city"])
    wrapped.learn(FEATURES, Y)
    oslo, lima = wrapped.advise({"city": np.array(["Oslo", "Lima"], object)})
    assert oslo > lima + 0.3


def test_a_selected_column_must_exist_but_may_have_gaps():
    wrapped = expert([{"compose.Select": ["net pay"]}, *LINEAR])
    wrapped.learn(FEATURES, Y)
    assert np.isfinite(wrapped.advise(FEATURES)).all()
    with pytest.raises(experts.FeatureError, match='"net pay"'):
        wrapped.advise({"age": Y})


def bagged(model):
    return {"ensemble.BaggingRegressor": {"model": model, "n_models": 100}}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (None, "a step must be"),
        ([], "at least one step"),
        ("datasets.Phishing", "not an allowed river class"),
        ("linear_model.LinearRegresion", 'did you mean "linear_model.LinearRegression"'),
        ({"compose.FuncTransformer": {"func": "print"}}, "not an allowed river class"),
        ({"linear_model.LinearRegression": {"l3": 1}}, '"l3" is not an allowed parameter'),
        ({"linear_model.LinearRegression": {"l2": np.nan}}, "finite"),
        ({"feature_extraction.BagOfWords": {"tokenizer_pattern": "a"}}, "not an allowed parameter"),
        ({"feature_extraction.PolynomialExtender": {"degree": 50}}, "at most 3"),
        ({"anomaly.HalfSpaceTrees": {"height": 60}}, "at most 14"),
        ({"forest.ARFRegressor": {"n_models": 10**9}}, "at most 100"),
        (bagged(bagged(LINEAR[1])), "nested ensembles"),
        (["feature_extraction.PolynomialExtender"] * 2 + LINEAR, "only one PolynomialExtender"),
        (LINEAR[:1] * 200, "at most 100 objects"),
        (LINEAR[:1], "last step must be"),
        (LINEAR[::-1], "can only come last"),
        ("linear_model.LogisticRegression", "knows two classes, not 3"),
        ("anomaly.GaussianScorer", "exactly one name"),
    ],
)
def test_a_bad_spec_is_refused(model, cause):
    with pytest.raises(experts.ModelError, match=cause):
        expert(model, "abc")


def test_every_allowed_class_has_an_example():
    text = str(river_specs.SPECS)
    assert [name for name in river_spec.ALLOWED if f"'{name}'" not in text] == []


def test_every_allowed_class_learns_alike_after_restarts_and_in_another_process():
    command = [sys.executable, "-m", river_specs.__name__]
    other = subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": "1"}, text=True)
    straight = [river_specs.digest(spec, restarts=False) for spec in river_specs.SPECS]
    assert other.splitlines() == straight


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize(
    "payload",
    [
        pickle.dumps(Calls(os.getcwd, ())),
        pickle.dumps(Calls(getattr, (linear_model.LinearRegression(), "__class__"))),
        b"criver.datasets\nPhishing\n.",
        b"criver.anomaly.hst\nrandom\n.",
        b"\x80\x04criver.anomaly.hst\nrandom.Random\n.",
    ],
    ids=["function", "attribute", "package", "import", "dotted"],
)
def test_a_snapshot_with_anything_foreign_is_refused(payload):
    with pytest.raises(experts.ModelError, match="not allowed"):
        expert(LINEAR).restore(river_snapshot.FORMAT + payload)


def test_a_snapshot_of_another_format_is_refused_and_changes_nothing():
    wrapped = expert(LINEAR)
    wrapped.learn(take(FEATURES, slice(9)), Y[:9])
    before = wrapped.snapshot()
    with pytest.raises(experts.ModelError, match="999"):
        wrapped.restore(before.replace(b"snapshot 1", b"snapshot 999"))
    assert wrapped.snapshot() == before
