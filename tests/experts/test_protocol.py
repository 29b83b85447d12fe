"""Checks that every kind of expert must pass."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingRegressor
from xgboost import XGBClassifier

import experts
from experts.boosting import AlternatingTree
from experts.loading import KINDS, recognise
from tests.experts.samples import columns, image, photos, river, table, take, words

FRAME, Y = table(60)
CLASSES = ("low", "mid", "high")
FEATURES = columns(FRAME) | {"image": np.array([*map(image, photos(slice(70, 130)))], object)}
LISTED = ["age", "net pay"]
SMALL = {"n_estimators": 4, "n_jobs": 1}
LIGHT = {**SMALL, "verbose": -1, "min_child_samples": 5}

# To check a new kind, add a line.
MODELS = {
    "boosted": lambda: AlternatingTree(5).fit(FRAME, words(Y)),
    "lightgbm": lambda: LGBMRegressor(**LIGHT).fit(FRAME, Y),
    "lightgbm classes": lambda: LGBMClassifier(**LIGHT).fit(FRAME, words(Y)),
    "xgboost": lambda: experts.dump(
        XGBClassifier(**SMALL, enable_categorical=True).fit(FRAME, np.digitize(Y, [-1, 1])),
        classes=CLASSES,
    ),
    "sklearn": lambda: HistGradientBoostingRegressor(max_iter=3).fit(FRAME, Y),
    "sklearn classes": lambda: AdaBoostClassifier(n_estimators=3).fit(FRAME[["age"]], words(Y)),
    "river": lambda: river(
        ["preprocessing.StandardScaler", "linear_model.LinearRegression"], features=LISTED
    ),
    "river classes": lambda: river({"forest.ARFClassifier": {"n_models": 2}}, features=LISTED),
    "river detector": lambda: river({"anomaly.LODA": {"n_random_cuts": 3}}, features=LISTED),
    "faces": lambda: {"kind": "faces", "side": 40},
}
LEARNERS = [name for name in MODELS if name.startswith("river")]


@cache
def data(name):
    return experts.dump(MODELS[name]())


def teach(expert, rows):
    advice = expert.see(take(FEATURES, rows))
    expert.learn(take(FEATURES, rows), (words(Y) if expert.classes else Y)[rows])
    return advice


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def expert(name):
    expert = experts.load(data(name), CLASSES)
    if isinstance(expert, experts.Learning):
        teach(expert, slice(None))
    return expert


def test_every_kind_is_checked():
    assert {recognise(data(name)) for name in MODELS} == set(KINDS) - {"remote"}


def test_advice_has_the_declared_form(expert):
    advice = expert.advise(FEATURES)
    assert advice.dtype == np.float64
    assert np.nanstd(advice) > 0
    if expert.output == "probabilities":
        assert advice.shape == (len(Y), len(expert.classes))
        assert advice.min() >= 0
        assert_allclose(advice.sum(axis=1), 1, rtol=1e-6)
    else:
        assert advice.shape == (len(Y),)


def test_no_rows_get_no_advice(expert):
    assert expert.advise(take(FEATURES, slice(0))).shape == expert.advise(FEATURES)[:0].shape


def test_the_order_of_columns_and_spare_ones_do_not_matter(expert):
    other = {"spare": Y, **dict(reversed(FEATURES.items()))}
    assert_array_equal(expert.advise(other), expert.advise(FEATURES))


def test_a_row_gets_the_same_advice_alone(expert):
    alone = [expert.advise(take(FEATURES, [row]))[0] for row in range(12)]
    assert_allclose(alone, expert.advise(FEATURES)[:12], rtol=1e-12)


def test_advice_changes_neither_the_expert_nor_the_features(expert):
    before = pickle.dumps(FEATURES)
    state = getattr(expert, "snapshot", bytes)()
    with ThreadPoolExecutor(1 if isinstance(expert, experts.Learning) else 3) as threads:
        first, *others = threads.map(expert.advise, [FEATURES] * 3)
    assert_array_equal(others, [first, first])
    assert pickle.dumps(FEATURES) == before
    assert getattr(expert, "snapshot", bytes)() == state


def test_an_absent_feature_is_named(expert):
    needed = expert.features[0]
    with pytest.raises(experts.FeatureError, match=f'"{needed}"'):
        expert.advise({name: column for name, column in FEATURES.items() if name != needed})


@pytest.mark.parametrize("gap", [np.nan, None])
def test_a_row_of_gaps_gets_advice_or_sleep(expert, gap):
    advice = expert.advise(dict.fromkeys(FEATURES, np.array([gap])))
    assert np.isfinite(advice).all() or np.isnan(advice).all()


def test_a_file_cut_short_is_refused(name):
    for share in (0.1, 0.5, 0.9):
        with pytest.raises(experts.ModelError):
            experts.load(data(name)[: int(share * len(data(name)))])


@pytest.mark.parametrize(
    "name", ["lightgbm classes", "xgboost", "sklearn", "river classes", "faces"]
)
def test_inspection_describes_what_load_gives(name):
    loaded = experts.load(data(name))
    assert experts.inspect(data(name)) == (
        name.split()[0], loaded.features, loaded.output, loaded.classes, name in LEARNERS
    )  # fmt: skip


@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=8)
@given(cuts=st.sets(st.integers(0, len(Y))))
def test_batches_conflicts_and_restarts_do_not_change_what_is_learned(learner, cuts):
    straight = experts.load(data(learner), CLASSES)
    teach(straight, slice(None))
    snapshot = experts.load(data(learner), CLASSES).snapshot()
    for rows in np.split(np.arange(len(Y)), sorted(cuts)):
        restarted = experts.load(data(learner), CLASSES)
        teach(restarted, rows[::-1])  # and the commit fails
        restarted.restore(snapshot)
        teach(restarted, rows)
        snapshot = restarted.snapshot()
    assert_array_equal(restarted.advise(FEATURES), straight.advise(FEATURES))
