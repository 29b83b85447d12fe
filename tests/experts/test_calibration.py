import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from experts import calibration


def stream(rate=0.1, rows=4000, gap=3):
    random = np.random.default_rng(0)
    labels = 1.0 * (random.random(rows) < rate)
    return random.normal(size=rows) + gap * labels, labels


def calibrated(scores, labels, batch=100):
    scores = scores.reshape(len(labels), -1)
    state, served = calibration.start(scores.shape[1]), []
    for first in range(0, len(labels), batch):
        state, inputs, probabilities = calibration.see(state, scores[first : first + batch])
        state = calibration.learn(state, inputs, labels[first : first + batch])
        served.append(probabilities)
    return np.concatenate(served)


def loss(probabilities, labels):
    """Over the second half."""
    right = np.where(labels, probabilities.ravel(), 1 - probabilities.ravel())
    return -np.log(right[len(labels) // 2 :]).mean()


@pytest.mark.parametrize(("rate", "rows"), [(0.5, 4000), (0.1, 4000), (0.005, 40_000)])
def test_the_loss_nears_that_of_the_true_probabilities(rate, rows):
    scores, labels = stream(rate, rows)
    truth = 1 / (1 + (1 - rate) / rate * np.exp(4.5 - 3 * scores))
    assert loss(calibrated(scores, labels), labels) < 1.35 * loss(truth, labels)


def test_weak_scores_add_up_when_anomalies_come_in_spells():
    labels = 1.0 * (np.arange(6000) % 1000 >= 800)
    scores = np.random.default_rng(0).normal(size=len(labels)) + 0.7 * labels
    best_from_one_score = 1 / (1 + 4 * np.exp(0.245 - 0.7 * scores))
    assert loss(calibrated(scores, labels), labels) < 0.7 * loss(best_from_one_score, labels)


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e100, 0), (-1, 0), (1, 1e9)])
def test_the_scale_sign_and_origin_of_scores_do_not_matter(scale, shift):
    scores, labels = stream(rows=500)
    assert_allclose(calibrated(scale * scores + shift, labels), calibrated(scores, labels), 1e-4)


@pytest.mark.parametrize("row", [0, 1, 300])
def test_one_wild_score_does_not_ruin_the_rest(row):
    scores, labels = stream()
    clean = loss(calibrated(scores, labels), labels)
    scores[row] = 1e200
    assert loss(calibrated(scores, labels), labels) < 1.3 * clean


@pytest.mark.parametrize("flat", [0.0, 0.1, 5.0])
def test_a_flat_signal_says_nothing_until_it_jumps(flat):
    _, inputs, _ = calibration.see(calibration.start(1), np.array([[flat]] * 600 + [[9.0]]))
    assert not inputs[:-1].any()
    assert inputs[-1, 0, 0] > 3


def test_a_sleeping_detector_is_as_if_those_rows_never_came():
    scores, labels = stream(rows=90)
    gappy = np.where(np.arange(90) % 3 == 0, np.nan, scores)
    together = calibrated(np.c_[scores, gappy], labels, batch=1)
    awake = ~np.isnan(gappy)
    assert_array_equal(np.isnan(together[:, 1]), ~awake)
    assert_allclose(together[awake, 1:], calibrated(scores[awake], labels[awake], batch=1))


@given(st.sets(st.integers(0, 600), max_size=5))
def test_seeing_does_not_depend_on_the_batches(cuts):
    scores = np.random.default_rng(0).standard_cauchy((600, 2)) ** 3
    scores[::7, 0] = np.nan
    state, parts = calibration.start(2), []
    for block in np.split(scores, sorted(cuts)):
        state, inputs, _ = calibration.see(state, block)
        parts.append(inputs)
    whole, inputs, _ = calibration.see(calibration.start(2), scores)
    assert_allclose(np.concatenate(parts), inputs, atol=1e-8)
    assert_allclose(state, whole)


@given(arrays(np.float64, (20, 2)), arrays(bool, 20), st.sampled_from([1, 50, 1e6]))
def test_any_scores_leave_the_state_finite_and_the_old_one_untouched(scores, labels, span):
    start = calibration.start(2)
    state, inputs, probabilities = calibration.see(start, scores, span)
    assert np.isfinite(calibration.learn(state, inputs, 1.0 * labels)).all()
    assert_array_equal((probabilities > 0) & (probabilities < 1), ~np.isnan(scores))
    assert_array_equal(start, calibration.start(2))
