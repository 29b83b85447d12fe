from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from onlinesvc.analysis.backtest import replay
from onlinesvc.analysis.backtest.loading import load, overlap, sender
from onlinesvc.errors import InvalidInput, Refused
from tests.redis_servers import wait_until


def table(events, seed=0):
    numbers = np.random.default_rng(seed).normal(size=(events, 3))
    return dict(zip(["a", "b", "outcome"], numbers.T, strict=True))


def rows_of(columns, *ends):
    return {name: column[slice(*ends)] for name, column in columns.items()}


def with_ids(events):
    return table(events) | {"id": np.array([f"order-{n}" for n in range(events)])}


def serve(pool, ids, columns, answer=True):
    served = pool.predict_many(ids, {"a": columns["a"], "b": columns["b"]})
    if answer:
        pool.feedback_many(served.ids, columns["outcome"])


def assert_weights(pool, result):
    weights = pool.stats().weights
    assert_allclose([weights[e] for e in result.experts], list(result.weights.values()), atol=1e-9)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(sender, "_BATCH", 16)


def test_a_pool_ends_with_the_replays_weights(svc, name):
    result = replay(table(60), round=np.arange(60) // 7, key=["x", "NA", None] * 20)
    assert load(svc, name, result) == (60, 0)
    assert_weights(svc.pool(name), result)
    assert svc.pool(name).stats().keys == 2


def test_a_second_load_does_nothing_even_after_the_ids_are_forgotten(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], memory=1)
    columns = table(60)
    load(svc, name, replay(columns))
    saved_again = {n: [f"{v:.15g}" for v in columns[n]] for n in ["outcome", "b", "a"]}
    assert load(svc, name, replay(saved_again)) == (0, 60)
    assert pool.stats().resolved == 60


@pytest.mark.parametrize("at_first", [2, 40])
def test_a_grown_table_loads_its_new_rows_and_late_outcomes(svc, name, at_first):
    early = table(at_first + 3)
    early["outcome"][at_first:] = np.nan
    load(svc, name, replay(early))
    assert svc.pool(name).stats().pending == 3
    result = replay(table(60))
    assert load(svc, name, result) == (60 - at_first, at_first)
    assert load(svc, name, result) == (0, 60)
    stats = svc.pool(name).stats()
    assert (stats.resolved, stats.pending) == (60, 0)


