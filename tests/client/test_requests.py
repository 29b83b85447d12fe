"""What the client puts on the wire for features and bandits, and how it reads their exports."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import onlinesvc
from onlinesvc import wire
from onlinesvc.client import encode, singles
from onlinesvc.client.export import read_export
from onlinesvc.client.results import Predictions
from onlinesvc.client.roster import Roster
from onlinesvc.v1 import service_pb2 as pb

NAN = float("nan")


def bandit(*arms, rule="auto"):
    members = [pb.Arm(name=arm) for arm in arms]
    return pb.Pool(arms=members, experts=[pb.Expert(name="m")], rule=rule, reward_range=[-1, 2])


def sent(ids, advice=None, features=None, current=None, pool=None):
    pool = pool or bandit("x", "7")
    rows = encode.events(Roster(pool, pool), ids, advice, features, None, None, current=current)
    return rows.write(pb.PredictRequest(), slice(None))


VECTORS = {"age": [31, 40], "text": [[0.5, 1.0], None]}


@pytest.mark.parametrize(
    "features",
    [
        VECTORS,
        pd.DataFrame(VECTORS),
        pl.DataFrame(VECTORS),
        pl.DataFrame(VECTORS, schema_overrides={"text": pl.Array(pl.Float64, 2)}),
        {"age": [31, 40], "text": np.array([[0.5, 1], [NAN, NAN]])},
        [{"age": 31, "text": np.array([0.5, 1])}, {"age": 40}],
    ],
)
def test_a_column_of_vectors_becomes_numbered_features(features):
    request = sent(2, features=features)
    assert request.number_names == ["age", "text_0", "text_1"]
    np.testing.assert_equal(request.numbers[:], [31, 0.5, 1, 40, NAN, NAN])


@pytest.mark.parametrize("vector", [[0.5], (0.5,), np.float32([0.5]), pd.Series([0.5])])
def test_one_event_may_have_a_vector(vector):
    pool = bandit("x")
    request = singles.event(Roster(pool, pool), "e", None, {"v": vector}, None, None)
    assert (request.number_names, request.numbers) == (["v_0"], [0.5])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1, 2], [1]], "differ in length"),
        ([[1, 2], 3], "differ in length"),
        ([["1", "2"], ["3", "4"]], "not text"),
        (np.zeros((2, 2, 2)), "one value or one vector"),
        ([[0] * 10_001] * 2, "over the limit"),
    ],
)
def test_what_is_no_vector_of_numbers_is_refused(column, message):
    with pytest.raises(onlinesvc.InvalidInput, match=f'feature "v": .*{message}'):
        sent(2, features={"v": column})


def test_the_current_arm_is_one_for_all_or_a_column():
    assert sent(2, current="x").current == ["x", "x"]
    assert sent(["a", "b"], current=pd.Series({"b": 7.0, "a": None})).current == ["", "7"]


@pytest.mark.parametrize(("rule", "unnamed"), [("auto", NAN), ("exp4", 0)])
def test_an_arm_left_out_of_advice_has_no_estimate_and_no_probability(rule, unnamed):
    request = sent(2, {"m": [{7: 1}, [0.25, 0.75]]}, pool=bandit("x", "7", rule=rule))
    np.testing.assert_equal(request.advice[:], [unnamed, 1, 0.25, 0.75])


def test_a_bandits_export_has_distributions_features_and_the_range():
    def page(ids, distribution, *features):
        drawn = pb.PredictResponse(labels=["x"] * len(ids), probabilities=[0.5] * len(ids))
        return pb.EventPage(
            ids=ids, predictions=drawn, distribution=distribution, features=features
        )

    numbers = pb.PredictRequest(ids=["b"], number_names=["age", "shop"], numbers=[31, 7])
    texts = pb.PredictRequest(ids=["c", "d"], text_names=["shop"], texts=["n", wire.EMPTY_TEXT])
    pages = [
        page(["a", "b"], [NAN, NAN, 0.5, 0.5], numbers),
        page(["c", "d"], [0.5, 0, 0.25, 0.25] * 2, texts),
    ]
    columns = read_export(bandit("x", "y", "z", "y"), pages)
    expected = {
        "probability:y": [NAN, 0.5, 0.25, 0.25],
        "probability:z": [NAN, 0, 0.25, 0.25],
        "feature:age": [NAN, 31, NAN, NAN],
        "feature:shop": [None, "7", "n", ""],
        "reward_low": [-1] * 4,
        "reward_high": [2] * 4,
    }
    np.testing.assert_equal({name: list(columns[name]) for name in expected}, expected)


def test_caps_and_costs_are_set_by_name(svc, name):
    settings = {"experts": ["a", "b"], "classes": [0, 1]}
    with pytest.raises(onlinesvc.InvalidInput, match='"c" is not one of the experts'):
        svc.create_pool(name, **settings, caps={"c": 0})
    pool = svc.create_pool(name, **settings, caps={"b": 0}, costs={1.0: 20})
    pool.add("c", cap=0.05)
    pool.cap("b", 1)
    assert [expert.cap for expert in pool.stats().experts.values()] == [1, 1, 0.05]
    assert pool.predict("e", {"a": 0.1}).label == "1"
    pool.feedback("e", 1)
    assert pool.stats().classes["1"].recall == 1
    pool.update(costs={})
    assert pool.predict(None, {"a": 0.1}).label == "0"


def test_an_event_is_told_only_of_the_experts_that_failed_on_it():
    reply = pb.PredictResponse(values=[1, 2], experts="ab", asleep=[0, 0, 0, 1], failed=["b"])
    assert [one.failed for one in Predictions(["e", "f"], [reply])] == [(), ("b",)]


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_one_text_does_not_turn_a_bandits_numbers_into_categories(table):
    with pytest.raises(onlinesvc.InvalidInput, match=r'"age": it has both numbers \(31\) and text'):
        sent(["e", "f"], features=table({"age": [31, "n/a"]}))
    assert sent(["e", "f"], features=table({"city": [NAN, "Lyon"]})).texts == ["", "Lyon"]


def test_a_frame_with_one_name_twice_is_refused():
    with pytest.raises(onlinesvc.InvalidInput, match='two columns named "x"'):
        sent(["e"], features=pd.DataFrame([[1, 2]], columns=["x", "x"]))
