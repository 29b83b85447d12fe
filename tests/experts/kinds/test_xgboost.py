import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import experts
from experts.kinds import ubjson
from tests.experts.samples import columns, table

FRAME, Y = table()
SMALL = {"n_estimators": 6, "n_jobs": 1, "enable_categorical": True}


def regressor(frame=FRAME, y=Y, **parameters):
    return xgboost.XGBRegressor(**SMALL | parameters).fit(frame, y)


def expert(model, classes=()):
    return experts.load(experts.dump(model), classes)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"booster": "dart", "rate_drop": 0.3},
        {"objective": "count:poisson"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        {"num_parallel_tree": 3, "subsample": 0.5},
        {"grow_policy": "lossguide", "max_leaves": 9},
        {"gamma": 1e9},
    ],
    ids=str,
)
def test_a_regressor_gives_what_xgboost_gives(parameters):
    model, (new, _) = regressor(y=np.abs(Y), **parameters), table(seed=1)
    assert_array_equal(expert(model).advise(columns(new)), model.predict(new))


def test_pruned_trees_are_read():
    frame = FRAME[["age", "size"]]
    model = regressor(frame, tree_method="exact", gamma=5, enable_categorical=False)
    assert_array_equal(expert(model).advise(columns(frame)), model.predict(frame))


def test_a_sentinel_for_gaps_is_kept():
    frame = FRAME.fillna({"net pay": -999})
    model = regressor(frame, missing=-999)
    assert_array_equal(expert(model).advise(columns(frame)), model.predict(frame))


@pytest.mark.parametrize(
    ("objective", "cuts"),
    [("binary:logistic", [0]), ("multi:softprob", [-1, 1]), ("multi:softmax", [-1, 1])],
)
def test_a_classifier_gives_probabilities_in_the_stated_order(objective, cuts):
    model = xgboost.XGBClassifier(objective=objective, **SMALL).fit(FRAME, np.digitize(Y, cuts))
    classes = ("c", "b", "a")[: len(cuts) + 1]
    wrapped = experts.load(experts.dump(model, classes=classes), sorted(classes))
    assert wrapped.classes == classes
    assert_allclose(wrapped.advise(columns(FRAME)), model.predict_proba(FRAME), atol=1e-6)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_a_file_stops_at_the_best_round_as_its_interface_does(tmp_path, name):
    model = xgboost.XGBRegressor(**SMALL, early_stopping_rounds=2)
    model.fit(FRAME, Y, eval_set=[(FRAME, -Y)], verbose=False).save_model(tmp_path / name)
    assert model.best_iteration == 0
    for source in (model, tmp_path / name):
        assert_array_equal(expert(source).advise(columns(FRAME)), model.predict(FRAME))
    booster = model.get_booster()
    assert_array_equal(expert(booster).advise(columns(FRAME)), booster.inplace_predict(FRAME))


def test_an_unseen_category_is_a_gap():
    model = regressor()
    gaps = FRAME.assign(city=pd.Categorical([None] * len(Y), FRAME["city"].cat.categories))
    assert_array_equal(
        expert(model).advise(columns(FRAME.assign(city="Bern"))), model.predict(gaps)
    )


def test_categories_that_xgboost_garbles_must_be_given():
    frame = FRAME.assign(city=FRAME["city"].cat.rename_categories(["Köln", "Łódź", "Pune"]))
    model = regressor(frame)
    with pytest.raises(experts.ModelError, match=r'"city".*categories='):
        expert(model)
    data = experts.dump(model, categories={"city": frame["city"].cat.categories})
    assert_array_equal(expert(data).advise(columns(frame)), regressor().predict(FRAME))


def test_models_of_other_shapes_are_refused():
    numbers = FRAME[["age", "size"]]
    for model in (regressor(numbers, booster="gblinear"), regressor(y=np.c_[Y, Y])):
        with pytest.raises(experts.ModelError, match="tree boosters with one target"):
            expert(model)


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        ("left_children", 0, "cycle"),
        ("right_children", 9999, "child index"),
        ("left_children", -7, "child index"),
        ("split_indices", 5, "feature index"),
        ("categories_segments", 9999, "set is out of range"),
        ("categories_nodes", 9999, "category sets"),
        ("categories", -1, "category is out of range"),
    ],
)
def test_a_corrupt_tree_is_refused(field, value, fault):
    document = ubjson.loads(experts.dump(regressor()))
    document["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = value
    with pytest.raises(experts.ModelError, match=fault):
        experts.load(json.dumps(document).encode())


def test_a_tree_of_a_class_that_does_not_exist_is_refused():
    document = ubjson.loads(experts.dump(regressor()))
    document["learner"]["gradient_booster"]["model"]["tree_info"][1] = 1
    with pytest.raises(experts.ModelError, match="class is out of range"):
        experts.load(json.dumps(document).encode())
