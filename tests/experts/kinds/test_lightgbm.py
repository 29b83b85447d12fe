import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import experts
from experts.kinds.lightgbm_tables import ZERO, tabulate
from experts.kinds.lightgbm_text import parse
from tests.experts.samples import columns, table, take, words

FRAME, Y = table()
SMALL = {"n_estimators": 8, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}


def regressor(frame=FRAME, y=Y, **parameters):
    return lightgbm.LGBMRegressor(**SMALL, **parameters).fit(frame, y)


def expert(model, classes=()):
    return experts.load(experts.dump(model), classes)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"objective": "poisson"},
        {"objective": "quantile"},
        {"reg_sqrt": True},
        {"linear_tree": True},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1},
        {"num_leaves": 64, "min_child_samples": 1},
        {"num_leaves": 100, "min_child_samples": 1},
        {"min_child_samples": 1000},
    ],
    ids=str,
)
def test_a_regressor_gives_what_lightgbm_gives(parameters):
    model, (new, _) = regressor(y=np.abs(Y), **parameters), table(seed=1)
    assert_allclose(expert(model).advise(columns(new)), model.predict(new), rtol=1e-12)


@pytest.mark.parametrize("labels", [words(Y), np.where(Y > 0, "up", "down")], ids=["3", "2"])
def test_a_classifier_keeps_its_class_names(labels):
    model = lightgbm.LGBMClassifier(**SMALL).fit(FRAME, labels)
    wrapped = expert(model, ["other", "names"])
    assert wrapped.classes == tuple(model.classes_)
    assert_allclose(wrapped.advise(columns(FRAME)), model.predict_proba(FRAME), rtol=1e-12)


def test_one_against_all_probabilities_sum_to_one():
    model = lightgbm.LGBMClassifier(objective="multiclassova", **SMALL).fit(FRAME, words(Y))
    own = model.predict_proba(FRAME)
    assert_allclose(expert(model).advise(columns(FRAME)), own / own.sum(axis=1, keepdims=True))


def test_a_native_file_takes_the_pools_classes_in_order(tmp_path):
    model = lightgbm.LGBMClassifier(**SMALL).fit(FRAME, Y > 0)
    model.booster_.save_model(path := tmp_path / "booster.txt")
    assert expert(path).classes == ()
    assert expert(path, ["stay", "leave"]).classes == ("stay", "leave")
    assert expert(path, ["1", "0"]).classes == ("0", "1")
    assert expert(model, ["True", "False"]).classes == ("False", "True")
    with pytest.raises(experts.ModelError, match="2 classes, but the pool has 3"):
        expert(path, "abc")


def test_a_dumped_model_is_still_a_lightgbm_file():
    model = regressor()
    again = lightgbm.Booster(model_str=experts.dump(model).decode())
    assert_allclose(again.predict(FRAME), model.predict(FRAME))


def test_a_file_with_windows_line_ends_is_read():
    model = regressor()
    wrapped = expert(experts.dump(model).replace(b"\n", b"\r\n"))
    assert_allclose(wrapped.advise(columns(FRAME)), model.predict(FRAME))


def test_an_unseen_category_is_a_gap():
    model = regressor()
    new = FRAME[:4].assign(city=pd.Categorical(["Bern", None, "Pune", "Oslo"]))
    assert_allclose(expert(model).advise(columns(new)), model.booster_.predict(FRAME[:4].assign(
        city=pd.Categorical([None, None, "Pune", "Oslo"])
    )))  # fmt: skip


def test_codes_in_place_of_category_names_are_refused():
    with pytest.raises(experts.FeatureError, match=r'"city" was trained on .*Lima.* given 1\.0'):
        expert(regressor()).advise({**columns(FRAME), "city": np.ones(len(Y))})


def test_text_in_place_of_a_number_is_refused():
    features = columns(FRAME)
    with pytest.raises(experts.FeatureError, match='"age" must be a number'):
        expert(regressor()).advise({**features, "age": features["city"]})


