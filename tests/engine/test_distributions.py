"""Pools of quantiles, and intervals around numbers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc

LEVELS = [0.05, 0.5, 0.95]
A, B = [8, 10, 13], [7, 9, 15]


@pytest.fixture
def hub(svc, name):
    return svc.create_pool(name, experts=["a", "b"], quantiles=LEVELS)


@pytest.mark.parametrize(
    "advice",
    [
        {"a": A, "b": B},
        [A, B],
        {"b": B[::-1], "a": np.array(A)},  # crossing advice is sorted
        {"a": dict(zip(LEVELS, A, strict=True)) | {0.25: 9}, "b": pd.Series(B, LEVELS)[::-1]},
    ],
)
def test_one_event_in_any_form(hub, advice):
    served = hub.predict("e", advice)
    assert served.quantiles == pytest.approx({0.05: 7.5, 0.5: 9.5, 0.95: 14})
    assert (served.value, served.intervals) == (pytest.approx(9.5), {})
    assert hub.event("e").advice == {"a": A, "b": B}


@pytest.mark.parametrize(
    "advice",
    [
        np.array([[A, B]] * 2),
        {"a": np.array([A, A]), "b": pd.DataFrame([B, B], columns=LEVELS)},
        [{"a": A, "b": B}] * 2,
        pd.DataFrame({"a": [A, A], "b": [B, B]}),
        pd.DataFrame([A + B] * 2, columns=[f"{e}:{level}" for e in "ab" for level in LEVELS]),
    ],
)
def test_a_batch_in_any_form(hub, advice):
    assert hub.predict_many(None, advice).quantiles[0.95] == pytest.approx([14, 14])


@pytest.mark.parametrize(
    ("advice", "message"),
    [
        ({"a": [8, 10]}, "give the quantiles at 0.05, 0.5, 0.95"),
        ({"a": 10}, "give the quantiles at"),
        ({"a": {0.05: 8, 0.5: 10}}, "lacks the quantile at 0.95"),
        ({"a": A, "b": [7, np.nan, 15]}, 'event "e", advice of "b"'),
        ({"a": None}, "asleep"),
    ],
)
def test_advice_that_lacks_levels_is_refused(hub, advice, message):
    with pytest.raises(onlinesvc.InvalidInput, match=message):
        hub.predict("e", advice)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantiles": [0.5, 1]}, "quantiles"),
        ({"quantiles": [0.5], "classes": ["x", "y"]}, "not both"),
        ({"quantiles": [0.5], "intervals": [0.9]}, "only a pool of numbers"),
        ({"intervals": [90]}, "intervals"),
    ],
)
def test_levels_that_cannot_work_are_refused(svc, name, settings, message):
    with pytest.raises(onlinesvc.InvalidInput, match=message):
        svc.create_pool(name, experts=["a"], **settings)


def test_a_pool_of_quantiles_learns_from_actuals_and_counts_wis_and_coverage(hub):
    outcomes = np.random.default_rng(0).normal(size=(40, 25))
    good, keys = np.array([-1.645, 0, 1.645]), np.arange(25)
    losses = []
    for day, outcome in enumerate(outcomes):
        advice = np.tile([good, 3 + good / 4], (25, 1, 1))
        served = np.array([*hub.predict_many(None, advice, keys=keys, at=day).quantiles.values()])
        hub.actuals(at=day, outcomes=outcome, keys=keys)
        losses.append(2 * ((outcome < served) - np.c_[LEVELS]) * (served - outcome))
    stats, rows = hub.stats(), hub.export()
    assert stats.weights["a"] > 0.9
    assert stats.loss == pytest.approx(np.mean(losses))
    assert stats.covered == {q: np.mean(rows["outcome"] <= rows[f"prediction:{q}"]) for q in LEVELS}
    assert stats.covered[0.95] == pytest.approx(0.95, abs=0.03)


@given(st.lists(st.lists(st.floats(-1e12, 1e12), min_size=7, max_size=7), min_size=1, max_size=12))
def test_served_quantiles_never_cross(rows):
    with onlinesvc.local() as svc:
        pool = svc.create_pool("p", experts=["a", "b"], quantiles=LEVELS)
        for *advice, outcome in rows:
            served = pool.predict(None, np.reshape(advice, (2, 3)), key=len(advice) % 2)
            assert (np.diff([*served.quantiles.values()]) >= 0).all()
            pool.feedback(served.id, outcome)


def test_nixtlas_bounds_go_in_and_come_out(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], quantiles=[0.025, 0.5, 0.975])
    names = [f"{model}{end}" for model in "ab" for end in ("-lo-95", "", "-hi-95")]
    blended = pool.blend(pd.DataFrame([A + B], columns=names).assign(ds=1))
    assert blended[["blend-lo-95", "blend", "blend-hi-95"]].values.tolist() == [[7.5, 9.5, 14]]


@pytest.mark.parametrize("later", [False, True])
def test_intervals_begin_with_enough_errors_widen_with_the_horizon_and_cover(svc, name, later):
    pool = svc.create_pool(name, experts=["a"], rule="hedge", intervals=[] if later else [0.8])
    walks = 100 + np.random.default_rng(0).normal(size=(70, 30)).cumsum(axis=0)
    keys = np.arange(30)
    for day in range(64):
        if day == 3:
            pool.update(intervals=[0.8])
        pool.actuals(at=day, outcomes=walks[day], keys=keys)
        frame = pd.DataFrame({"unique_id": keys.repeat(6), "a": walks[day].repeat(6)})
        blended = pool.blend(frame.assign(ds=np.tile(day + 1 + np.arange(6), 30)))
        if day == 3 * later:
            assert blended["blend-lo-80"].isna().all()
            assert "enough" in pool.stats().notes[-1]
    widths = (
        (blended["blend-hi-80"] - blended["blend-lo-80"]).to_numpy().reshape(30, 6).mean(axis=0)
    )
    assert widths[[0, 5]] == pytest.approx(2 * 1.282 * np.sqrt([1, 6]), rel=0.3)
    assert pool.stats().covered[0.8] == pytest.approx(0.8, abs=0.04)
    low, high = pool.predict(None, [100], key=0, horizon=1).intervals[0.8]
    assert 97 < low < 100 < high < 103
    with pytest.raises(onlinesvc.InvalidInput, match="cannot change"):
        pool.update(intervals=[0.9])
