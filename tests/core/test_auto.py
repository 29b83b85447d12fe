import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from onlinesvc.core.auto.median import middle
from tests.core.driving import Pool, error, polls, stream


def test_it_beats_ml_poly_on_the_polls():
    advice, outcomes = polls()
    assert error(Pool(advice).play(advice, outcomes), outcomes) < 0.6 * 0.391456


@pytest.mark.parametrize("column", range(6))
def test_one_wild_advice_or_outcome_is_soon_forgotten(column):
    advice, outcomes = polls()
    clean = error(Pool(advice).play(advice, outcomes), outcomes, slice(500, None))
    table = np.column_stack((advice, outcomes))
    table[300, column] = 1e9
    served = Pool(advice).play(table[:, :5], table[:, 5])
    assert error(served, outcomes, slice(500, None)) < 1.25 * clean


def test_an_expert_that_is_always_wild_is_shut_out():
    advice, outcomes = stream(0, 1000)
    advice[:, 3] += np.random.default_rng(1).normal(size=1000) * 1e5
    assert error(Pool(advice).play(advice, outcomes), outcomes, slice(20, None)) < 0.25


@pytest.mark.parametrize("delay", [0, 50])
def test_a_shared_bias_is_corrected_and_shown_apart(delay):
    advice, outcomes = stream(0, 300)
    pool = Pool(advice)
    assert error(pool.play(advice - 5, outcomes, delay=delay), outcomes, slice(200, None)) < 0.5
    summary, served = pool.summary(), pool.serve(np.full((1, 4), 20))
    assert summary.correction == pytest.approx(5, abs=0.7)
    assert served.prediction[0, 0] == pytest.approx(20 + summary.correction)
    assert_allclose(served.weights[0], summary.weights)


@pytest.mark.parametrize(("quantile", "size"), [(0.1, 1), (0.9, 1), (0.9, 50)])
def test_pinball_predictions_cover_their_share(quantile, size):
    advice, outcomes = stream(0, events := 6000 if size > 1 else 1500)
    outcomes += np.random.default_rng(1).normal(size=events) * 3
    pool = Pool(advice, loss=f"pinball:{quantile}")
    served = pool.play(advice, outcomes, rounds=np.arange(events) // size)
    assert np.mean(outcomes[500:] <= served.prediction[500:, 0]) == pytest.approx(
        quantile, abs=0.03
    )


@pytest.mark.parametrize("keyed", [False, True])
def test_what_is_never_negative_is_never_predicted_negative(keyed):
    rng = np.random.default_rng(0)
    rain = rng.gamma(0.3, 5, 300)
    advice = rain[:, None] * rng.uniform(1, 3, (300, 3))
    served = Pool(advice, keys=2).play(advice, rain, np.arange(300) % 2 if keyed else None)
    assert served.prediction.min() >= 0


def test_it_follows_a_change_of_the_best_classifier_where_bayes_cannot():
    advice, outcomes = stream(2, 2000)
    advice[1000:] = advice[1000:, ::-1]
    auto, bayes = Pool(advice), Pool(advice, "bayes")
    for pool in (auto, bayes):
        pool.play(advice, outcomes)
    assert auto.summary().loss < 0.9 * bayes.summary().loss


def test_only_frauds_hold_the_prior_and_all_outcomes_favour_the_right_expert():
    rng = np.random.default_rng(0)
    chance = rng.exponential(0.003, 20_000)[:, None] * [15, 1]
    advice, fraud = np.stack((1 - chance, chance), axis=-1), rng.random(20_000) < chance[:, 1]
    pool = Pool(advice)
    pool.play(advice[fraud], np.ones(fraud.sum()))
    assert_allclose(pool.summary().weights, 0.5)
    assert "unanswered" in pool.summary().notes[0]
    for size in (500, 20_000):
        pool = Pool(advice)
        pool.play(advice, fraud, rounds=np.arange(20_000) // size)
        assert pool.summary().weights[1] > 0.9


@pytest.mark.parametrize("huge", [1e9, 1e50])
def test_huge_advice_in_the_first_event_leaves_no_correction(huge):
    pool = Pool([[1, 1]])
    pool.play([[1, huge]], [1])
    assert pool.serve([[2, 2]]).prediction[0, 0] == pytest.approx(2)


def test_a_huge_outcome_in_the_first_event_is_soon_forgotten():
    advice, outcomes = stream(0, 300)
    outcomes[0] = 1e9
    assert error(Pool(advice).play(advice, outcomes), outcomes, slice(20, None)) < 0.3


def test_a_good_expert_keeps_its_use_despite_recurring_glitches():
    advice, outcomes = stream(0, 3000, experts=5)
    advice[50::200, 0] += 1000 * np.random.default_rng(1).normal(size=15)
    auto, plain = (Pool(advice, rule).play(advice, outcomes) for rule in ("auto", "ml-poly"))
    assert error(auto, outcomes, slice(1000, None)) < error(plain, outcomes, slice(1000, None))


def test_blending_does_not_cost_a_quantile_its_coverage_on_the_polls():
    advice, outcomes = polls()
    pool = Pool(advice, loss="pinball:0.9")
    assert np.mean(outcomes <= pool.play(advice, outcomes).prediction[:, 0]) > 0.875
    served = pool.serve(np.full((1, 5), 40))
    assert served.prediction[0, 0] == pytest.approx(40 + pool.summary().correction)


def test_it_starts_from_the_prior_and_learns_from_one_outcome():
    pool = Pool([[61, 63]])
    assert pool.play([[61, 63]], [61.3]).prediction[0, 0] == pytest.approx(62)
    assert pool.summary().weights[0] > 0.5


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage", "pinball:0.2"])
def test_a_prediction_is_the_weighted_advice_plus_the_correction(loss):
    advice, outcomes = stream(0, 300, absent=0.2)
    pool = Pool(advice, loss=loss)
    weights = pool.play(advice * 0.9, outcomes).weights
    assert weights.min() >= 0
    assert_allclose(weights.sum(axis=1), 1)
    added = pool.summary().correction * (50 if loss == "percentage" else 1)
    assert added > 1
    assert pool.serve(np.full((1, 4), 50)).prediction[0, 0] == pytest.approx(50 + added)


@pytest.mark.parametrize("error_of_best", [0.1, 0.01])
def test_one_far_better_expert_among_many_alike_is_found(error_of_best):
    rng = np.random.default_rng(1)
    outcomes = rng.normal(size=2000).cumsum()
    advice = outcomes[:, None] + rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 7))
    advice[:, 0] = outcomes + error_of_best * rng.normal(size=2000)
    served = Pool(advice).play(advice, outcomes, delay=2)
    assert error(served, outcomes, slice(500, None)) < 1.5 * error_of_best**2


