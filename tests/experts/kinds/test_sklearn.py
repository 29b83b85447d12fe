import io
import zipfile

import numpy as np
import pytest
import skops.io
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVR, LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import experts
from experts.kinds import sklearn_audit
from tests.experts.samples import columns, sent, table, take, words

FRAME, Y = table()
NUMBERS = FRAME[["age", "size"]]


def expert(model, classes=()):
    return experts.load(experts.dump(model), classes)


def encoded(last, unknown="ignore", **options):
    prepare = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown), ["city", "floor"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector("age|pay")),
        remainder="passthrough",
        **options,
    )
    return make_pipeline(prepare, last)


def own(model, frame):
    return getattr(model, "predict_proba", model.predict)(frame)


@pytest.mark.parametrize(
    ("model", "frame", "y"),
    [
        (ensemble.AdaBoostClassifier(n_estimators=5), NUMBERS, words(Y)),
        (ensemble.AdaBoostRegressor(n_estimators=5), NUMBERS, Y),
        (ensemble.GradientBoostingClassifier(n_estimators=3), NUMBERS, words(Y)),
        (ensemble.GradientBoostingRegressor(n_estimators=3, loss="huber"), NUMBERS, Y),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), FRAME, words(Y)),
        (ensemble.HistGradientBoostingRegressor(max_iter=3), FRAME, Y),
        (ensemble.RandomForestClassifier(3), FRAME[["age", "net pay"]], Y > 0),
        (ensemble.VotingClassifier([("nb", GaussianNB())], voting="soft"), NUMBERS, words(Y)),
        (linear_model.SGDClassifier(loss="log_loss"), NUMBERS, Y > 0),
        (CalibratedClassifierCV(LinearSVC(), cv=2), NUMBERS, Y > 0),
        (GridSearchCV(linear_model.Ridge(), {"alpha": [1, 9]}, cv=2), NUMBERS, Y),
        (make_pipeline(FunctionTransformer(np.exp), linear_model.Ridge()), NUMBERS, Y),
        (encoded(linear_model.LogisticRegression()), FRAME, words(Y)),
        (encoded(LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)), FRAME, words(Y)),
        (encoded(XGBRegressor(n_estimators=3, n_jobs=1), sparse_threshold=1), FRAME, Y),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names.*LGBM")
def test_an_estimator_gives_what_scikit_learn_gives(model, frame, y):
    model.fit(frame, y)
    new = table(seed=1)[0][frame.columns]
    assert_allclose(expert(model).advise(columns(new)), own(model, new), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_scaled_values_fall_on_their_own_side_of_xgboosts_cuts(dtype, sparse_threshold):
    frame = FRAME.assign(**FRAME[["age", "net pay"]].round(1).astype(dtype))
    model = encoded(XGBRegressor(n_estimators=9, n_jobs=1), sparse_threshold=sparse_threshold)
    model.fit(frame, Y)
    assert_array_equal(expert(model).advise(sent(frame)), model.predict(frame))


def test_an_outlier_detector_scores_anomalies_high():
    model = ensemble.IsolationForest(n_estimators=5, max_features=1, random_state=0).fit(NUMBERS)
    wrapped = expert(model)
    assert wrapped.output == "score"
    assert_allclose(wrapped.advise(columns(NUMBERS)), -model.score_samples(NUMBERS))


def test_a_pipeline_on_documents_reads_the_feature_text():
    texts = ["cheap pills now", "lunch at noon", "cheap lunch"]
    model = make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression())
    model.fit(texts, ["spam", "ham", "ham"])
    advice = expert(model).advise({"text": np.array([*texts, None], object)})
    assert_allclose(advice, [*model.predict_proba(texts), [np.nan, np.nan]])


def test_a_model_without_names_reads_x0_x1():
    rows = NUMBERS.to_numpy()
    model = linear_model.Ridge().fit(rows, Y)
    assert_allclose(expert(model).advise({"x1": rows[:, 1], "x0": rows[:, 0]}), model.predict(rows))


def test_only_the_rows_that_a_model_cannot_take_are_asleep():
    model = ensemble.AdaBoostRegressor(n_estimators=3).fit(NUMBERS, Y)
    features, expected = columns(NUMBERS), model.predict(NUMBERS)
    features["age"][::3], features["size"][7] = np.nan, np.inf
    expected[::3] = expected[7] = np.nan
    assert_allclose(expert(model).advise(features), expected)


