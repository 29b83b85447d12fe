"""What `auto` does with bad data. Series of numbers are about 100, with noise of about 1."""

import numpy as np
import pytest

from onlinesvc.core.losses import loss_values
from tests.core.driving import Pool, polls, stream


def series(events, experts=4, seed=0):
    rng = np.random.default_rng(seed)
    truth = 100 + 5 * np.sin(np.arange(events) / 20)
    noise = rng.normal(size=(events, experts)) * np.linspace(0.5, 2, experts)
    return truth[:, None] + noise, truth + rng.normal(size=events)


def losses(advice, outcomes, told=None, rule="auto", loss="", keys=None, **timing):
    """Against the true outcomes, whatever the pool was told."""
    pool = Pool(advice, rule, loss, keys=0 if keys is None else keys.max() + 1)
    served = pool.play(advice, outcomes if told is None else told, keys, **timing).prediction
    return loss_values(
        pool.learner.settings, served if advice.ndim == 3 else served[:, 0], outcomes
    )


def harm(advice, outcomes, start, length, value, pause=50, **settings):
    """The loss from `pause` events after a burst over the clean run's: soon, and overall."""
    told = outcomes.copy()
    told[start : start + length] = value
    spoiled, clean = (
        losses(advice, outcomes, given, **settings)[start + length + pause :]
        for given in (told, outcomes)
    )
    return max(spoiled[:end].mean() / clean[:end].mean() for end in (10 * pause, None))


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage", "pinball:0.9"])
@pytest.mark.parametrize("length", [1, 5, 14, 20, 60, 300])
@pytest.mark.parametrize("start", [0, 1000])
@pytest.mark.long
def test_a_burst_of_any_size_and_length_is_forgotten_within_50_events(loss, length, start):
    for value in (0.001, 105, 110, 130, 1000, 999999, 2147483647, 1e50):
        assert harm(*series(2500), start, length, value, loss=loss) < 1.25, value


@pytest.mark.parametrize("length", [14, 60, 300])
@pytest.mark.parametrize("value", [-999, 0, 130, 999999])
@pytest.mark.long
def test_a_burst_is_forgotten_with_late_outcomes_and_with_keys(length, value):
    assert harm(*series(2500), 1000, length, value, delay=10) < 1.25
    rounds, keys = np.divmod(np.arange(10_000), 5)
    timing = {"pause": 250, "keys": keys, "rounds": rounds}
    assert harm(*series(10_000), 2000, 5 * length, value, **timing) < 1.25


@pytest.mark.parametrize("length", [14, 60, 300])
@pytest.mark.parametrize("start", [100, 1000])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_a_burst_is_forgotten_when_the_experts_share_a_bias(length, start, seed):
    advice, outcomes = series(2500, seed=seed)
    for value in (0, 110, 130, 999999):
        assert harm(advice + 5, outcomes, start, length, value) < 1.25, value


@pytest.mark.parametrize("value", [0, 999999])
def test_a_burst_is_forgotten_on_the_polls(value):
    assert harm(*polls(), 300, 14, value) < 1.25


