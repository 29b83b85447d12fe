"""However a program holds its data, it gets the same answer."""

import asyncio
import inspect
import subprocess
import sys
from collections import namedtuple
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import Status, limits, wire
from onlinesvc.client.rows import Rows
from onlinesvc.v1 import service_pb2 as pb

COLUMNS = {"b": [3.0, None], "a": [1, 5]}


@pytest.mark.parametrize(
    "advice",
    [
        COLUMNS,
        [[1, 3], [5, None]],
        np.array([[1, 3], [5, np.nan]], np.float32),
        pd.DataFrame(COLUMNS, index=[7, 3]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS),
        [{"a": 1, "b": 3}, {"a": 5}],
    ],
)
def test_numbers_may_come_in_any_table(svc, name, advice):
    pool = svc.create_pool(name, experts=["a", "b"], wait=timedelta(hours=1))
    predictions = pool.predict_many(pd.Series([1, 2], index=[7, 3]), advice)
    assert predictions.values.tolist() == [2, 5]
    assert [one.asleep for one in predictions] == [(), ("b",)]
    assert pool.feedback_many([1.0, np.int64(2)], pl.Series([2, 5])).counts == {Status.APPLIED: 2}


@pytest.mark.parametrize(
    "advice",
    [
        {"a": [[0.8, 0.2], [0, 1]], "b": [1, None]},
        {"a": np.array([0.2, 1.0]), "b": ["1", None]},
        {"a": [{0: 0.8, 1: 0.2}, {1: 1}], "b": [True, None]},
        np.array([[[0.8, 0.2], [0, 1]], [[0, 1], [np.nan, np.nan]]]),
        np.array([[0.2, 1], [1, np.nan]]),
        [[0.2, "1"], [[0, 1], None]],
        pd.DataFrame({"a:1": [0.2, 1], "a:0": [0.8, 0], "b": ["1", None]}),
    ],
)
def test_classes_may_come_in_any_form(svc, name, advice):
    pool = svc.create_pool(name, experts=["a", "b"], classes=[0, 1])
    predictions = pool.predict_many(["x", "y"], advice)
    assert predictions.probabilities == pytest.approx(np.array([[0.4, 0.6], [0, 1]]), abs=1e-9)
    assert pool.feedback_many(["x", "y"], [True, 1.0]).counts == {Status.APPLIED: 2}


@pytest.mark.parametrize(
    ("advice", "message"),
    [
        ([[1, 2, 3]], r"shape \(1, 3\)"),
        ([[1, 2], [3, 4]], "2 rows for 1 ids"),
        ({"a": ["high"]}, 'advice of "a": expected numbers'),
        ({"a": 1}, 'advice of "a": shape'),
        ({"a": np.array(["2020-01-01"], "datetime64[D]")}, "expected numbers"),
    ],
)
def test_a_wrong_shape_or_type_is_named(svc, name, advice, message):
    with pytest.raises(onlinesvc.InvalidInput, match=message):
        svc.create_pool(name, experts=["a", "b"]).predict_many(["e"], advice)


def test_ids_are_made_when_there_are_none(svc, name):
    pool = svc.create_pool(name, experts=["a"])
    ids = [pool.predict(advice={"a": 1}).id, *pool.predict_many(None, [[1], [2]]).ids]
    assert pool.feedback_many(ids, [1, 1, 2]).counts == {Status.APPLIED: 3}
    assert len(pool.predict_many([], [])) == len(pool.feedback_many([], [])) == 0


def test_a_handle_catches_up_with_a_change_made_elsewhere(svc, name):
    pool = svc.create_pool(name, experts=["a"])
    svc.pool(name).add("b")
    assert pool.predict_many(["e"], [[1, 3]]).values == pytest.approx([2])


def test_a_large_batch_is_split_and_keeps_its_order(svc, name):
    pool = svc.create_pool(name, experts=["a"])
    values = np.arange(45_000.0)
    with pytest.raises(onlinesvc.InvalidInput, match="used twice"):
        pool.predict_many([*range(44_999), 0], values[:, None])
    served = pool.predict_many(range(45_000), values[:, None]).values
    assert np.allclose(served, values, rtol=1e-12, atol=0)
    assert pool.feedback_many(range(45_000), values).counts == {Status.APPLIED: 45_000}
    assert (pool.export()["outcome"] == values).all()


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(1, 10))
def test_cuts_cover_every_row_and_never_part_a_round(sizes, most):
    rounds = np.repeat(np.arange(len(sizes)), sizes)
    parts = [rounds[cut] for cut in Rows(["e"] * len(rounds)).cuts(most, rounds)]
    assert np.concatenate(parts).tolist() == rounds.tolist()
    assert sum(len(set(part)) for part in parts) == len(sizes)
    assert all(len(part) <= most or len(set(part)) == 1 for part in parts)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5))
def test_joined_requests_split_back_into_the_same(sizes):
    requests = []
    for size in sizes:
        request = pb.PredictRequest(pool="p", experts=["a", "b"], ids=map(str, range(size)))
        wire.fill(request, "advice", np.arange(2.0 * size))
        requests.append(request)
    assert len({wire.layout(request) for request in requests}) == 1
    assert wire.split(wire.join(requests), sizes) == requests


