import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression

from experts import ModelError
from experts.boosting import AdaBoost, AlternatingTree, Cascade, GradientClassifier
from experts.boosting.adopt import adopt
from tests.experts.samples import table, words

LIGHT = {"n_estimators": 60, "num_leaves": 8, "n_jobs": 1, "verbose": -1}


def sample(rows, seed):
    """One row in 25 is a fraud, which is the first class in the alphabet."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    risk = X @ [1, 0.5, 0.3, 0] + 0.2 * random.normal(size=rows)
    return pd.DataFrame(X, columns=["a", "b c", "d", "e"]), np.where(risk > 2.05, "fraud", "legit")


@pytest.fixture(scope="module")
def tree():
    return AlternatingTree(40).fit(*sample(3000, 0))


@pytest.mark.parametrize(
    "model",
    [
        AlternatingTree(60),
        AdaBoost(60),
        GradientClassifier(60),
        AdaBoostClassifier(n_estimators=60, random_state=0),
        lightgbm.LGBMClassifier(**LIGHT),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_saves_most_rounds_and_keeps_the_detections(model):
    model.fit(*sample(3000, 0))
    fast, (X, _) = Cascade(model).fit(sample(20_000, 1)[0]), sample(20_000, 2)
    found, full = fast.predict(X) == "fraud", model.predict(X) == "fraud"
    assert fast.work(X) < 0.25
    assert found[full].mean() > 0.98
    assert not found[~full].any()
    assert_allclose(fast.predict_proba(X)[found], model.predict_proba(X)[found])
    assert fast.predict_proba(X).mean(0) == pytest.approx(model.predict_proba(X).mean(0), abs=0.005)


@pytest.mark.parametrize(("recall", "rows"), [(0.95, 1000), (0.95, 2500), (0.8, 1500)])
def test_the_stated_recall_holds_on_average(tree, recall, rows):
    X = sample(30_000, 1)[0].to_numpy()
    detections = X[tree.predict(X) == "fraud"]
    cascades = [Cascade(tree, recall).fit(sample(rows, seed)[0]) for seed in range(2, 42)]
    assert np.mean([fast.predict(detections) == "fraud" for fast in cascades]) >= recall


def test_too_few_detections_are_refused(tree):
    X, _ = sample(5000, 1)
    detections = X[tree.predict(X) == "fraud"]
    with pytest.raises(ModelError, match=r'at least 99 .* "fraud", and there are 98'):
        Cascade(tree, positive="fraud").fit(detections[:98])
    assert Cascade(tree, positive="fraud").fit(detections[:99]).stages_ == []


def test_a_model_of_one_round_is_left_as_it_is():
    X, _ = sample(2000, 1)
    stump = AdaBoost(1).fit(X, X["a"] > 1)
    assert_array_equal(Cascade(stump).fit(X).predict_proba(X), stump.predict_proba(X))


def test_a_booster_keeps_its_categories_and_gaps():
    frame, y = table()
    model = lightgbm.LGBMClassifier(**LIGHT, sigmoid=0.7, min_data_per_group=5).fit(frame, y > 0)
    ours = adopt(model.booster_, frame)
    for _ in range(2):  # by walking the trees, and then by tables
        assert_allclose(ours.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(frame))


def test_adaboost_keeps_its_answers_at_its_very_thresholds():
    X, y = sample(300, 0)
    model = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X.to_numpy(), y)
    cuts = np.array([stump.tree_.threshold[0] for stump in model])
    edges = np.outer(np.outer(cuts, 1 + np.linspace(-2e-7, 2e-7, 41)), np.ones(4))
    assert_allclose(adopt(model, edges).predict_proba(edges), model.predict_proba(edges))


def test_other_models_are_refused():
    frame, y = table()
    for model, message in [
        (AlternatingTree(2).fit(frame, words(y)), "2 classes, not 3"),
        (LogisticRegression().fit(frame[["age"]], y > 0), "LogisticRegression is not"),
        (lightgbm.LGBMRegressor(**LIGHT).fit(frame, y), '"binary"'),
    ]:
        with pytest.raises(ModelError, match=message):
            Cascade(model).fit(frame)