def test_a_burst_in_one_key_spares_the_others():
    (advice, outcomes), keys = series(4000), np.arange(4000) % 4
    told = np.where((keys == 0) & (np.arange(4000) // 400 == 2), 999999, outcomes)
    spoiled, clean = (losses(advice, outcomes, given, keys=keys) for given in (told, outcomes))
    assert spoiled[keys > 0].mean() < 1.1 * clean[keys > 0].mean()


@pytest.mark.parametrize("seed", range(4))
def test_a_day_of_zeros_does_not_spoil_the_next_day(seed):
    rng, days = np.random.default_rng(seed), np.arange(24 * 50) // 24
    shape = 100 + 20 * np.sin(np.arange(24 * 50) * np.pi / 12)
    weather = np.convolve(rng.normal(size=24 * 52), 0.97 ** np.arange(49), "valid")
    advice, load = shape[:, None] + 2 * rng.normal(size=(24 * 50, 4)), shape + weather
    for day in (10, 25, 40):
        errors = np.sqrt(losses(advice, load, load * (days != day), rounds=days)) / load
        assert errors[days == day + 1].mean() < 0.08


def test_after_a_day_of_zeros_it_is_no_worse_than_the_mean_of_biased_experts():
    """The experts share errors of a tenth that last for days, which only fresh outcomes correct."""
    rng, days = np.random.default_rng(0), np.arange(24 * 60) // 24
    shape = 100 + 20 * np.sin(np.arange(24 * 60) * np.pi / 12)
    weather = np.convolve(rng.normal(size=24 * 70), 0.99 ** np.arange(241), "valid")
    advice, load = shape[:, None] + 2 * rng.normal(size=(24 * 60, 4)), shape + 1.4 * weather
    ours = plain = 0
    for day in range(10, 59):
        after = days == day + 1
        ours += np.sqrt(losses(advice, load, load * (days != day), rounds=days))[after].sum()
        plain += np.abs(advice.mean(axis=1) - load)[after].sum()
    assert ours < plain


@pytest.mark.parametrize("experts", [2, 4])
def test_an_expert_that_was_shut_out_is_used_once_it_is_repaired(experts):
    advice, outcomes = series(1400, experts)
    advice[:1000, 0] += 1000
    advice[1000:, 1:] += 8 * np.random.default_rng(1).normal(size=(400, experts - 1))
    assert losses(advice, outcomes)[1100:].mean() < 8**2 / (experts - 1) / 5


@pytest.mark.parametrize("jump", [3, 10, 100])
def test_a_lasting_jump_is_followed(jump):
    advice, outcomes = series(1300)
    before = losses(advice, outcomes)[1100:].mean()
    outcomes[1000:] += jump
    assert losses(advice, outcomes)[1100:].mean() < 1.25 * before


@pytest.mark.parametrize(("experts", "wild"), [(2, 1), (4, 1), (4, 2), (4, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_experts_that_are_always_1000_times_too_high_are_shut_out(experts, wild, seed):
    advice, outcomes = series(3000, experts, seed)
    advice[:, -wild:] *= 1000
    auto, plain = (losses(advice, outcomes, rule=rule)[100:] for rule in ("auto", "ml-poly"))
    assert auto.mean() < 1.5 * plain.mean()


@pytest.mark.parametrize("expert", range(4))
def test_a_glitch_does_not_move_its_own_prediction_even_in_the_best_expert(expert):
    advice, outcomes = stream(0, 1000)
    advice[100::97, expert] = 1e9
    assert losses(advice, outcomes)[50:].max() < 4**2


@pytest.mark.parametrize("experts", [2, 5])
@pytest.mark.parametrize("seer", [0, -1])
@pytest.mark.parametrize("seed", range(3))
def test_an_expert_that_alone_foresees_spikes_is_followed(experts, seer, seed):
    advice, outcomes = series(10_000, experts, seed)
    spikes = 1000 * (np.random.default_rng(seed).random(10_000) < 1 / 500)
    advice[:, seer] += spikes
    auto, plain = (losses(advice, outcomes + spikes, rule=rule) for rule in ("auto", "ml-poly"))
    assert auto[5000:].mean() < 1.5 * plain[5000:].mean()


def test_foreseeing_spikes_earns_no_trust_for_a_far_larger_glitch():
    advice, outcomes = series(2000)
    outcomes[::100] += 1000
    advice[::100, 3] += 1000
    advice[1950, 3] = 1e9
    assert losses(advice, outcomes)[1000:].max() < 10**2


@pytest.mark.parametrize("seed", range(4))
def test_waves_forecast_four_weeks_ahead_stay_near_the_median(seed):
    """All teams lag each wave, so every error has turned by the time that it is known."""
    rng, weeks, states, teams = np.random.default_rng(seed), 60, 50, 12
    time = np.arange(-4, weeks)[:, None] - rng.normal(size=states)
    waves = sum(np.exp(-(((time - peak) / 4) ** 2)) for peak in (12, 30, 52))
    cases = np.exp(rng.normal(size=states) + 4) * (0.05 + waves)
    foresight = rng.uniform(0.2, 0.8, teams)
    advice = cases[:-4, :, None] ** (1 - foresight) * cases[4:, :, None] ** foresight
    advice = (advice * np.exp(0.3 * rng.normal(size=advice.shape))).reshape(-1, teams)
    advice[:, 1:][rng.random((len(advice), teams - 1)) < 0.2] = np.nan
    outcomes = rng.poisson(cases[4:]).ravel() * 1.0
    rounds, keys = np.divmod(np.arange(weeks * states), states)
    median = np.mean((np.nanmedian(advice, axis=1) - outcomes) ** 2)
    assert losses(advice, outcomes, keys=keys, rounds=rounds, delay=3).mean() < 1.1 * median


def test_short_streams_with_late_outcomes_stay_near_the_mean():
    """The shared error swings with twice the delay, so a correction is always the wrong way."""
    ratios = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        advice = 100 + rng.normal(size=(40, 5))
        outcomes = 100 + 2 * np.sin(np.pi * np.arange(40) / 5 + seed) + rng.normal(size=40)
        mean = np.mean((advice.mean(axis=1) - outcomes) ** 2)
        ratios.append(losses(advice, outcomes, delay=4).mean() / mean)
    assert np.mean(ratios) < 1.05
    assert max(ratios) < 1.2


@pytest.mark.parametrize("loss", ["log", "brier"])
@pytest.mark.parametrize("length", [1, 14, 60, 300])
def test_classes_recover_from_a_burst_of_stuck_or_wrong_labels(loss, length):
    advice, outcomes = stream(3, 2500)
    unlikeliest = advice[1000 : 1000 + length].mean(axis=1).argmin(axis=1)
    for labels in (0, unlikeliest):
        assert harm(advice, outcomes, 1000, length, labels, loss=loss) < 1.05


def test_classes_shut_out_an_expert_that_is_always_sure_and_wrong():
    advice, outcomes = stream(3, 2000, experts=2)
    advice[:, 1] = np.eye(3)[(outcomes.astype(int) + 1) % 3]
    auto, plain = (losses(advice, outcomes, rule=rule)[100:] for rule in ("auto", "ml-poly"))
    assert auto.mean() < 1.05 * plain.mean()


def test_classes_follow_an_expert_that_alone_foresees_a_rare_class():
    rare = np.random.default_rng(0).random(10_000) < 1 / 500
    chance = np.full((10_000, 4), 1 / 500)
    chance[:, 0] = np.where(rare, 0.99, 1e-4)
    advice = np.stack((1 - chance, chance), axis=-1)
    auto, plain = (losses(advice, rare * 1.0, rule=rule)[5000:] for rule in ("auto", "ml-poly"))
    assert auto.mean() < 1.5 * plain.mean()
