"""A replay, a load and a pool that is fed day by day agree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from onlinesvc.analysis.backtest import replay
from onlinesvc.analysis.backtest.loading import load, sender
from onlinesvc.analysis.tables import write_table
from onlinesvc.errors import InvalidInput
from tests.analysis.backtest.panels import hub, walks

EXPERTS = ["Naive", "Up", "Down"]


def daily_job(pool, frame, history=None):
    """The blend for each row."""
    actuals = (frame if history is None else history).drop_duplicates(["unique_id", "ds"])
    blends = []
    for cutoff, forecasts in frame.groupby("cutoff"):
        pool.actuals(actuals[actuals.ds <= cutoff])
        blends.append(pool.blend(forecasts.drop(columns="y")).blend)
    return pd.concat(blends).sort_index()


def assert_served_as(pool, result):
    export = pool.export()
    assert_allclose(np.sort(export["prediction"]), np.sort(result.served[:, 0]), rtol=1e-9)
    assert pool.stats().weights == pytest.approx(result.weights)


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_replay_gives_the_predictions_of_a_pool_fed_by_the_calendar(svc, name, step):
    frame = walks(12, 8, 3, step)
    frame["unique_id"] = frame.unique_id.str[1:].astype(int)
    live = daily_job(svc.create_pool(name, experts=EXPERTS), frame.sample(frac=1, random_state=0))
    assert_allclose(replay(frame).predictions, live, rtol=1e-9)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (walks(), {}),
        (walks(horizon=1), {}),
        (walks(), {"delay": "2d"}),
        (hub(walks(freq="W-SAT")), {"loss": "square"}),
        (walks().drop(columns=["ds", "cutoff"]), {"delay": 3, "round": np.arange(72) // 4}),
    ],
)
def test_a_load_goes_by_the_replays_calendar_once(svc, name, table, options):
    result = replay(table, **options)
    assert load(svc, name, result) == (result.events, 0)
    assert load(svc, name, result) == (0, result.events)
    assert_served_as(svc.pool(name), result)


@pytest.mark.parametrize("calls", [2, 5, 9])
def test_an_interrupted_load_goes_on_where_it_stopped(svc, name, monkeypatch, calls):
    monkeypatch.setattr(sender, "_BATCH", 5)
    result, allowed = replay(walks()), iter(range(calls))
    with pytest.raises(StopIteration):
        load(svc, name, result, lambda *_: next(allowed))
    load(svc, name, result)
    assert_served_as(svc.pool(name), result)


def test_a_daily_job_takes_over_from_a_load_and_loses_nothing(svc, name):
    frame = walks(cutoffs=10)
    today = frame.cutoff.unique()[5]
    past = frame[frame.cutoff <= today].assign(y=frame.y.where(frame.ds <= today))
    day_first = {column: past[column].dt.strftime("%d %b %Y") for column in ("ds", "cutoff")}
    load(svc, name, replay(past.assign(**day_first)))
    pool = svc.pool(name)
    assert pool.stats().pending == past.y.isna().sum()
    later = frame.cutoff > today
    live = daily_job(pool, frame[later], frame)
    assert_allclose(live, replay(frame).predictions[later], rtol=1e-9)
    load(svc, name, replay(frame))
    assert_served_as(pool, replay(frame))


def test_a_load_tells_a_pool_with_intervals_each_forecasts_horizon(svc, name):
    pool = svc.create_pool(name, experts=EXPERTS, intervals=[0.9])
    load(svc, name, replay(walks()))
    assert np.bincount(pool.export()["horizon"]).tolist() == [0, 24, 24, 24]


def test_series_that_share_a_key_are_not_loaded(svc, name):
    frame = walks().rename(columns={"unique_id": "store"})
    with pytest.raises(InvalidInput, match="--key"):
        load(svc, name, replay(frame))
    assert name not in svc.list_pools()


@pytest.mark.parametrize("file", ["export.csv", "export.parquet"])
def test_replaying_an_export_gives_the_pools_own_predictions(svc, name, tmp_path, file):
    pool = svc.create_pool(name, experts=EXPERTS)
    frame = walks()
    daily_job(pool, frame.assign(Up=frame.Up.mask(frame.index % 5 == 0)))
    write_table(tmp_path / file, pool.export())
    result = replay(tmp_path / file, benchmark="prediction")
    assert (result.experts, result.scored) == (EXPERTS, pool.stats().resolved)
    assert_allclose(result.predictions, pool.export()["prediction"], rtol=1e-9)
    assert result.history.notes[-1].startswith("Every prediction is the one")
    assert "predictions differ" in replay(tmp_path / file, rule="boa").history.notes[-1]


@pytest.mark.parametrize("fed", ["actuals", "actuals backwards", "ids", "ids that disagree"])
def test_an_export_loads_into_the_same_pool_and_by_actuals_if_it_can(svc, name, monkeypatch, fed):
    pool, frame = svc.create_pool(name, experts=EXPERTS), walks(cutoffs=5)
    frame["y"] += (frame.index % 3) * (fed == "ids that disagree")
    for cutoff, forecasts in frame.groupby("cutoff"):
        due = frame[frame.ds == cutoff].sort_values("unique_id", ascending="back" not in fed)
        for key, rows in due.groupby("unique_id", sort=False):
            if fed.startswith("ids"):
                pool.feedback_many(rows.index.tolist(), rows.y.to_numpy())
            else:
                pool.actuals(at=[cutoff], outcomes=[rows.y.iloc[0]], keys=[key])
        advice, at = forecasts[EXPERTS], forecasts.ds
        pool.predict_many(forecasts.index.tolist(), advice, keys=forecasts.unique_id, at=at)
    by_id, answer = [], sender.Sender.answer
    monkeypatch.setattr(sender.Sender, "answer", lambda *given: by_id.append(answer(*given)))
    load(svc, f"{name}-copy", replay(export := pool.export()))
    copy = svc.pool(f"{name}-copy").export()
    rows = [copy["id"].index(one) for one in export["id"]]
    for column in ("prediction", "outcome", "learned_as"):
        assert_allclose(copy[column][rows], export[column], rtol=1e-9)
    assert bool(by_id) == (fed in ("actuals backwards", "ids that disagree"))


def test_an_export_of_classes_with_outcomes_in_any_order_replays(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], classes=["up", "down"])
    random = np.random.default_rng(0)
    for batch in range(6):
        a, b = random.dirichlet([1, 1], (2, 4))
        pool.predict_many(range(4 * batch, 4 * batch + 4), {"a": a, "b": b})
        for event in random.permutation(4 * batch + 4)[:3]:
            pool.feedback(int(event), "up" if event % 3 else "down")
    notes = replay(pool.export()).history.notes
    assert notes[-1] == "Every prediction is the one that the pool served."


@pytest.mark.parametrize(
    ("column", "negative", "positive"),
    [
        ("a:fraud", "legit", "fraud"),
        ("a:legit", "fraud", "legit"),
        ("a:1", 0, 1),
        ("a", "no", "Yes"),
    ],
)
def test_a_new_pool_reads_a_lone_probability_as_the_table_did(
    svc, name, column, negative, positive
):
    table = {column: [0.9, 0.2, 0.1], "outcome": [positive, negative, negative]}
    load(svc, name, result := replay(table, loss="log"))
    assert f"the classes {negative}, {positive}." in " ".join(result.notes)
    assert svc.pool(name).stats().loss == pytest.approx(result.mean_loss)
    served = svc.pool(name).predict("x", {"a": 0.01})
    assert served.probabilities[str(positive)] == pytest.approx(0.01)