def test_the_asyncio_client_has_the_same_methods(svc, name):
    async def use():
        async with onlinesvc.connect_async(svc.address) as client:
            pool = await client.create_pool(name, experts=["a", "b"])
            value = (await pool.predict("e", {"a": 1, "b": 3})).value
            return value, (await pool.feedback("e", 1)).status, (await pool.stats()).resolved

    assert asyncio.run(use()) == (2, Status.APPLIED, 1)
    blocking, awaiting = onlinesvc.Pool.predict, onlinesvc.AsyncPool.predict
    assert inspect.signature(blocking) == inspect.signature(awaiting)
    assert inspect.iscoroutinefunction(awaiting)


def test_every_public_name_exists_and_the_client_imports_little():
    assert all(getattr(onlinesvc, name) for name in onlinesvc.__all__)
    program = "import sys, onlinesvc; onlinesvc.connect(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"river", "redis", "polars", "scipy", "onlinesvc.server", "onlinesvc.core"}


def test_a_change_made_elsewhere_never_gives_a_column_to_another_name(svc, name):
    def start():
        bandit = svc.create_pool(f"{name}.b", arms=["x", "y"], unanswered="ignore")
        return svc.create_pool(name, experts=["a", "b"]), bandit

    for pool, new, old in zip(start(), "cz", "ax", strict=True):
        pool.add(new)
        pool.retire(old)
    pool, bandit = start()
    with pytest.raises(onlinesvc.InvalidInput):
        pool.predict("bad", [1, 2, 3, 4])
    pool.predict("e", [1, 2])
    assert pool.event("e").advice == {"b": 2}
    assert bandit.choose("e", eligible=[False, True]).arm == "y"


@pytest.mark.parametrize(
    "eligible",
    [
        pd.DataFrame({"y": [False] * 20, "x": [True] * 20}),
        {"y": False, "x": True},
        [{"x": True}] * 20,
        [[True, False]] * 20,
        np.array([[True, False]]),
        [{"x"}] * 20,
        {"x"},
        "x",
    ],
)
def test_eligible_arms_may_come_in_any_form(svc, name, eligible):
    pool = svc.create_pool(name, arms=["x", "y"], unanswered="ignore")
    assert set(pool.choose_many(20, eligible=eligible).arms) == {"x"}
    assert pool.choose(eligible={"x": False, "y": True}).probability == 1


def test_whatever_has_labels_is_read_by_them(svc, name):
    churn = svc.create_pool(f"{name}.c", experts=["a"], classes=["stay", "leave"])
    chances = pd.DataFrame({"leave": [0.9], "stay": [0.1]})
    assert churn.predict_many(None, {"a": chances}).labels == ["leave"]
    assert churn.predict(None, {"a": chances.iloc[0]}).label == "leave"

    pool = svc.create_pool(
        name, experts=["a", "b"], prior=pd.Series({"b": 9, "a": 1}), rule="hedge"
    )
    for row in (pd.Series({"b": 10, "a": 0}), namedtuple("Row", "b a")(10, 0)):
        assert pool.predict(None, row).value == pool.predict_many(None, [row]).values[0] == 9
    assert pool.predict_many(None, np.ma.masked_equal([[1, -9999]], -9999)).values == [1]


def test_floats_that_could_be_votes_or_probabilities_are_refused(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], classes=[1, 0])
    with pytest.raises(onlinesvc.InvalidInput, match="votes or probabilities"):
        pool.predict_many(None, pd.DataFrame({"a": [1, 0, None], "b": [1, 0, 0]}))
    assert pool.predict_many(None, pd.DataFrame({"a": [1.0, 0.2]})).labels == ["0", "1"]


def test_an_id_is_the_same_in_any_container(svc, name):
    pool = svc.create_pool(name, experts=["a"], classes=[0, 1])
    times = pd.date_range("2024-01-01", periods=2, unit="ns")
    pool.predict_many(times, {"a": [0.5, 0.5]}, features={"when": times})
    assert pool.feedback_many(times.values, np.float32([0, 1])).counts == {Status.APPLIED: 2}
    assert pool.feedback(times.values[1], np.float32(1)).status == Status.DUPLICATE
    assert pool.predict(b"k1", {"a": 0.5}).id == "k1"


@pytest.mark.parametrize(
    "call",
    [
        lambda pool: pool.predict_many(None),
        lambda pool: pool.predict_many(None, {"a": 1.0}),
        lambda pool: pool.predict_many({"x", "y"}, [[1], [2]]),
        lambda pool: pool.predict(2.0**60, {"a": 1}),
        lambda pool: pool.predict("\ud800", {"a": 1}),
        lambda pool: pool.predict("e", {"a": 10**400}),
        lambda pool: pool.predict_many([1, 2], [[1], [2]], features={"f": [b"x", "y"]}),
        lambda pool: pool.feedback_many([1, 2], [[1], [2, 3]]),
        lambda pool: pool.feedback("\ud800", 1.0),
        lambda pool: pool.observe(None, [[1]], 1),
        lambda pool: pool.observe(None, [[1]], [1], offset=-1),
    ],
)
def test_any_unusable_value_raises_our_own_error(svc, name, call):
    with pytest.raises(onlinesvc.InvalidInput):
        call(svc.create_pool(name, experts=["a"]))


def test_text_is_measured_in_bytes_when_a_batch_is_cut():
    rows = Rows(["e"] * 500, columns={"texts": np.full((500, 1), "語" * 50_000, object)})
    assert all(150_000 * len(rows.ids[cut]) < limits.MESSAGE for cut in rows.cuts())
