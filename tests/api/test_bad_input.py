"""Bad input gets the right status and a message that names the cause, and changes nothing."""

import math

import grpc
import numpy as np
import pytest

import onlinesvc
from onlinesvc import limits, wire
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub

TWO = {"ids": ["e1", "e2"], "experts": ["gam", "gbm"]}
FINE = [0.5] * 4


@pytest.fixture
def stub(svc):
    with grpc.insecure_channel(svc.address, wire.SIZE_OPTIONS[1:]) as channel:
        yield OnlineServiceStub(channel)


def refusal(call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request)
    return caught.value.code().name, caught.value.details()


@pytest.mark.parametrize(
    ("classes", "fields", "message"),
    [
        ([], {}, "ids: the request has no events"),
        ([], TWO | {"advice": [1, 2, 3]}, "advice has 3 entries, where 2 x 2"),
        ([], TWO | {"advice": [1, 2, 3, math.inf]}, 'event "e2", advice of "gbm"'),
        ([], TWO | {"advice": [1, 2, math.nan, math.nan]}, 'event "e2"'),
        ([], {"ids": ["e1"]}, 'event "e1"'),
        ([], TWO | {"experts": ["gam", "gmb"], "advice": FINE}, 'no expert "gmb"'),
        ([], TWO | {"experts": ["gam", "gam"], "advice": FINE}, '"gam" is used twice'),
        ([], TWO | {"ids": ["e", "e"], "advice": FINE}, 'ids: "e" is used twice'),
        ([], TWO | {"ids": ["e", ""], "advice": FINE}, 'ids[1]: "" is empty'),
        ([], TWO | {"ids": ["e", "a\nb"], "advice": FINE}, "control character"),
        ([], TWO | {"ids": ["e", "é" * 50_000], "advice": FINE}, "limit of 256"),
        ([], TWO | {"advice": FINE, "keys": ["k"]}, "keys has 1 entries"),
        ([], TWO | {"advice": FINE, "keys": ["k", "k" * 257]}, 'event "e2": the key is longer'),
        ([], TWO | {"advice": FINE, "eligible": ["x"]}, "only a bandit"),
        ([], TWO | {"votes": list("abcd")}, "predicts numbers"),
        ([], {"ids": [str(n) for n in range(limits.EVENTS + 1)]}, "limit here is 100,000"),
        (["n", "y"], TWO | {"advice": [*FINE, 0.5, 0.5, -0.1, 1.1]}, 'e2", advice of "gbm"'),
        (["n", "y"], TWO | {"advice": [*FINE, 0.5, 0.2, 0.5, 0.5]}, 'e2", advice of "gam"'),
        (["n", "y"], TWO | {"advice": FINE * 2, "options": ["n", "z"]}, 'no class "z"'),
        (["n", "y"], TWO | {"votes": ["n", "y", "", "z"]}, 'e2", advice of "gbm": no class "z"'),
        (["n", "y"], TWO | {"votes": ["", "y", "", ""], "scores": FINE}, "more than one"),
        (["n", "y"], TWO | {"scores": [0, 1, 1.5, 0]}, 'e2", advice of "gam"'),
        (["n", "y", "z"], TWO | {"scores": FINE}, "only with two classes"),
    ],
)
def test_a_bad_prediction_is_refused_whole(svc, stub, name, classes, fields, message):
    pool = svc.create_pool(name, experts=["gam", "gbm"], classes=classes)
    status, details = refusal(stub.Predict, pb.PredictRequest(pool=name, **fields))
    assert status == "INVALID_ARGUMENT"
    assert message in details
    assert (pool.stats().predicted, pool.stats().keys) == (0, 0)


def test_feedback_never_says_ok_and_does_nothing(svc, stub, name):
    pool = svc.create_pool(name, experts=["a"])
    status, details = refusal(stub.Feedback, pb.FeedbackRequest(pool=name, ids=["e"]))
    assert (status, details.split(":")[0]) == ("INVALID_ARGUMENT", "outcomes")
    status, details = refusal(stub.Feedback, pb.FeedbackRequest(pool="no", ids=["e"], values=[1]))
    assert (status, details) == ("NOT_FOUND", 'pool: there is no pool "no"')
    with pytest.raises(onlinesvc.InvalidInput, match="id is empty"):
        pool.feedback("", 1.0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"experts": []}, "at least one"),
        ({"experts": "ab"}, "give a list"),
        ({"experts": ["a", "a"]}, "used twice"),
        ({"experts": ["a" * 129]}, "limit of 128"),
        ({"experts": range(limits.EXPERTS + 1)}, "the limit is 10,000"),
        ({"classes": range(limits.OPTIONS + 1)}, "the limit is 10,000"),
        ({"experts": range(1001), "classes": range(1000)}, "the limit is 1,000,000"),
        ({"classes": ["only"]}, "at least two"),
        ({"classes": ["x", "y"], "arms": ["z"]}, "not both"),
        ({"rule": "hedg"}, 'did you mean "hedge"'),
        ({"rule": "halving"}, "halving"),
        ({"loss": "log"}, "log"),
        ({"rule": "hedge", "params": {"eta": -1}}, "eta"),
        ({"rule": "hedge", "params": {"eta": "fast"}}, "params"),
        ({"prior": [1]}, "1 weights for 2 experts"),
        ({"prior": {"a": 1}}, 'expert "b" needs a positive'),
        ({"wait": -1}, "wait"),
        ({"wait": math.nan}, "wait"),
        ({"unanswered": 0}, "wait: say after how many seconds"),
        ({"unanswered": "maybe", "wait": 1, "classes": ["x", "y"]}, 'unanswered: no class "maybe"'),
        ({"memory": 0}, "memory"),
        ({"max_pending": -1}, "max_pending"),
        ({"reward_range": (0, 1)}, "only a bandit"),
    ],
)
def test_bad_settings_create_nothing(svc, name, settings, message):
    with pytest.raises(onlinesvc.InvalidInput, match=message):
        svc.create_pool(name, **{"experts": ["a", "b"]} | settings)
    assert name not in svc.list_pools()


def test_a_request_past_the_limits_on_size_is_refused(svc, stub, name):
    svc.create_pool(name, experts=range(1000))
    ids = [str(n) for n in range(4001)]
    request = pb.PredictRequest(pool=name, ids=ids, experts=["0"], advice=np.ones(4001))
    assert "limit here is 4,000" in refusal(stub.Predict, request)[1]
    request = pb.PredictRequest(pool=name, ids=["x" * (limits.MESSAGE + 1)])
    assert refusal(stub.Predict, request)[0] == "RESOURCE_EXHAUSTED"


def test_new_keys_are_refused_past_the_limit(svc, name, monkeypatch):
    monkeypatch.setattr(limits, "KEYS", 2)
    pool = svc.create_pool(name, experts=["a"])
    pool.predict_many([1, 2], [[1], [1]], keys=["x", "y"])
    with pytest.raises(onlinesvc.Exhausted, match="the limit is 2"):
        pool.predict(3, [1], key="z")
    assert pool.predict(3, [1], key="x").value == 1


def test_a_review_page_past_the_limit_is_refused(svc, stub, name):
    svc.create_pool(name, experts=["a"])
    request = pb.ReviewRequest(pool=name, limit=limits.REVIEW + 1)
    assert refusal(stub.Review, request) == ("INVALID_ARGUMENT", "limit: at most 1,000")
