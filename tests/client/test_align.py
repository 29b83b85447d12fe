"""Labelled rows are matched by their labels, whichever argument they are."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import onlinesvc
from onlinesvc import Status
from onlinesvc.client import encode
from onlinesvc.client.roster import Roster
from onlinesvc.v1 import service_pb2 as pb

DAYS = pd.date_range("2024-01-01", periods=4, name="day")
INDEXES = {
    "days": DAYS,
    "instants": DAYS.tz_localize("Europe/Berlin"),
    "default": pd.RangeIndex(4),
    "filtered": pd.Index([9, 2, 5, 7]),
    "text": pd.Index(list("wxyz")),
    "levels": pd.MultiIndex.from_product([["n", "s"], DAYS[:2]], names=["store", "day"]),
}
ORDERS = st.permutations(range(4))
POOL = pb.Pool(name="p", experts=[pb.Expert(name="a"), pb.Expert(name="b")])


def table(index=DAYS):
    numbers = {name: np.arange(4.0) + 10 * at for at, name in enumerate("abfy")}
    return pd.DataFrame(numbers | {"id": list("ijkl"), "key": list("pqrs")}, index).assign(
        round=[1, 1, 1, 2]
    )


def sent(ids, advice, outcomes, features=None, keys=None, rounds=None):
    both = encode.history(Roster(POOL, POOL), ids, advice, features, keys, outcomes, rounds)
    return {name: np.array(one).tolist() for rows in both for name, one in rows.columns.items()}


def plain(frame):
    columns = (frame[["a", "b"]], frame.y, frame[["f"]], frame.key, frame["round"])
    advice, outcomes, features, keys, rounds = (one.to_numpy() for one in columns)
    return sent(None, advice, outcomes, features, keys, rounds)


@pytest.mark.parametrize("index", INDEXES)
@given(ORDERS, st.lists(ORDERS, min_size=6, max_size=6), st.sampled_from(["none", "series"]))
def test_the_order_of_no_later_argument_matters(index, first, orders, ids):
    frame = table(INDEXES[index]).iloc[first]
    a, b, y, f, key, round_ = (frame.iloc[order] for order in orders)
    ids, a = (None, frame) if ids == "none" else (frame.id, a)
    got = sent(ids, {"a": a.a, "b": b.b}, y.y, f[["f"]], key.key, round_["round"])
    assert got == plain(frame)


@pytest.mark.parametrize("index", sorted(INDEXES.keys() - {"default"}))
@given(st.lists(ORDERS, min_size=5, max_size=5))
def test_an_index_that_has_the_ids_is_matched_to_them(index, orders):
    frame = table(INDEXES[index])
    a, y, f, key, round_ = (frame.iloc[order] for order in orders)
    got = sent(list(frame.index), a[["a", "b"]], y.y, f[["f"]], key.key, round_["round"])
    assert got == plain(frame)


def test_labels_match_in_any_spelling_level_or_order_of_levels():
    frame, panel = table(), table(INDEXES["levels"])
    zoned, advice = table(INDEXES["instants"]), frame[["a", "b"]].to_numpy()
    for ids, rows, outcomes in [
        (None, frame[["a", "b"]], frame.y[::-1].rename(lambda day: str(day.date()))),
        (None, zoned[["a", "b"]], zoned.y[::-1].tz_convert("UTC")),
        (None, panel[["a", "b"]], panel.y[::-1].swaplevel()),
        (None, frame[["a", "b"]], frame[["y"]][::-1]),
        (list("ijkl"), advice, frame.set_index(["round", "id"]).y[::-1]),
        (list("ijkl"), advice, frame.set_index("id").y[::-1].to_dict()),
        (pl.Series(DAYS), advice, frame.y[::-1]),
        (range(4), advice, table(pd.RangeIndex(4, name="id")).y[::-1]),
    ]:
        assert sent(ids, rows, outcomes)["values"] == [30, 31, 32, 33]


def test_what_has_no_labels_goes_by_position():
    frame = table(INDEXES["filtered"])
    for ids, outcomes in [(None, frame.y.reset_index(drop=True)), ([2, 3, 4, 5], frame.y.values)]:
        assert sent(ids, frame[["a", "b"]], outcomes)["values"] == [30, 31, 32, 33]
    grouped = pd.Series([5, 6], pd.MultiIndex.from_arrays([["n", "s"], [1, 0]]))
    assert sent([0, 1], [[0, 0]] * 2, grouped)["values"] == [5, 6]
    assert sent([1, 0], [[0, 0]] * 2, pd.Series([5, 6]))["values"] == [5, 6]


@pytest.mark.parametrize(
    ("ids", "advice", "outcomes", "message"),
    [
        (None, DAYS, DAYS.shift(1), 'outcomes: its index lacks "2024-01-01", which is in advice'),
        (None, DAYS, INDEXES["instants"], "its index lacks"),
        (None, list("aabb"), list("bbaa"), "twice"),
        (list("wxyv"), list("wxyz"), list("wxyz"), 'advice: its index lacks "v", which is in ids'),
        (range(4), [3, 1, 2, 0], [3, 1, 2, 0], "could be row numbers"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(ids, advice, outcomes, message):
    with pytest.raises(onlinesvc.InvalidInput, match=message):
        sent(ids, table(advice)[["a", "b"]], table(outcomes).y)


def test_every_call_matches_by_label(svc, name):
    frame = table()
    pool = svc.create_pool(name, experts=["a"], rule="hedge")
    pool.observe(None, frame[["a"]], frame.y[::-1])
    assert pool.predict_many(DAYS, frame[["a"]][::-1]).values == pytest.approx([0, 1, 2, 3])
    pool.feedback_many(pd.Series(DAYS, frame.id), frame.set_index("id").y[::-1])
    assert pool.export()["outcome"].tolist() == [30, 31, 32, 33] * 2

    bandit = svc.create_pool(f"{name}.b", arms=["x", "y"], unanswered="ignore")
    mask = pd.DataFrame({"x": [True, True, False, True], "y": [False, False, True, False]}, DAYS)
    lists = pd.Series([["x"], ["x"], ["y"], ["x"]], DAYS)
    for ids, eligible in [(frame.id, mask), (frame.key, lists), (frame.a, dict(mask[::-1]))]:
        eligible = eligible if isinstance(eligible, dict) else eligible[::-1]
        assert bandit.choose_many(ids, eligible=eligible).arms == list("xxyx")
    for arms in (pd.Series({"x": False, "y": True}), pd.Series(["y"], [7])):
        assert bandit.choose_many(2, eligible=arms).arms == ["y", "y"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_the_rows_of_a_frame_are_ids_or_keys(svc, name, kind):
    pool = svc.create_pool(name, experts=["a"])
    pairs = kind({"store": ["n", "s"], "item": [1, 2]})
    ids = pool.predict_many(pairs, [[1], [2]], keys=pairs[["store"]]).ids
    assert (ids, pool.export()["key"]) == (["('n', 1)", "('s', 2)"], ["n", "s"])


def test_a_level_of_an_index_is_a_column_if_it_is_asked_for(svc, name):
    frame = table()
    model = svc.push_model(LinearRegression().fit(frame[["f"]], frame.y), name)
    pool = svc.create_pool(name, experts={"a": None, "line": model}, label_budget=1)
    indexed = frame.set_index(["a", "f"], append=True)
    served = pool.predict_many(None, indexed[[]], features=indexed[["b"]])
    event = pool.event(served.ids[1])
    assert event.advice == pytest.approx({"a": 1, "line": 31})
    assert event.features == {"f": 21, "b": 11}


def test_classes_and_arms_are_matched_in_any_spelling(svc, name):
    first, second = pd.Timestamp("2024-01-01"), date(2024, 1, 2)
    pool = svc.create_pool(name, experts=["a"], classes=[first, second, "(np.int64(1), 'x')"])
    advice = {"a": [first.date(), {pd.Timestamp(second): 1}, "(1, 'x')"]}
    assert pool.predict_many(["i", "j", "k"], advice).labels == pool.classes
    receipts = pool.feedback_many(["i", "j", "k"], [first.date(), pd.Timestamp(second), (1, "x")])
    assert receipts.counts == {Status.APPLIED: 3}

    bandit = svc.create_pool(f"{name}.b", arms=[first, second], unanswered="ignore")
    assert bandit.choose(eligible=[first.date()]).arm == str(first)
    binary = svc.create_pool(f"{name}.c", experts=["a"], classes=[0, 1])
    assert binary.predict(None, {"a": pd.Series({1: 0.9, 0: 0.1})}).label == "1"


def test_the_empty_text_travels_apart_from_a_gap():
    rows = encode.events(Roster(POOL, POOL), None, None, {"t": ["", None, "x"]}, None, None)
    assert rows.write(pb.PredictRequest(), slice(None)).texts == ["\0", "", "x"]


def test_a_mistake_is_raised_even_if_the_ids_can_be_read_only_once(svc, name):
    with pytest.raises(onlinesvc.InvalidInput, match="1 rows for 2 ids"):
        svc.create_pool(name, experts=["a"]).predict_many(iter("ij"), [[1]])
