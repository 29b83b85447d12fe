"""A pipeline computes in the dtypes that the client was given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import experts
import onlinesvc
from onlinesvc import wire
from onlinesvc.engine.dtypes import checked_dtypes
from onlinesvc.engine.features import Block
from onlinesvc.engine.requests import Request
from onlinesvc.errors import InvalidEvent
from onlinesvc.v1 import service_pb2 as pb
from tests.experts.samples import river, sent

ARRAY = (np.random.default_rng(0).integers(40, size=(200, 2)) / 10).astype(np.float32)
FRAME = pd.DataFrame(ARRAY, columns=["x0", "x1"])
Y = ARRAY.sum(axis=1)


@pytest.mark.parametrize("train", [FRAME, ARRAY], ids=["frame", "array"])
def test_float32_reaches_a_hosted_pipeline_in_whatever_form_it_is_given(address, train):
    model = make_pipeline(StandardScaler(), XGBRegressor(n_estimators=9, n_jobs=1)).fit(train, Y)
    expected, doubles = model.predict(train), model.predict(train.astype(float))
    rows = np.flatnonzero(expected != doubles)[:3]
    assert len(rows) == 3
    records = [dict(zip(FRAME, row, strict=True)) for row in ARRAY]
    with onlinesvc.connect(address) as svc:
        pool = svc.create_pool("single", experts={"m": svc.push_model(model)})
        for features in (FRAME, ARRAY, dict(FRAME.items()), records):
            assert_array_equal(pool.predict_many(None, features=features).values, expected)
        assert_array_equal(pool.predict_many(None, features=FRAME.astype(float)).values, doubles)
        for row in rows:
            for features in (FRAME.iloc[row], ARRAY[row], records[row]):
                assert pool.predict(None, features=features).value == expected[row]
        # A retry may come in doubles, and gets the first answer.
        for features in (FRAME, FRAME.astype(float)):
            assert_array_equal(pool.predict_many(range(200), features=features).values, expected)


def test_requests_are_joined_only_with_the_same_dtypes():
    single, double = (
        pb.PredictRequest(ids=["a"], number_names=["x"], numbers=[1], number_dtypes=dtypes)
        for dtypes in (["float32"], [])
    )
    assert wire.layout(single) != wire.layout(double)
    assert (joined := wire.join([single, single])).number_dtypes == ["float32"]
    assert wire.split(joined, [1, 1]) == [single, single]


@pytest.mark.parametrize(
    ("dtypes", "value", "cause"),
    [
        (["float32", ""], 1, "2 entries for 1 names"),
        (["object"], 1, '"object" is not one of float32'),
        (["float32"], 0.1, '"x" is 0.1, which is no float32'),
        (["float32"], 1e300, "no float32"),
        (["int8"], 300, "no int8"),
        (["uint8"], np.nan, "no uint8"),
    ],
)
def test_a_dtype_that_would_change_a_value_is_refused(dtypes, value, cause):
    request = Request(["a"], number_names=["x"], number_dtypes=dtypes)
    with pytest.raises(InvalidEvent) as raised:
        checked_dtypes(request, [Block("numbers", ["x"], np.array([[value]], float))])
    assert cause in raised.value.reason


def test_a_flag_beside_float32_may_go_to_an_imputer_that_was_fitted_on_floats():
    model = make_pipeline(SimpleImputer(strategy="constant"), Ridge())
    model.fit(flags := (FRAME[["x0"]] > 2).astype(float), Y)
    advice = experts.load(experts.dump(model)).advise(sent(FRAME.assign(x0=FRAME["x0"] > 2)))
    assert_allclose(advice, model.predict(flags))


def test_a_learner_advises_on_narrow_columns_as_on_the_doubles_that_it_learned_from():
    frame = FRAME.astype({"x0": "int8"})
    steps = ["preprocessing.OneHotEncoder", "linear_model.LinearRegression"]
    learner = experts.load(experts.dump(river(steps, text=["x0"])))
    learner.learn(doubles := sent(frame.astype(float)), Y.astype(float))
    assert_array_equal(learner.advise(sent(frame)), learner.advise(doubles))
