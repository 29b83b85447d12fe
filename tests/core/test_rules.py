"""Each rule's own mathematics, against known values."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from onlinesvc.core.losses import loss_values
from tests.core.driving import Pool, part, polls, stream

# From R's opera 1.2.2 on river's poll data: mean loss, last prediction, and gallup's final weight.
OPERA = [
    ("ml-poly", "square", False, 0.391456438505, 41.7030656013, 0.336800207437),
    ("boa", "square", False, 0.410759750891, 41.6793209883, 0.334678949219),
    ("ml-poly", "absolute", False, 0.513048992414, 41.57633344, 0.278693730569),
    ("boa", "absolute", False, 0.519842497105, 41.6629225931, 0.304406779659),
    ("ml-poly", "percentage", False, 0.0125940351279, 41.6287347667, 0.288968424079),
    ("boa", "percentage", False, 0.0128078874618, 41.6092322845, 0.291288626012),
    ("ml-poly", "pinball:0.9", False, 0.175023659444, 42.0910669418, 0.302931259305),
    ("boa", "pinball:0.9", False, 0.190020026556, 41.9930778286, 0.317440706599),
    ("ml-poly", "square", True, 0.510722402582, 41.737478885, 0.346242258418),
]


@pytest.mark.parametrize(("rule", "loss", "absences", "mean", "last", "gallup"), OPERA)
def test_ml_poly_and_boa_match_opera(rule, loss, absences, mean, last, gallup):
    advice, outcomes = polls()
    if absences:
        advice[::3, 0] = advice[:500, 3] = np.nan
    pool = Pool(advice, rule, loss)
    served, summary = pool.play(advice, outcomes), pool.summary()
    found = summary.loss, served.prediction[-1, 0], summary.weights[0]
    assert_allclose(found, (mean, last, gallup), rtol=0, atol=1e-9)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_hedge_learns_outcomes_in_any_order(order):
    advice = np.array([[0, 1], [0, 2], [1, 0]])
    pool = Pool(advice, "hedge", params={"eta": 1})
    served = pool.serve(advice)
    for row in order:
        pool.learn(advice[[row]], part(served, [row]), [0])
    assert pool.summary().weights[0] == pytest.approx(0.982014, abs=1e-6)


def test_importance_multiplies_regret():
    pool = Pool([[0, 1]], "hedge", params={"eta": 1})
    pool.learn([[0, 1]], pool.serve([[0, 1]]), [0], importance=np.array([4.0]))
    assert pool.summary().weights[0] == pytest.approx(1 / (1 + math.exp(-4)))


@pytest.mark.parametrize("rule", ["auto", "hedge", "ml-poly", "boa", "fixed-share"])
def test_an_absent_experts_weight_goes_to_the_others(rule):
    advice = [[10, np.nan, 20]]
    served = Pool(advice, rule, prior=[0.5, 0.3, 0.2]).serve(advice)
    assert served.prediction[0, 0] == pytest.approx(12.857143)


@pytest.mark.parametrize("rule", ["auto", "hedge", "ml-poly", "boa", "fixed-share"])
def test_a_flat_start_teaches_nothing(rule):
    advice, outcomes = stream(0, 60)
    flat = Pool(advice, rule)
    flat.play(np.zeros((50, 4)), np.zeros(50))
    fresh = Pool(advice, rule).play(advice, outcomes)
    assert_allclose(flat.play(advice, outcomes).prediction, fresh.prediction)


def test_the_loss_of_bayes_is_that_of_the_mixture_of_sequences():
    advice, outcomes = stream(3, 200)
    pool = Pool(advice, "bayes")
    pool.play(advice, outcomes)
    totals = loss_values(pool.learner.settings, advice, outcomes).sum(axis=0)
    assert pool.summary().loss * 200 == pytest.approx(math.log(4) - np.logaddexp.reduce(-totals))
    assert pool.summary().bound.value == pytest.approx(math.log(4))
    pool.play(advice, outcomes, delay=1)
    assert pool.summary().bound is None


def test_halving_finds_a_perfect_expert_within_its_bound_and_then_withdraws_it():
    votes = np.random.default_rng(0).integers(2, size=(40, 32))
    advice = np.eye(2)[votes]
    pool = Pool(advice, "halving")
    pool.play(advice, votes[:, 7])
    assert pool.summary().weights[7] == 1
    assert pool.summary().regret <= pool.summary().bound.value == 5
    pool.play(advice[:1], 1 - votes[:1, 7])
    assert pool.summary().bound is None


def test_randomized_majority_draws_each_class_as_often_as_it_is_backed():
    advice = np.tile(np.eye(3)[[0, 0, 0, 2]], (100, 1, 1))
    pool = Pool(advice, "randomized-majority")
    served = pool.play(advice, np.full(100, np.nan), draws=np.arange(100) / 100)
    assert served.prediction.sum(axis=0).tolist() == [75, 0, 25]


def test_fixed_share_follows_a_switch():
    advice = np.repeat([[0, 1], [1, 0]], (300, 20), axis=0)
    for params in ({}, {"eta": 1}):
        pool = Pool(advice, "fixed-share", params=params)
        pool.play(advice, np.zeros(320))
        assert pool.summary().weights[1] > 0.95


def test_bayes_in_replay_takes_back_an_expert_whose_weight_had_underflowed():
    advice = np.tile(np.eye(2), (400, 1, 1))
    outcomes = np.repeat([0, 1], [190, 210])
    weights = Pool(advice, "bayes").play(advice, outcomes).weights
    assert_allclose(weights[[190, 380, 399], 1], [0, 0.5, 1], atol=1e-9)