def test_an_interrupted_load_goes_on(svc, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    result = replay(table(60))
    with pytest.raises(KeyboardInterrupt):
        load(svc, name, result, interrupt)
    assert load(svc, name, result) == (44, 16)


def test_another_table_is_learned_and_an_edited_one_is_refused(svc, name):
    load(svc, name, replay(table(60)))
    assert load(svc, name, replay(table(60, seed=1))) == (60, 0)
    edited = table(70)
    edited["a"][50] += 1
    with pytest.raises(Refused, match="could be learned twice"):
        load(svc, name, replay(edited))
    assert svc.pool(name).stats().resolved == 120


def test_votes_that_may_agree_by_chance_are_refused_until_vouched_for(svc, name):
    first, second = (
        replay({"a": ["x", "z", last], "b": ["z", "z", "x"], "outcome": ["x", "z", "x"]})
        for last in "xz"
    )
    assert load(svc, name, first) == (3, 0)
    with pytest.raises(Refused, match="--new"):
        load(svc, name, second)
    assert load(svc, name, second, new=True) == (3, 0)
    assert load(svc, name, second, new=True) == (0, 3)


def test_classes_match_a_pools_by_name(svc, name):
    pool = svc.create_pool(name, experts=["b", "a"], classes=["z", "x"], rule="bayes")
    result = replay({"a:x": [0.9, 0.2], "b:x": [0.5, 0.5], "y": ["x", "z"]}, rule="bayes")
    load(svc, name, result)
    assert_weights(pool, result)
    with pytest.raises(InvalidInput, match="predicts z, x, but the table has numbers"):
        load(svc, name, replay(table(5)))


@pytest.mark.parametrize(
    "label",
    [{"day": (np.datetime64("2024-01-01") + np.arange(60)).astype(str)}, {"id": np.arange(60)}],
    ids=["dates", "ids"],
)
def test_windows_that_overlap_teach_each_event_once(svc, name, label):
    whole = table(60) | label
    for rows, expected in [(slice(40), (40, 0)), (slice(25, 60), (20, 15))]:
        assert load(svc, name, replay({n: c[rows] for n, c in whole.items()})) == expected
    assert_weights(svc.pool(name), replay(whole))


def test_other_events_of_the_same_date_and_equal_rows_are_all_learned(svc, name):
    for seed in range(2):
        twice = {n: np.tile(column, 2) for n, column in table(20, seed).items()}
        assert load(svc, name, replay(twice | {"day": ["2024-01-01"] * 40})) == (40, 0)


def test_votes_with_ids_are_all_learned_though_they_agree(svc, name):
    for ids in (["v1", "v2"], ["v3", "v4"]):
        votes = {"id": ids, "a": ["x", "z"], "b": ["z", "z"], "outcome": ["x", "z"]}
        assert load(svc, name, replay(votes)) == (2, 0)


def test_rows_keep_the_files_ids_and_open_ones_stay_pending(svc, name):
    columns = with_ids(20)
    columns["outcome"][[5, 19]] = np.nan
    assert load(svc, name, replay(columns)) == (18, 0)
    pool = svc.pool(name)
    assert pool.export()["id"] == columns["id"].tolist()
    assert pool.feedback("order-19", 1.0).status.name == "APPLIED"
    columns["outcome"][5] = 2.0
    assert load(svc, name, replay(columns)) == (1, 18)
    assert (pool.stats().resolved, pool.event("order-5").outcome) == (20, 2)


def test_rows_that_were_served_live_are_not_learned_again(svc, name):
    pool, columns = svc.create_pool(name, experts=["a", "b"]), with_ids(40)
    serve(pool, columns["id"][10:20], rows_of(columns, 10, 20))
    serve(pool, columns["id"][20:25], rows_of(columns, 20, 25), answer=False)
    assert load(svc, name, replay(columns)) == (30, 10)
    assert (pool.stats().predicted, pool.stats().resolved) == (40, 40)


@pytest.mark.parametrize("memory", [1, 1000])
@pytest.mark.parametrize("more", [np.linspace(0.1, 0.9, 40), ["fine"] * 40, ["2024-05-01"] * 40])
def test_one_more_column_makes_no_row_new(svc, name, more, memory):
    svc.create_pool(name, experts=["a", "b"], memory=memory)
    load(svc, name, replay(with_ids(40)))
    assert load(svc, name, replay(with_ids(40) | {"more": more})) == (0, 40)


def test_series_and_times_are_the_ids_that_a_client_would_give(svc, name):
    days = pd.date_range("2024-01-01", periods=10).repeat(2)
    columns = table(20) | {"shop": ["x", "z"] * 10, "day": days.strftime("%Y-%m-%d")}
    columns["outcome"][-1] = np.nan
    load(svc, name, replay(columns, key="shop"))
    assert svc.pool(name).feedback(("z", days[-1]), 1.0).status.name == "APPLIED"


@pytest.mark.parametrize("answer", [True, False], ids=["resolved", "pending"])
@pytest.mark.parametrize("make", [table, with_ids])
@pytest.mark.parametrize("decimals", [2, 17])
def test_rows_that_the_pool_knows_by_other_ids_are_refused(svc, name, make, answer, decimals):
    pool, columns = svc.create_pool(name, experts=["a", "b"]), make(40)
    serve(pool, None, rows_of(columns, 30, 33), answer)
    columns |= {n: columns[n].round(decimals) for n in ("a", "b", "outcome")}
    with pytest.raises(Refused, match=r"row 30: .* could be learned twice"):
        load(svc, name, replay(columns))
    assert pool.stats().predicted == 3
    assert load(svc, name, replay(rows_of(columns, 30))) == (30, 0)


@pytest.mark.parametrize(("column", "cause"), [("a", "other advice"), ("outcome", "another out")])
def test_an_id_with_other_numbers_is_refused_before_anything_is_learned(svc, name, column, cause):
    load(svc, name, replay(rows_of(with_ids(60), 40, 60)))
    edited = with_ids(60)
    edited[column][50] += 1
    with pytest.raises(Refused, match=f'"order-50" with {cause}'):
        load(svc, name, replay(edited))
    assert svc.pool(name).stats().resolved == 20


def test_more_events_than_can_be_compared_are_refused(svc, name, monkeypatch):
    monkeypatch.setattr(overlap, "_MOST_SUSPECTS", 10)
    serve(svc.create_pool(name, experts=["a", "b"]), None, table(11), answer=False)
    with pytest.raises(Refused, match="has 11 events with other ids"):
        load(svc, name, replay(table(5, seed=1)))
    assert load(svc, name, replay(table(5, seed=1)), new=True) == (5, 0)


def test_an_id_on_two_rows_is_refused(svc, name):
    with pytest.raises(InvalidInput, match='row 0: the id "7" is on 2 rows'):
        load(svc, name, replay(table(3) | {"id": ["7", "8", "7.0"]}))
    result = replay(table(3) | {"id": [7, 8, 7], "part": [0.5, 0.5, 1.5]}, id=["id", "part"])
    assert load(svc, name, result) == (3, 0)


def test_rows_that_may_have_been_forgotten_are_refused_unless_they_are_later(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], memory=1)
    whole = table(90) | {"day": (np.datetime64("2024-01-01") + np.arange(90)).astype(str)}
    load(svc, name, replay(rows_of(whole, 60)))
    wait_until(lambda: len(pool.export()["id"]) < 40, "forgetting")
    with pytest.raises(Refused, match="has forgotten"):
        load(svc, name, replay(rows_of(whole, 10, 70)))
    assert load(svc, name, replay(rows_of(whole, 60, 90))) == (30, 0)


def test_a_load_by_the_first_release_goes_on(svc, name):
    # The source and the mark that release 0.1.0 committed for these rows.
    pool, columns = svc.create_pool(name, experts=["a", "b"]), table(30)
    position = {
        "source": "replay-dd91bd216617b11ae2a9",
        "mark": "5994c49963f560fa236c82d1be061337231c32a02879b4c4cf154034b1b04b00",
    }
    first = rows_of(columns, 20)
    pool.observe(None, {"a": first["a"], "b": first["b"]}, first["outcome"], **position)
    assert load(svc, name, replay(columns)) == (10, 20)


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(3, 40)), min_size=2, max_size=4),
    st.sampled_from([1, 25, 1000]),
    st.sampled_from([table, with_ids]),
)
def test_no_windows_of_one_history_teach_a_row_twice(svc, name, windows, memory, make):
    pool, taught = svc.create_pool(name, experts=["a", "b"], memory=memory), set()
    try:
        for start, length in windows:
            with suppress(Refused):
                load(svc, name, replay(rows_of(make(80), start, start + length)))
                taught.update(range(start, start + length))
            assert pool.stats().resolved == len(taught)
    finally:
        svc.delete_pool(name)
