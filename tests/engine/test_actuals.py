"""Forecasts that are resolved by series and time."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import Status, limits
from onlinesvc.store.urls import open_store

DAYS = pd.date_range("2027-03-01", periods=12)


@pytest.fixture
def pool(svc, name):
    return svc.create_pool(name, experts=["a", "b"])


def issue(day, keys=("north", "south"), horizons=3):
    """One day's forecasts, as statsforecast gives them."""
    rows = [(key, DAYS[day + h], 10.0 + h, 20.0 + day) for key in keys for h in range(horizons)]
    return pd.DataFrame(rows, columns=["unique_id", "ds", "a", "b"])


def test_an_actual_resolves_every_forecast_for_its_series_and_time_once(pool):
    for day in range(3):
        pool.blend(issue(day))
    sent = {"at": ["2027-03-03"] * 3 + [dt.date(2027, 3, 1), ""], "keys": "north"}
    receipts = pool.actuals(outcomes=[11, 11, 12, np.inf, 1], **sent)
    assert [status.name for status in receipts.statuses] == [
        "APPLIED", "DUPLICATE", "CONFLICT", "INVALID", "INVALID",
    ]  # fmt: skip
    assert 'the actual of "north" at "2027-03-01": outcome' in receipts[3].cause
    stats = pool.stats()
    assert (stats.resolved, stats.pending, stats.duplicates, stats.conflicts) == (3, 15, 1, 1)
    assert pool.stats("north").experts["a"].loss == pytest.approx(2 / 3)
    later = pool.predict(None, {"a": 1, "b": 2}, key="north", at=DAYS[2])
    assert (pool.event(later.id).outcome, pool.event(later.id).at) == (11, str(DAYS[2]))


def test_a_retry_may_spell_its_time_in_another_way(pool):
    assert pool.predict("e", [1, 2], at=DAYS[0]) == pool.predict("e", [1, 2], at="2027-03-01")
    with pytest.raises(onlinesvc.AlreadyExists):
        pool.predict("e", [1, 2], at=DAYS[1])


def test_an_actual_that_comes_first_waits_for_all_its_forecasts(pool, monkeypatch):
    for outcome, status in ((5, Status.WAITING), (5, Status.WAITING), (6, Status.CONFLICT)):
        assert pool.actuals(at=7, outcomes=outcome).statuses == [status]
    pool.actuals(at=8, outcomes=5)
    for _ in range(2):
        pool.predict_many(None, np.ones((3, 2)), at=[7, 7, None])
    assert (pool.stats().resolved, pool.stats().waiting) == (4, 1)
    monkeypatch.setattr(limits, "WAITING", 1)
    assert pool.actuals(at=[9, 7], outcomes=[1, 5]).statuses == [Status.INVALID, Status.DUPLICATE]
    monkeypatch.setattr(limits, "WAITING_SECONDS", 0)
    assert pool.stats().waiting == 0
    assert pool.event(pool.predict(None, [1, 1], at=8).id).state == "pending"


