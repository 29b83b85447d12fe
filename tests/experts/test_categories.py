"""Categories reach each library as they were in training, however they travel."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn.base
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import experts
from experts.boosting import GradientRegressor
from experts.kinds import ubjson
from experts.trial import examine
from tests.experts.samples import river, sent

STORE, SIZE = np.random.default_rng(0).integers(3, size=(2, 300))
Y = STORE + 10.0 * SIZE


def shops(sizes, dtype="category"):
    return pd.DataFrame({"store": STORE, "size": pd.Series(sizes).take(SIZE).astype(dtype).array})


def lightgbm():
    return LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1, min_data_per_group=5)


def one_hot(*before):
    return make_pipeline(*before, OneHotEncoder(handle_unknown="ignore"), Ridge())


def pushed(model, **options):
    examine(data := experts.dump(model, **options))
    return experts.load(data)


def assert_serves(expert, model, frame):
    expected = model.predict(frame)
    assert_allclose(expert.advise(sent(frame)), expected)
    for at, row in enumerate(frame[:12].to_dict("records")):
        assert_allclose(expert.advise(sent([row])), expected[at])


@pytest.mark.parametrize("declared", ["auto", ["store"], ["store", "size"], []], ids=str)
@pytest.mark.parametrize("sizes", [[10, 20, 30], ["S", "M", "L"], ["1", "2", "3"]], ids=str)
@pytest.mark.parametrize("order", [1, -1])
def test_lightgbms_categories_are_found_whichever_features_it_calls_categorical(
    declared, sizes, order
):
    frame = shops(sizes).iloc[:, ::order]
    model = lightgbm().fit(frame, Y, categorical_feature=declared)
    assert_serves(pushed(model), model, frame)


@pytest.mark.parametrize("declared", ["auto", ["store"]], ids=str)
def test_categories_that_could_be_either_of_two_columns_must_be_named(declared, tmp_path):
    frame = shops([1, 2, 3])
    model = lightgbm().fit(frame, Y, categorical_feature=declared)
    model.booster_.save_model(path := tmp_path / "model.txt")
    for source in (model, path):
        with pytest.raises(experts.ModelError, match=r"\[1, 2, 3\] are those of .*categories="):
            pushed(source)
        assert_serves(pushed(source, categories=["size"]), model, frame)
        assert_serves(pushed(source, categories={"size": [1, 2, 3]}), model, frame)
        for names, cause in ((["store", "size"], "names 2"), (["sise"], '"sise", which is not')):
            with pytest.raises(experts.ModelError, match=cause):
                pushed(source, categories=names)


@pytest.mark.parametrize("sizes", [[0, 1, 2], [False, True, True]], ids=str)
def test_categories_that_are_their_own_codes_must_be_named_if_they_could_be_split_by_size(sizes):
    frame = shops(sizes).assign(store=STORE % 2)
    new = frame.assign(size=pd.Categorical([99, *frame["size"][1:]]))
    model = lightgbm().fit(frame, Y, categorical_feature=["store"])
    with pytest.raises(experts.ModelError, match="categories="):
        pushed(model)
    assert_serves(pushed(model, categories=["size"]), model, new)
    model = lightgbm().fit(frame, Y, categorical_feature=["store", "size"])
    assert_serves(pushed(model), model, new)


def test_a_doubtful_model_that_is_already_stored_is_served_by_lightgbms_default():
    model = lightgbm().fit(frame := shops([1, 2, 3]), Y)
    assert_serves(experts.load(model.booster_.model_to_string().encode()), model, frame)


@pytest.mark.parametrize(
    "model",
    [
        lightgbm(),
        XGBRegressor(n_estimators=3, n_jobs=1, enable_categorical=True),
        HistGradientBoostingRegressor(max_iter=3),
        one_hot(),
        one_hot(SimpleImputer(strategy="most_frequent")),
        make_pipeline(
            make_column_transformer(
                ("passthrough", ["size"]), verbose_feature_names_out=False
            ).set_output(transform="pandas"),
            lightgbm(),
        ),
        GradientRegressor(5),
    ],
    ids=range(7),
)
def test_the_empty_text_is_a_category_if_training_had_it_and_else_a_gap(model):
    frame = shops(["a", None, ""])
    assert_serves(pushed(model.fit(frame, Y)), model, frame)
    frame = shops(["a", None, "b"])
    blank = frame.assign(size=frame["size"].astype(object).fillna(""))
    assert_allclose(pushed(model.fit(frame, Y)).advise(sent(blank)), model.predict(frame))


def test_the_empty_text_is_a_gap_in_a_number_and_a_document_without_words():
    blank = {"store": [1], "size": [""]}
    model = lightgbm().fit(frame := shops([1.5, np.nan, 4], float), Y)
    assert_allclose(pushed(model).advise(sent(blank)), model.predict(frame[Y == 11])[0])
    learner = pushed(river("linear_model.LinearRegression", features=list(blank)))
    learner.learn(sent(blank), np.array([4.0]))
    assert_allclose(learner.advise(sent(blank)), learner.advise(sent(blank | {"size": [None]})))
    assert learner.advise(sent(blank)) > 0
    model = make_pipeline(CountVectorizer(), Ridge()).fit(["ab", "cd", ""], [1, 2, 9])
    assert_allclose(pushed(model).advise(sent({"text": [""]})), model.predict([""]))


@pytest.mark.parametrize("gap", [np.nan, None])
@pytest.mark.parametrize("values", [(True, False), ("yes", "no"), (7995, 3)], ids=str)
@pytest.mark.parametrize("before", [[], [SimpleImputer(strategy="most_frequent")]], ids=len)
def test_a_one_hot_column_may_have_blanks(values, gap, before):
    frame = pd.DataFrame({"size": pd.Series([*values, values[0], gap] * 75, dtype=object)})
    model = one_hot(*before).fit(frame, Y)
    expert, expected = pushed(model), model.predict(frame)
    assert_allclose(expert.advise(sent(frame)), expected)


@pytest.mark.parametrize("sizes", [["S", "M", None], [3, 7, None]], ids=str)
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_none_after_an_imputer_is_read_as_in_training_whatever_else_is_in_the_batch(sizes, output):
    imputer = SimpleImputer(strategy="most_frequent").set_output(transform=output)
    model = one_hot(imputer).fit(frame := shops(sizes, object), Y)
    expert, expected = pushed(model), model.predict(frame)
    for rows in (SIZE == 2, SIZE != 1, SIZE != 0):
        assert_allclose(expert.advise(sent(frame[rows])), expected[rows])
    assert_serves(expert, model, frame)


@pytest.mark.parametrize(
    ("model", "dtype"),
    [(lightgbm(), "category"), (one_hot(), int), (BaggingRegressor(one_hot(), 2), int)],
    ids=range(3),
)
def test_a_category_trained_as_a_number_may_come_as_text(model, dtype):
    model.fit(frame := shops([7995, 12, 5411], dtype), Y)
    assert_allclose(pushed(model).advise(sent(frame.astype(str))), model.predict(frame))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([2**60, 2**60 + 1, 5], "more digits than a double"),
        (["a", None, np.nan], "both None and NaN"),
        (pd.to_timedelta([1, 2, 3], "s"), "durations"),
    ],
    ids=range(3),
)
def test_categories_that_cannot_be_sent_are_refused(values, cause):
    frame = pd.DataFrame({"size": pd.Series(values, dtype=getattr(values, "dtype", object))})
    with pytest.raises(experts.ModelError, match=cause):
        pushed(one_hot().fit(frame, [1, 2, 3]))


def test_a_number_and_its_text_cannot_both_be_categories():
    with pytest.raises(experts.ModelError, match="both as a number and as text"):
        pushed(lightgbm().fit(shops([7, "7", "a"]), Y))


def test_an_xgboost_file_without_its_categories_must_be_given_them():
    frame = shops([2, 1, 5])
    model = XGBRegressor(n_estimators=3, n_jobs=1, enable_categorical=True).fit(frame, Y)
    document = ubjson.loads(experts.dump(model))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    with pytest.raises(experts.ModelError, match=r'"size".*before XGBoost 3\.1'):
        pushed(old := json.dumps(document).encode())
    assert_serves(pushed(old, categories={"size": [1, 2, 5]}), model, frame)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_another_scikit_learn_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.0")
        data = experts.dump(Ridge().fit(shops([1, 2, 3], int), Y))
    with pytest.raises(experts.ModelError, match=r"saved by scikit-learn 1\.2\.0"):
        pushed(data)
