"""Intervals around a blend of numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner, rule_names
from onlinesvc.core.learner import Run, Stored
from onlinesvc.core.types import Events, Keys, Served
from tests.core.driving import Pool, part, stream

CASES = [(rule, "") for rule in rule_names("regression")] + [
    ("auto", loss) for loss in ("absolute", "percentage", "pinball:0.9")
]


def covered(prediction, outcomes, at=0):
    """For the events that got an interval."""
    low, high = prediction[:, 1 + 2 * at], prediction[:, 2 + 2 * at]
    return ((low <= outcomes) & (outcomes <= high))[~np.isnan(low)]


def change(pool, intervals):
    forms, kept = pool.learner.forms(pool.shape), range(pool.shape.experts)
    pool.learner = learner = make_learner(pool.learner.settings._replace(intervals=intervals))
    stored = Stored(pool.state.vector[None], forms.pool.sizes, pool.shape, kept)
    pool.state = learner.reshape(stored, pool.shape)
    pool.rows = learner.reshape_keys(
        Stored(pool.rows, forms.key.sizes, pool.shape, kept), pool.state
    )


@pytest.mark.parametrize(("rule", "loss"), CASES)
@pytest.mark.long
def test_they_cover_and_nest_and_leave_the_rule_as_it_is(rule, loss):
    advice, outcomes = stream(0, 3000, absent=0.2)
    keys = np.arange(3000) % 4 - 1
    plain, pool = (Pool(advice, rule, loss, keys=3, intervals=one) for one in ((), (0.5, 0.9)))
    alone, served = (one.play(advice, outcomes, keys, delay=5) for one in (plain, pool))
    for theirs, ours in zip(alone, served, strict=True):
        assert_array_equal(ours[:, : theirs.shape[1]], theirs)
    assert_array_equal(pool.saved()[: len(plain.saved())], plain.saved())
    assert np.isnan(served.prediction[:8, 1:]).all()
    assert (np.diff(served.prediction[200:, [3, 1, 2, 4]]) >= 0).all()
    for key, rows in ((None, keys > -2), (1, keys == 1)):
        shares = [covered(served.prediction[rows], outcomes[rows], at).mean() for at in (0, 1)]
        assert_allclose(pool.summary(key).coverage, shares)
        assert_allclose(shares, [0.5, 0.9], atol=0.015 if key is None else 0.05)


def test_replay_in_one_go_or_in_stages_equals_the_service():
    advice, outcomes = stream(0, 300, absent=0.2)
    keys, rounds, horizon = np.arange(300) % 4 - 1, np.arange(300) // 10, np.arange(300) % 3
    pool = Pool(advice, keys=3, intervals=(0.5, 0.8))
    order = schedule.in_rounds(np.ones(300, bool), rounds, 1)
    given = pool.learner, pool.state, pool.learner.clean(Events(advice, horizon=horizon)), order
    whole, staged = (Run(*given, keys=Keys(pool.rows, keys), outcomes=outcomes) for _ in range(2))
    replayed = whole.advance().served
    assert_array_equal(
        np.hstack(staged.advance(7).advance(20).advance().served), np.hstack(replayed)
    )
    for step in range(31):
        if (rows := rounds == step).any():
            run = pool.run(
                Events(advice[rows], None, horizon[rows]), schedule.serving(10), keys[rows]
            )
            assert_array_equal(np.hstack(run.served), np.hstack(part(replayed, rows)))
        if (rows := rounds == step - 1).any():
            told = {"served": part(replayed, rows), "outcomes": outcomes[rows]}
            pool.run(
                Events(advice[rows], None, horizon[rows]), schedule.learning(10), keys[rows], **told
            )
    assert_array_equal(pool.saved(), whole.state.vector)
    assert_array_equal(pool.rows, whole.key_rows)


def test_a_live_pool_gains_changes_and_loses_intervals():
    advice, outcomes = stream(0, 1200)
    keys, pool = np.arange(1200) % 3, Pool(advice, keys=3)
    width = len(pool.saved())
    pending = pool.serve(advice[:200], keys[:200])
    change(pool, (0.9,))
    widths = pool.learner.prediction_width, 4, pool.learner.parts_width
    padded = [
        np.pad(old, ((0, 0), (0, new - old.shape[1])), constant_values=np.nan)
        for old, new in zip(pending[:3], widths, strict=True)
    ]
    pool.learn(advice[:200], Served(*padded), outcomes[:200], keys[:200])
    assert np.isfinite(pool.saved()).all()
    assert np.isfinite(pool.rows).all()
    assert np.isnan(pool.summary().coverage).all()
    pool.play(advice[200:], outcomes[200:], keys[200:])
    before = [pool.summary(key).coverage[0] for key in (None, 0)]
    assert_allclose(before, 0.9, atol=0.04)
    change(pool, (0.5, 0.9))
    for key, share in zip((None, 0), before, strict=True):
        assert_array_equal(pool.summary(key).coverage, [np.nan, share])
    change(pool, ())
    assert len(pool.saved()) == width
    assert pool.summary().coverage is None


def around(errors, keys=None, horizon=None, value=0.0, intervals=(0.9,), **timing):
    """What is served around one expert, who always says `value`."""
    advice = np.full((len(errors), 1), value)
    pool = Pool(advice, "ml-poly", keys=0 if keys is None else keys.max() + 1, intervals=intervals)
    order = schedule.in_rounds(np.ones(len(errors), bool), **timing)
    events = Events(advice, horizon=horizon)
    return pool.run(events, order, keys, outcomes=value + errors).served.prediction


def noise(events, seed=0):
    return np.random.default_rng(seed).normal(size=events)


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize("change", [1e-3, 0.2, 5, 1e3])
@pytest.mark.long
def test_coverage_returns_after_errors_change_in_size(change, delay):
    errors = noise(4000) * np.repeat([1, change], 2000)
    served = around(errors, delay=delay)[2100:]
    assert covered(served, errors[2100:]).mean() == pytest.approx(0.9, abs=0.03)
    assert np.mean(served[:, 2] - served[:, 1]) == pytest.approx(3.3 * change, rel=0.2)


@pytest.mark.long
def test_each_key_and_each_horizon_is_covered_at_its_own_size():
    rounds, keys, steps = np.indices((300, 3, 4)).reshape(3, -1)
    errors = noise(3600) * np.array([1e-6, 1, 1e9])[keys] * np.array([1, 4, 1, 6])[steps]
    served = around(errors, keys, np.array([1, 2, 3, 500])[steps], rounds=rounds, delay=steps)
    for rows in [keys == key for key in range(3)] + [steps == step for step in range(4)]:
        assert covered(served[rows], errors[rows]).mean() == pytest.approx(0.9, abs=0.04)


def test_a_new_key_has_none_until_its_first_outcome():
    keys = np.repeat([0, 1], [200, 2])
    assert np.isnan(around(noise(202), keys)[199:, 1]).tolist() == [False, True, False]


@pytest.mark.long
def test_a_wider_interval_waits_for_more_outcomes_and_then_covers():
    errors = np.random.default_rng(0).standard_t(4, 60_000)
    served = around(errors, intervals=(0.5, 0.9, 0.999))
    assert np.isnan(served[:, 1::2]).sum(axis=0).tolist() == [5, 21, 1981]
    assert covered(served, errors, 2).mean() == pytest.approx(0.999, abs=0.0005)


@pytest.mark.long
def test_skewed_errors_get_a_skewed_interval():
    errors = np.random.default_rng(0).exponential(size=6000) - 1
    assert_allclose(around(errors)[2000:, 1:].mean(axis=0), [-0.95, 2], atol=0.25)


def test_they_go_below_zero_only_for_a_series_that_has():
    keys, errors = np.arange(2000) % 2, np.random.default_rng(0).poisson(0.5, 2000) - 0.5
    errors[501] = -1
    low = around(errors, keys, value=0.5)[:, 1]
    assert np.nanmin(low[::2]) == np.nanmin(low[:502]) == 0
    assert low[503::2].min() < 0


@pytest.mark.parametrize("share", [0, 0.03, 0.3])
@pytest.mark.long
def test_a_prediction_that_is_mostly_exact_is_covered(share):
    errors = 5.0 * (np.random.default_rng(0).random(4000) < share)
    served = around(errors)
    assert covered(served, errors).mean() > 0.88
    assert np.nanmean(served[:, 2]) <= 40 * share


@pytest.mark.parametrize("length", [1, 14, 300])
@pytest.mark.parametrize("start", [0, 1000])
@pytest.mark.parametrize(("rule", "delay"), [("auto", 0), ("auto", 10), ("ml-poly", 0)])
@pytest.mark.long
def test_a_burst_of_wild_outcomes_is_soon_forgotten(length, start, rule, delay):
    advice, outcomes = stream(0, 2000)
    after = slice(start + length + 100, start + length + 600)
    for value in (0, 999999, 1e50):
        told = outcomes.copy()
        told[start : start + length] = value
        served = Pool(advice, rule, intervals=(0.9,)).play(advice, told, delay=delay).prediction
        fair = 2 * np.quantile(np.abs(served[after, 0] - outcomes[after]), 0.9)
        assert covered(served[after], outcomes[after]).mean() > 0.85, value
        assert np.mean(served[after, 2] - served[after, 1]) < 1.5 * fair, value


@pytest.mark.long
def test_one_glitch_in_an_outcome_or_in_advice_widens_them_little():
    advice, outcomes = stream(0, 1000)
    advice[500, 2] = outcomes[700] = 1e9
    served = Pool(advice, intervals=(0.9,)).play(advice, outcomes).prediction[100:]
    widths = served[:, 2] - served[:, 1]
    assert widths.max() < 5 * np.median(widths)


@pytest.mark.parametrize("size", [1e-12, 1e48])
def test_they_ignore_the_scale(size):
    advice, outcomes = stream(0, 200)
    plain, scaled = (
        Pool(advice, intervals=(0.8,)).play(advice * one, outcomes * one).prediction / one
        for one in (1, size)
    )
    assert_allclose(scaled, plain)


@settings(max_examples=30)
@given(seed=st.integers(0, 10**6))
def test_no_accepted_input_breaks_the_state_or_the_nesting(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 5e-324, 1e-160, 1e-50, 1, -1, 3, 1e9, 1e50, -1e50], 4)
    advice, outcomes = rng.choice(values, (80, 2)), rng.choice(values, 80)
    pool = Pool(advice, keys=2, intervals=(1e-9, 0.5, 0.51))
    events = Events(advice, horizon=rng.choice([-1, 0, 1, 49, 2**62], 80))
    order = schedule.in_rounds(np.ones(80, bool), delay=seed % 3)
    served = pool.run(events, order, np.arange(80) % 3 - 1, outcomes=outcomes).served.prediction
    assert np.isfinite(pool.saved()).all()
    assert np.isfinite(pool.rows).all()
    assert np.isfinite(served[20:]).all()
    assert (np.diff(served[20:, [5, 3, 1, 2, 4, 6]]) >= 0).all()
