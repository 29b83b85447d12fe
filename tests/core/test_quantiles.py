"""Quantile pools. `test_every_rule` has what they share with the other pools."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, poisson

from onlinesvc.core.catalog import make_learner
from onlinesvc.core.losses import loss_values, losses_and_gradients, make_loss
from onlinesvc.core.types import Settings
from onlinesvc.errors import InvalidEvent, InvalidInput
from tests.core.driving import Pool, levels

LEVELS = np.array(levels(10))  # from 0.05 to 0.95
nan = np.nan


def series(events, experts=4, seed=0, confidence=1.0):
    """About 100, with noise of about 1. The first expert is the best."""
    rng, noise = np.random.default_rng(seed), np.linspace(0.5, 2, experts)
    truth = 100 + 5 * np.sin(np.arange(events) / 20)
    centres = truth[:, None] + rng.normal(size=(events, experts)) * noise
    widths = np.hypot(1, noise)[:, None] * norm.ppf(LEVELS) / confidence
    return centres[..., None] + widths, truth + rng.normal(size=events)


def served(advice, outcomes, keys=None, **timing):
    pool = Pool(advice, loss="wis", keys=0 if keys is None else keys.max() + 1)
    return pool.play(advice, outcomes, keys, **timing).prediction


def wis(quantiles, outcomes):
    return loss_values(Settings("quantiles", quantiles=tuple(LEVELS)), quantiles, outcomes)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (Settings("quantiles"), "needs their levels"),
        (Settings("quantiles", quantiles=(5, 50)), "between 0 and 1.*not 5"),
        (Settings("quantiles", quantiles=(0.5, nan)), "between 0 and 1"),
        (Settings("quantiles", quantiles=(0.9, 0.1)), "0.1 follows 0.9"),
        (Settings("quantiles", quantiles=(0.5, 0.5)), "no repeats"),
        (Settings("quantiles", quantiles=levels(100)), "at most 99 quantiles"),
        (Settings("quantiles", "boa", quantiles=(0.5,)), 'no rule "boa".*use auto'),
        (Settings("quantiles", loss="square", quantiles=(0.5,)), "use wis"),
        (Settings("quantiles", quantiles=(0.5,), intervals=(0.9,)), "for pools of numbers"),
        (Settings("regression", quantiles=(0.5,)), "has no quantiles"),
        (Settings("regression", loss="wis"), 'no loss "wis"'),
        (Settings("regression", intervals=(90,)), "between 0 and 1"),
        (Settings("regression", intervals=levels(9)), "at most 8 intervals"),
        (Settings("bandit", intervals=(0.9,)), "for pools of numbers"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_the_cause(given, cause):
    with pytest.raises(InvalidInput, match=cause):
        make_learner(given, 2)


def test_advice_that_crosses_is_sorted_and_advice_with_gaps_is_refused():
    advice = np.array([[[3, 1, 2], [nan, nan, nan]], [[1, 2, 3], [4, 6, 5]]])
    pool = Pool(advice, loss="wis")
    assert_array_equal(pool.events(advice).advice, np.sort(advice))
    for wrong, cause in ((nan, "every level"), (np.inf, "finite"), (-1e51, "finite")):
        advice[1, 1, 0] = wrong
        with pytest.raises(InvalidEvent, match=f"row 1, expert 1: .*{cause}"):
            pool.events(advice)
    with pytest.raises(InvalidEvent, match="every expert is asleep"):
        pool.events(advice * nan)


def test_wis_is_the_weighted_interval_score_of_its_paper():
    """The median's error and the interval's score, weighted 1/2 and alpha/2, over K + 1/2."""
    chosen = Settings("quantiles", quantiles=(0.1, 0.5, 0.9))
    advice, outcomes = np.array([[[8.0, 10, 13], [nan] * 3]] * 3), np.array([9, 15, nan])
    expected = [(1 / 2 + 0.1 * 5) / 1.5, (5 / 2 + 0.1 * (5 + 10 * 2)) / 1.5, nan]
    assert_allclose(loss_values(chosen, advice, outcomes), np.c_[expected, [nan] * 3])
    assert_allclose(loss_values(chosen, advice[:, 0], outcomes), expected)
    slopes = losses_and_gradients(make_loss(chosen), advice[:1, 0], outcomes[:1])[1]
    assert_allclose(slopes, [np.array([-0.1, 0.5, 0.1]) * 2 / 3])


@settings(max_examples=60)
@given(data=st.data(), experts=st.integers(1, 5), count=st.integers(1, 7), delay=st.integers(0, 3))
def test_quantiles_never_cross(data, experts, count, delay):
    numbers = st.floats(-1e50, 1e50) | st.sampled_from([0.0, 0.1, 0.3, 1.0, 1 + 2e-16])
    advice = data.draw(arrays(float, (12, experts, count), elements=numbers))
    advice[:, 1:][data.draw(arrays(bool, (12, experts - 1)))] = nan
    outcomes = data.draw(arrays(float, 12, elements=numbers))
    quantiles = served(advice, outcomes, np.arange(12) % 3 - 1, delay=delay)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()


def test_the_statistics_are_those_of_what_was_served():
    (advice, outcomes), keys = series(300), np.arange(300) % 2
    pool = Pool(advice, loss="wis", keys=2)
    assert np.isnan(pool.summary().coverage).all()
    quantiles = pool.play(advice, outcomes, keys).prediction
    for key, rows in ((None, keys >= 0), (1, keys == 1)):
        summary = pool.summary(key)
        assert_allclose(summary.coverage, (outcomes[:, None] <= quantiles)[rows].mean(axis=0))
        assert_allclose(summary.loss, wis(quantiles, outcomes)[rows].mean())
        assert_allclose(summary.losses, wis(advice, outcomes)[rows].mean(axis=0))


@pytest.mark.parametrize("confidence", [0.5, 1, 2.5])
@pytest.mark.parametrize(("size", "delay"), [(1, 0), (1, 20), (100, 2)])
@pytest.mark.long
def test_each_level_covers_its_share_however_sure_the_experts_are(confidence, size, delay):
    advice, outcomes = series(20_000, confidence=confidence)
    quantiles = served(advice, outcomes, rounds=np.arange(20_000) // size, delay=delay)[10_000:]
    assert_allclose((outcomes[10_000:, None] <= quantiles).mean(axis=0), LEVELS, atol=0.02)
    assert wis(quantiles, outcomes[10_000:]).mean() < wis(advice, outcomes).mean(axis=0).min()


@pytest.mark.long
def test_a_large_first_round_does_not_overcorrect():
    advice, outcomes = series(40_000, confidence=2)
    quantiles = served(advice, outcomes, rounds=np.arange(40_000) // 20_000)[20_000:]
    assert 0.8 < (outcomes[20_000:] <= quantiles[:, -1]).mean() < 0.97


@pytest.mark.long
def test_counts_stay_at_or_above_zero_and_near_their_true_quantiles():
    rng = np.random.default_rng(0)
    rates = rng.choice([0.05, 0.5, 3], 4000)
    advice = poisson.ppf(LEVELS, rates[:, None, None] * np.array([[0.8], [1], [1.2]]))
    outcomes = rng.poisson(rates) * 1.0
    quantiles = served(advice, outcomes)
    assert quantiles.min() == 0
    assert wis(quantiles, outcomes).mean() < 1.03 * wis(advice[:, 1], outcomes).mean()


@pytest.mark.long
def test_series_of_very_different_sizes_each_find_their_own_expert():
    (advice, outcomes), keys = series(3000), np.arange(3000) % 3
    advice[keys == 0] = advice[keys == 0, ::-1]
    sizes = np.array([1e-6, 1, 1e9])[keys]
    quantiles = served(advice * sizes[:, None, None], outcomes * sizes, keys) / sizes[:, None]
    assert_allclose(quantiles, served(advice, outcomes, keys))
    ours, best = wis(quantiles, outcomes)[::3], wis(advice[:, -1], outcomes)[::3]
    assert ours.mean() < 1.05 * best.mean()


@pytest.mark.parametrize("length", [1, 14, 300])
@pytest.mark.parametrize("start", [0, 1000])
@pytest.mark.parametrize("delay", [0, 10])
@pytest.mark.long
def test_a_burst_of_wild_outcomes_or_advice_is_soon_forgotten(length, start, delay):
    advice, outcomes = series(2000)
    burst, after = slice(start, start + length), slice(start + length + 50, start + length + 550)
    clean = wis(served(advice, outcomes, delay=delay), outcomes)[after].mean()
    for value in (0, 110, 130, 999999, 1e50):
        told, one, every = outcomes.copy(), advice.copy(), advice.copy()
        told[burst] = one[burst, 0] = every[burst] = value
        for spoiled in ((advice, told), (one, outcomes), (every, outcomes)):
            assert wis(served(*spoiled, delay=delay), outcomes)[after].mean() < 1.25 * clean, value


@pytest.mark.parametrize("expert", range(4))
@pytest.mark.parametrize("level", [slice(None), 3])
@pytest.mark.long
def test_a_glitch_does_not_move_its_own_prediction_even_in_the_best_expert(expert, level):
    advice, outcomes = series(1000)
    advice[100::97, expert, level] = 1e9
    assert wis(served(advice, outcomes), outcomes).max() < 5


@pytest.mark.parametrize(("experts", "wild"), [(2, 1), (4, 1), (4, 2), (4, 3)])
@pytest.mark.long
def test_experts_that_are_always_1000_times_too_high_are_shut_out(experts, wild):
    advice, outcomes = series(1000, experts)
    advice[:, -wild:] *= 1000
    ours, best = wis(served(advice, outcomes), outcomes), wis(advice[:, 0], outcomes)
    assert ours[100:].mean() < 1.1 * best[100:].mean()


@pytest.mark.parametrize("bias", [3, 50])
@pytest.mark.long
def test_two_experts_with_opposite_biases_offset_each_other(bias):
    advice, outcomes = series(2000, 2)
    clean = wis(advice.mean(axis=1), outcomes)[500:].mean()
    advice += np.array([[bias], [-bias]])
    assert wis(served(advice, outcomes), outcomes)[500:].mean() < clean + bias / 10


@pytest.mark.parametrize("experts", [2, 5])
@pytest.mark.long
def test_an_expert_that_alone_foresees_spikes_is_followed(experts):
    advice, outcomes = series(4000, experts)
    advice[99::200, -1] += 1000
    outcomes[99::200] += 1000
    assert wis(served(advice, outcomes), outcomes)[1000:].max() < 10