def test_an_encoder_that_refuses_a_new_category_is_asleep_on_that_row():
    model = encoded(linear_model.Ridge(), unknown="error").fit(FRAME, Y)
    features, expected = columns(FRAME[:9]), model.predict(FRAME[:9])
    features["city"][4], expected[4] = "Bern", np.nan
    assert_allclose(expert(model).advise(features), expected)


def test_a_gap_in_text_is_imputed_whichever_way_it_comes():
    frame = FRAME[["city"]].astype(str).mask(FRAME[["age"]].to_numpy() > 1)
    impute = SimpleImputer(strategy="most_frequent")
    model = make_pipeline(impute, OneHotEncoder(), linear_model.Ridge()).fit(frame, Y)
    expected = model.predict(frame[frame["city"].isna()][:1])
    for gap in (np.array([None]), np.array([np.nan])):
        assert_allclose(expert(model).advise({"city": gap}), expected)


def test_a_feature_of_the_wrong_type_is_named():
    features = take(columns(FRAME), slice(5))
    wrapped = expert(encoded(linear_model.Ridge()).fit(FRAME, Y))
    with pytest.raises(experts.FeatureError, match='"age" is text'):
        wrapped.advise({**features, "age": features["city"]})
    with pytest.raises(experts.FeatureError, match='"city" was trained on categories'):
        wrapped.advise({**features, "city": features["age"]})


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (SVR(), Y, "SVR, which is not among"),
        (LinearSVC(), Y > 0, "CalibratedClassifierCV"),
        (StandardScaler(), Y, "must be a regressor"),
        (linear_model.Ridge(), np.c_[Y, Y], "several targets"),
        (make_pipeline(FunctionTransformer(np.flip), linear_model.Ridge()), Y, "numpy.flip"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_that_cannot_be_an_expert_is_refused(model, y, cause):
    with pytest.raises(experts.ModelError, match=cause):
        expert(model.fit(NUMBERS.to_numpy(), y)).advise({"x0": Y, "x1": Y})


def test_a_vectoriser_may_not_read_files():
    model = make_pipeline(TfidfVectorizer(), linear_model.Ridge()).fit(["ab", "cd"], [0, 1])
    with pytest.raises(experts.ModelError, match="may not read files"):
        expert(model.set_params(tfidfvectorizer__input="filename"))


def test_a_bound_method_is_refused():
    model = linear_model.Ridge().fit(NUMBERS, Y)
    model.predict = linear_model.Ridge().fit
    with pytest.raises(experts.ModelError, match="not among"):
        experts.load(skops.io.dumps(model))


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [("children_left", 0, "cycle"), ("children_right", 999, "child"), ("feature", 2, "feature")],
)
def test_a_corrupt_tree_is_refused_wherever_it_is(field, value, fault):
    alone = DecisionTreeRegressor(max_depth=2).fit(NUMBERS, Y)
    boosted = ensemble.GradientBoostingRegressor(n_estimators=2).fit(NUMBERS, Y)
    for model, tree in [(alone, alone), (make_pipeline(boosted), boosted.estimators_[1, 0])]:
        getattr(tree.tree_, field)[0] = value
        with pytest.raises(experts.ModelError, match=fault):
            expert(model)


@pytest.mark.parametrize("field", ["left", "feature_idx", "is_categorical"])
def test_a_corrupt_histogram_tree_is_refused(field):
    model = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(NUMBERS, Y)
    model._predictors[1][0].nodes[field][0] = 200
    with pytest.raises(experts.ModelError, match="corrupt"):
        expert(model)


def test_an_archive_is_measured_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(sklearn_audit, "MAX_UNPACKED", 1 << 20)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("schema.json", bytes(2 << 20))
    with pytest.raises(experts.ModelError, match="unpacks to 2,097,152 bytes"):
        experts.load(file.getvalue())


def test_an_attribute_may_not_replace_a_check_on_the_input():
    model = DecisionTreeRegressor(max_depth=2).fit(NUMBERS, Y)
    model._validate_X_predict = np.abs
    with pytest.raises(experts.ModelError, match="hides a method"):
        expert(model)
