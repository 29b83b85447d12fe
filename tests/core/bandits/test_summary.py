import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onlinesvc.core.bandits.intervals import interval
from onlinesvc.core.catalog import BANDIT_RULES as RULES
from tests.core.bandits.play import Game


@pytest.mark.parametrize("rule", RULES)
def test_a_new_pool_claims_to_know_nothing(rule):
    summary = Game(rule, 2).summary()
    np.testing.assert_array_equal(summary.arms[:, 1:], [[0, np.nan, 0, 1]] * 2)
    assert summary.weights.tolist() == pytest.approx([0.5, 0.5])
    assert summary.regret == 0
    assert np.isnan(summary.loss)


def test_each_arm_has_a_share_a_count_and_a_value_in_an_interval():
    game, means = Game("exp3", 3, gamma=0.3), np.array([0.2, 0.5, 0.7])
    arms = game.play(means, 100, 100).ravel()
    summary = game.summary()
    share, count, value, low, high = summary.arms.T
    assert share == pytest.approx([0.1, 0.1, 0.8], abs=0.01)
    assert count.tolist() == np.bincount(arms).tolist()
    assert value == pytest.approx(means, abs=0.05)
    assert ((low < means) & (means < high) & (high - low < 0.15)).all()
    assert summary.regret == pytest.approx((0.7 - means[arms]).sum(), rel=0.15)
    assert "Regret is an estimate" in summary.notes[0]


@pytest.mark.parametrize("rate", [0.01, 0.5, 0.97])
@pytest.mark.parametrize("drift", [0, 0.02])
def test_intervals_hold_for_someone_who_looks_after_every_reward(rate, drift):
    random, pulls = np.random.default_rng(0), np.arange(1.0, 2001)
    means = rate + drift * (pulls > 500)
    average, misses = means.cumsum() / pulls, 0
    for _ in range(200):
        low, high = interval((random.random(2000) < means).cumsum(), pulls)
        misses += ((average < low) | (average > high)).any()
    assert misses <= 10


@pytest.mark.parametrize("pulls", [1e4, 1e6, 1e8])
def test_intervals_are_at_most_twice_as_wide_as_normal_ones(pulls):
    low, high = interval(np.array([0.03 * pulls]), np.array([pulls]))
    assert high - low < 2 * 2 * 1.96 * np.sqrt(0.03 * 0.97 / pulls)


@given(st.integers(1, 10**12), st.floats(0, 1))
def test_an_interval_holds_the_observed_mean(pulls, mean):
    low, high = interval(np.array([mean * pulls]), np.array([float(pulls)]))
    assert 0 <= low <= mean <= high <= 1


@pytest.mark.parametrize(
    ("rule", "params", "context", "reason"),
    [
        ("auto", {}, {}, "tuned by experiment"),
        ("exp3", {"gamma": 0.1}, {"size": 2}, "each reward before the next decision"),
        ("exp3-p", {}, {"late": 1}, "each reward before the next decision"),
        ("exp3-s", {}, {"size": 2}, "each reward before the next decision"),
        ("exp4", {}, {"size": 2}, "each reward before the next decision"),
        ("exp3-p", {"horizon": 5}, {}, "a longer horizon"),
        ("exp3-s", {}, {"eligible": [True, True, False]}, "every arm eligible"),
        ("exp3", {}, {"size": 2, "eligible": [True, True, False]}, "every arm eligible"),
        ("exp3", {}, {"keys": [0]}, "keys"),
    ],
)
def test_no_bound_is_shown_outside_its_theorem(rule, params, context, reason):
    game = Game(rule, 3, keys=1, **params)
    game.play([0.2, 0.5, 0.7], 5, **context)
    summary = game.summary()
    assert summary.bound is None
    assert any(reason in note for note in summary.notes)


def test_adding_an_arm_withdraws_the_bound():
    game = Game("exp3", 2)
    game.play([0.2, 0.5], 5)
    assert game.summary().bound
    game.add()
    assert game.summary().bound is None


def test_values_from_different_circumstances_carry_a_warning():
    game = Game("auto", 2, keys=1)
    game.play([0.2, 0.5], 5, keys=[0])
    assert "different circumstances" in game.summary().notes[-1]
    assert "different circumstances" not in game.summary(0).notes[-1]