def test_ordered_and_constant_categories_are_found():
    frame = FRAME.assign(city=FRAME["city"].cat.as_ordered(), land=pd.Categorical(["x"] * len(Y)))
    model = regressor(frame)
    assert_allclose(expert(model).advise(columns(frame)), model.predict(frame))


def test_a_model_without_names_reads_x0_x1():
    rows = FRAME[["age", "size"]].to_numpy()
    booster = regressor(rows).booster_
    wrapped = expert(booster)
    assert_allclose(wrapped.advise({"x1": rows[:, 1], "x0": rows[:, 0]}), booster.predict(rows))
    with pytest.raises(experts.FeatureError, match="trained without names"):
        wrapped.advise(columns(FRAME))


@pytest.fixture(scope="module", params=[(False, 31), (True, 31), (False, 150)], ids=str)
def awkward(request):
    random = np.random.default_rng(0)
    rows = random.integers(-3, 40, (1000, 3)).astype(float)
    rows[:, 2] = np.abs(rows[:, 2])
    y = np.sin(rows).sum(axis=1) + 3 * (rows == 0).sum(axis=1)
    rows[::5, 1:] = np.nan
    zero, leaves = request.param
    model = lightgbm.LGBMRegressor(
        zero_as_missing=zero, num_leaves=leaves, min_child_samples=2, **SMALL
    )
    booster = model.fit(rows, y, categorical_feature=[2]).booster_
    return booster, tabulate(parse(booster.model_to_string()).trees, 1)


EDGES = st.sampled_from([0.0, -0.0, ZERO, -ZERO, 2e-35, -2e-35, -0.5, -1.0, np.nan, np.inf])
VALUES = EDGES | st.floats() | st.integers(-8, 90).map(lambda half: half / 2)


@given(st.lists(st.tuples(VALUES, VALUES, VALUES), min_size=1))
def test_tables_agree_with_lightgbm_on_any_values(awkward, rows):
    booster, tables = awkward
    assert_array_equal(tables.raw_scores(np.array(rows).T)[:, 0], booster.predict(np.array(rows)))


def test_tables_agree_with_lightgbm_on_both_sides_of_every_cut(awkward):
    booster, tables = awkward
    values = np.append(tables.cuts, np.nextafter(tables.cuts, np.inf))
    rows = np.random.default_rng(0).choice(values, (20_000, 3))
    assert_array_equal(tables.raw_scores(rows.T)[:, 0], booster.predict(rows))


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        ("left_child", "0", "cycle"),
        ("right_child", "999", "child index"),
        ("left_child", "-999", "child index"),
        ("split_feature", "5", "feature index"),
        ("split_feature", "-1", "feature index"),
        ("num_leaves", "2000000000", "lacks leaves"),
        ("leaf_value", "nan", "not finite"),
        ("num_cat", "0", "category set"),
        ("cat_boundaries", "77", "category set"),
        ("max_feature_idx", "1", "names are missing"),
        ("num_class", "2", "objective"),
        ("objective", "multiclass num_class:9", "classes disagree"),
        ("version", "v999", "v999"),
    ],
)
def test_a_corrupt_field_is_refused(field, value, fault):
    text = re.sub(rf"(?m)^{field}=\S+", f"{field}={value}", experts.dump(regressor()).decode())
    with pytest.raises(experts.ModelError, match=fault):
        experts.load(text.encode())


@pytest.fixture(scope="module")
def text():
    return experts.dump(regressor(num_leaves=4, linear_tree=True)).decode()


@given(st.data())
def test_a_file_with_any_number_changed_is_refused_or_runs(text, data):
    found = data.draw(st.sampled_from(list(re.finditer(r"-?\d+", text[:2500]))))
    other = data.draw(st.sampled_from(["", "-1", "0", "1", "7", "-99999", "4294967297"]))
    try:
        wrapped = experts.load((text[: found.start()] + other + text[found.end() :]).encode())
        advice = wrapped.advise(take(columns(FRAME), slice(50)))
    except experts.ModelError:
        return
    assert advice.shape == (50,)
