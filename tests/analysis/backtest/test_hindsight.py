import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from onlinesvc.analysis.backtest import hindsight
from onlinesvc.analysis.backtest.hindsight import Mixer
from onlinesvc.core.losses import NAMES, loss_values
from onlinesvc.core.types import Settings


def best(loss, advice, outcomes):
    settings = Settings("classification" if advice.ndim == 3 else "regression", loss=loss)
    means = np.nanmean(loss_values(settings, advice, outcomes), axis=0)
    return settings, *Mixer(settings, advice, outcomes).best(means)


def loss_of(settings, weights, advice, outcomes):
    mixed = np.ma.average(np.ma.masked_invalid(advice), axis=1, weights=weights).data
    return loss_values(settings, mixed, outcomes).mean()


@pytest.mark.parametrize("loss", [*NAMES["regression"], "log", "brier"])
@pytest.mark.parametrize("absences", [False, True])
def test_no_point_of_a_grid_beats_the_best_mix(loss, absences):
    random = np.random.default_rng(1)
    if loss in NAMES["regression"]:
        outcomes = random.uniform(10, 20, 200)
        advice = outcomes[:, None] + random.normal([1, -1, 0], [1, 2, 3], (200, 3))
    else:
        outcomes, advice = random.integers(3, size=200) * 1.0, random.dirichlet([1, 2, 3], (200, 3))
    if absences:
        advice[::3, 0] = advice[:80, 1] = np.nan
    settings, weights, found = best(loss, advice, outcomes)
    grid = [(a, b, 12 - a - b) for a in range(13) for b in range(13 - a)]
    rivals = [loss_of(settings, np.add(w, 1e-9), advice, outcomes) for w in grid]
    assert found <= min(rivals) * (1 + 1e-6)
    assert_allclose([found, weights.sum()], [loss_of(settings, weights, advice, outcomes), 1])


@given(st.integers(-30, 30), st.sampled_from(["square", "absolute"]))
def test_a_planted_mix_is_found_at_any_scale_beside_a_wild_expert(power, loss):
    advice = np.random.default_rng(0).normal(size=(50, 3)) * 10.0**power
    advice[7, 2] *= 1e9
    _, weights, _ = best(loss, advice, advice @ [0.25, 0.75, 0])
    assert_allclose(weights, [0.25, 0.75, 0], atol=1e-3)


def test_a_long_history_is_searched_on_a_sample_and_scored_on_all(monkeypatch):
    random = np.random.default_rng(0)
    advice, outcomes = random.normal(0, [1, 2], (5000, 2)), np.zeros(5000)
    exact = best("absolute", advice, outcomes)[2]
    monkeypatch.setattr(hindsight, "_SAMPLE", 100)
    assert_allclose(best("absolute", advice, outcomes)[2], exact, rtol=1e-5)


def test_under_zero_one_loss_the_mix_is_no_worse_than_the_best_expert():
    timid, bold = [[0.51, 0.49]] * 10, [[1.0, 0.0]] * 9 + [[0.0, 1.0]]
    assert best("zero-one", np.stack([timid, bold], axis=1), np.zeros(10))[2] == 0


@pytest.mark.parametrize("events", [20, 50, 400])
def test_the_best_mix_of_many_uneven_experts_cannot_be_improved(events):
    advice = np.random.default_rng(0).normal(size=(events, 100)) * np.geomspace(1e-2, 1e2, 100)
    _, weights, found = best("square", advice + 1e-3, np.zeros(events))
    slopes = (advice + 1e-3).T @ ((advice + 1e-3) @ weights) / events
    assert (weights >= 0).all()
    assert slopes.min() >= found - 1e-10  # no step towards any expert lowers the loss