def test_important_events_count_for_more():
    advice, outcomes = np.tile([10.0, 12.0], (400, 1)), np.tile([10.0, 12.0], 200)
    for favoured in (0, 1):
        pool = Pool(advice)
        for rows in np.split(np.arange(400), 200):
            importance = np.where(rows % 2 == favoured, 9.0, 1.0)
            pool.learn(advice[rows], pool.serve(advice[rows]), outcomes[rows], None, importance)
        assert abs(pool.serve(advice[:1]).prediction[0, 0] - outcomes[favoured]) < 0.6


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 3)), min_size=1, max_size=12),
    st.sampled_from([1, 9]),
)
def test_the_weighted_median_is_that_of_the_values_repeated(pairs, copies):
    values, counts = np.array([*pairs, (0, 1)] * copies).T
    low, high = middle(np.sinh(values * 20.0), counts / 7)
    assert (low + high) / 2 == np.median(np.sinh(values * 20.0).repeat(counts))


@pytest.mark.parametrize("advice", [(29, 31), (0, 1000), (29, 29.5, 30.5, 31), (28, 29, 31)])
def test_the_prediction_does_not_jump_when_weights_cross(advice):
    """The experts have the same record, so the prior alone moves the weighted median."""
    history, outcomes = stream(0, 50, experts=1)
    history, others, predictions = history.repeat(len(advice), axis=1), len(advice) - 1, []
    for first in np.linspace(0.24 if others > 1 else 0.4, 0.6, 150):
        pool = Pool(history, prior=[first] + [(1 - first) / others] * others)
        pool.play(history, outcomes)
        predictions.append(pool.serve([advice]).prediction[0, 0])
    assert np.abs(np.diff(predictions)).max() < 0.02 * np.ptp(advice)


@pytest.mark.parametrize("seed", range(4))
def test_statistics_show_the_weights_that_two_experts_are_served_with(seed):
    rng = np.random.default_rng(seed)
    advice = rng.normal(size=(100, 2)) * [1, 1 + seed / 4]
    pool = Pool(advice)
    pool.play(advice, rng.normal(size=100))
    assert_allclose(pool.serve([[-1, 1], [2, 0]]).weights, [pool.summary().weights] * 2)


def test_a_quantile_is_nearly_covered_within_a_short_history():
    rng, rounds = np.random.default_rng(0), np.arange(2000) // 100
    advice, outcomes = 0.3 * rng.normal(size=(2000, 4)), rng.normal(size=2000)
    pool = Pool(advice, loss="pinball:0.9", keys=100)
    served = pool.play(advice, outcomes, np.arange(2000) % 100, rounds=rounds)
    assert np.mean(outcomes <= served.prediction[:, 0]) > 0.86