def test_a_forecast_that_has_its_outcome_by_id_is_not_learned_again(pool):
    pool.predict_many(["x", "y", "z"], np.ones((3, 2)), at=[1, 1, 2])
    pool.feedback_many(["x", "z"], [5, 5])
    assert pool.actuals(at=[1, 2], outcomes=[5, 6]).statuses == [Status.APPLIED, Status.CONFLICT]
    assert pool.actuals(at=2, outcomes=5).statuses == [Status.DUPLICATE]
    assert pool.stats().resolved == 3


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_the_order_of_rows_and_the_size_of_calls_change_no_prediction(seed):
    random, found = np.random.default_rng(seed), []
    truth = issue(0, horizons=12).assign(y=random.normal(15, 3, 24))[["unique_id", "ds", "y"]]
    for shuffled in (False, True):
        with onlinesvc.local() as svc:
            pool, blends = svc.create_pool("p", experts=["a", "b"]), []
            for day in range(0, 9, 2):
                known, frame = truth[truth.ds < DAYS[day]], issue(day)
                if shuffled:
                    known, frame = (one.sample(frac=1, random_state=seed) for one in (known, frame))
                for _, rows in known.groupby("ds") if shuffled and seed % 2 else [(0, known)]:
                    pool.actuals(rows)
                blends += pool.blend(frame).sort_index()["blend"].tolist()
        found.append(blends)
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, dict, lambda c: pd.DataFrame(c).set_index("unique_id")]
)
def test_a_frame_comes_back_with_the_blend_and_may_be_sent_again(pool, form):
    columns = issue(0).assign(**{"a-lo-90": 0.0}).to_dict("list")
    columns["ds"] = [day.to_pydatetime() for day in columns["ds"]]
    blended = pool.blend(frame := form(columns))
    assert (type(blended), list(blended["blend"])) == (type(frame), [15, 15.5, 16] * 2)
    pool.actuals(form({"unique_id": ["north"] * 2, "ds": columns["ds"][:2], "y": [10.0, None]}))
    assert list(pool.blend(blended)["blend"]) == list(blended["blend"])
    assert (pool.stats().predicted, pool.stats().resolved) == (6, 1)
    with pytest.raises(onlinesvc.InvalidInput, match=r'no expert "bb".*did you mean "b"'):
        pool.blend(form(columns | {"bb": columns["b"]}))


def test_targets_are_forgotten_with_their_forecasts(tmp_path):
    with onlinesvc.local(url := f"sqlite:///{tmp_path}/pools.db") as svc:
        pool = svc.create_pool("p", experts=["a", "b"], memory=3)
        for day in range(9):
            pool.blend(issue(day))
            pool.actuals(at=DAYS[day], outcomes=[1, 2], keys=["north", "south"])
    store = open_store(url)
    kept = {name for piece in store.dump("pool:p") for name in piece.records if name[:3] == "at:"}
    store.close()
    pending = {f"at:2027-03-{day}\n{key}" for day in (10, 11) for key in ("north", "south")}
    assert kept == {"at:2027-03-09\nsouth", *pending}


def test_a_hosted_learner_gets_each_forecasts_own_features(svc, name):
    spec = {"kind": "river", "model": "linear_model.LinearRegression"}
    pool = svc.create_pool(name, experts={"line": svc.push_model(spec)}, rule="hedge")
    x = np.random.default_rng(0).normal(size=600)
    at = np.random.default_rng(1).permutation(600)
    pool.blend(pd.DataFrame({"ds": at, "x": x}))
    pool.actuals(at=at, outcomes=3 * x)
    assert pool.predict(features={"x": 1.0}).value == pytest.approx(3, abs=0.05)


def test_an_export_has_all_that_was_known_and_when(pool):
    pool.observe(["h1", "h2"], [[1, 3], [1, np.nan]], [0, 0], keys=["k", ""])
    pool.add("c")
    served = pool.predict_many(["x", "y"], {"a": [1, 2], "c": [5, 6]}, at=[8, 7]).values
    pool.actuals(at=8, outcomes=4)
    rows = pd.DataFrame(pool.export()).set_index("id").loc[["h1", "h2", "x", "y"]]
    assert rows["at"].tolist() == ["", "", "8", "7"]
    assert rows["learned_before"].tolist() == [0, 1, 2, 2]
    np.testing.assert_array_equal(rows["learned_as"], [1, 2, 3, np.nan])
    assert (rows["learned_time"] >= rows["time"]).tolist() == [True, True, True, False]
    np.testing.assert_array_equal(rows["advice:b"], [3, np.nan, np.nan, np.nan])
    weighted = sum(rows[f"advice:{n}"].fillna(0) * rows[f"weight:{n}"] for n in "abc")
    np.testing.assert_allclose(weighted + rows["correction"], rows["prediction"], atol=1e-6)
    assert (rows["correction"].iloc[0], rows["prediction"].tolist()[2:]) == (0, served.tolist())
