import numpy as np
import pytest
from numpy.testing import assert_allclose

from onlinesvc.analysis.backtest import loading, replay
from onlinesvc.analysis.backtest.loading import load
from onlinesvc.errors import InvalidInput, Refused


def table(events, seed=0):
    numbers = np.random.default_rng(seed).normal(size=(events, 3))
    return dict(zip(["a", "b", "outcome"], numbers.T, strict=True))


def assert_weights(pool, result):
    weights = pool.stats().weights
    assert_allclose([weights[e] for e in result.experts], list(result.weights.values()), atol=1e-9)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(loading, "_BATCH", 16)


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
    result = replay(table(60))
    assert load(svc, name, result) == (60 - at_first, at_first)
    assert load(svc, name, result) == (0, 60)
    assert_weights(svc.pool(name), result)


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
    with pytest.raises(Refused, match="then differs"):
        load(svc, name, replay(edited))
    assert svc.pool(name).stats().resolved == 120


def test_tables_of_votes_that_start_alike_are_told_apart(svc, name):
    for last in "xz":
        votes = {"a": ["x", "z", last], "b": ["z", "z", "x"], "outcome": ["x", "z", "x"]}
        assert load(svc, name, replay(votes)) == (3, 0)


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


def test_votes_of_one_date_that_agree_by_chance_are_all_learned(svc, name):
    for first in "xz":
        votes = {"a": [first, "z", "x"], "b": ["z", "z", "x"], "outcome": ["x", "z", "x"]}
        assert load(svc, name, replay(votes | {"day": ["2024-01-01"] * 3})) == (3, 0)
