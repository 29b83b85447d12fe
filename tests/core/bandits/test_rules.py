"""The mathematics of the adversarial rules, against their papers."""

import math

import numpy as np
import pytest

from onlinesvc.core import schedule
from onlinesvc.core.types import Shape
from onlinesvc.errors import InvalidEvent, InvalidInput
from tests.core.bandits.play import Game

ARMS, HORIZON, RUNS = 3, 2000, 8
LOG_ARMS = math.log(ARMS)


def exp3(w, p, arm, reward, t):
    w[arm] *= math.exp(0.1 * reward / (ARMS * p[arm]))
    return 0.9 * w / w.sum() + 0.1 / ARMS


def exp3_anytime(losses, p, arm, reward, t):
    losses[arm] += (1 - reward) / p[arm]
    w = np.exp(-math.sqrt(LOG_ARMS / ((t + 1) * ARMS)) * losses)
    return w / w.sum()


def exp3_p(w, p, arm, reward, t):
    beta = math.sqrt(math.log(ARMS / 0.05) / (HORIZON * ARMS))
    eta = 0.95 * math.sqrt(LOG_ARMS / (HORIZON * ARMS))
    gamma = 1.05 * math.sqrt(ARMS * LOG_ARMS / HORIZON)
    w *= np.exp(eta * (reward * (np.arange(ARMS) == arm) + beta) / p)
    return (1 - gamma) * w / w.sum() + gamma / ARMS


def exp3_s(w, p, arm, reward, t):
    gamma = math.sqrt(ARMS * (2 * math.log(ARMS * HORIZON) + math.e) / ((math.e - 1) * HORIZON))
    total = w.sum()
    w[arm] *= math.exp(gamma * reward / (ARMS * p[arm]))
    w += math.e / HORIZON / ARMS * total
    return (1 - gamma) * w / w.sum() + gamma / ARMS


PAPERS = [
    ("exp3", {"gamma": 0.1}, exp3),
    ("exp3", {}, exp3_anytime),
    ("exp3-p", {"horizon": HORIZON}, exp3_p),
    ("exp3-s", {"horizon": HORIZON, "switches": 1}, exp3_s),
    ("exp4", {}, exp3_anytime),  # with one expert for each arm
]


@pytest.mark.parametrize(("rule", "params", "step"), PAPERS)
def test_each_round_has_the_probability_of_the_paper(rule, params, step):
    game, held, p = Game(rule, ARMS, **params), np.ones(ARMS), np.full(ARMS, 1 / ARMS)
    for t in range(1, 150):
        ticket = game.choose()
        arm, reward = ticket.arms[0], game.random.random() * (1 + ticket.arms[0]) / ARMS
        assert ticket.probabilities[0] == pytest.approx(p[arm], rel=1e-9)
        game.learn(ticket, reward)
        p = step(held, p, arm, reward, t)


def steady(t, played):
    return np.broadcast_to([0.1, 0.9, 0.2], played.shape)


def turning(t, played):
    return np.broadcast_to([1.0, 0, 0] if t < HORIZON / 4 else [0, 0, 1.0], played.shape)


def spiteful(t, played):
    return 1.0 * (played == played.min(axis=1, keepdims=True))


@pytest.mark.long
@pytest.mark.parametrize(("name", "params"), [paper[:2] for paper in PAPERS])
def test_regret_stays_under_the_displayed_bound(name, params):
    """Several runs against each adversary, side by side."""
    adversaries, runs = [steady, turning, spiteful], np.arange(3 * RUNS)
    games = [Game(name, ARMS, seed=run, **params) for run in runs]
    played, regrets = np.zeros((len(runs), ARMS)), np.zeros((HORIZON + 1, len(runs), ARMS))
    events = games[0].events(1)
    for t in range(1, HORIZON + 1):
        parts = zip(adversaries, np.split(played, 3), strict=True)
        rewards = np.concatenate([adversary(t, part) for adversary, part in parts])
        for run, game in enumerate(games):
            served = game.run(events, schedule.serving(1), draws=game.random.random(1)).served
            arm = int(served.prediction[0, 0])
            game.run(events, schedule.learning(1), served=served, outcomes=rewards[run, [arm]])
            played[run, arm] += 1
            regrets[t, run] = regrets[t - 1, run] + rewards[run] - rewards[run, arm]
        if t % 250 == 0:
            bound = games[0].summary().bound.value
            means = regrets[: t + 1].reshape(-1, 3, RUNS, ARMS).mean(axis=2)
            assert means[t].max() <= bound
            if name == "exp3-p":
                assert regrets[t].max() <= bound
            if name == "exp3-s":  # against the best sequence with one switch
                assert (means.max(axis=2) + (means[t] - means).max(axis=2)).max() <= bound
    assert bound < 0.7 * HORIZON


@pytest.mark.parametrize("late", [0, 10])
def test_anytime_exp3_stays_under_its_bound_for_late_rewards(late):
    game, means = Game("exp3", 3), np.array([0.1, 0.9, 0.2])
    regret = (0.9 - means[game.play(means, 1000, 20, late=late)]).sum()
    bound = game.summary().bound
    assert bound.value == pytest.approx(3 * math.sqrt((60_000 + game.delays.total) * LOG_ARMS))
    assert regret <= bound.value < 0.5 * 20_000
    assert "delay" in bound.statement


def test_anytime_exp3_keeps_its_bound_when_arms_come_and_go():
    game, means, regrets = Game("exp3", 3), np.array([0.1, 0.9, 0.5]), np.zeros(3)
    for t in range(1500):
        eligible = np.arange(3) != t % 4
        regrets += eligible * (means - means[game.play(means, 1, eligible=eligible)[0]])
    assert regrets.max() <= game.summary().bound.value < 150


def test_weights_do_not_overflow():
    game = Game("exp3", 2, gamma=0.1)
    game.play([1, 0], 500, 100)
    assert game.summary().weights == pytest.approx([0.95, 0.05])


def test_a_late_reward_is_weighted_by_the_probability_of_its_decision():
    game = Game("exp3", 2, gamma=0.1)
    early = game.choose(draws=[0])
    while game.summary().weights[0] < 0.8:
        game.learn(game.choose(draws=[0]), 1)

    def weighted_lead():
        first, second = game.summary().weights - 0.05
        return math.log(first / second) / (0.1 / 2)

    before = weighted_lead()
    game.learn(early, 1)
    assert early.probabilities[0] == 0.5
    assert weighted_lead() - before == pytest.approx(2.0)


def test_probabilities_are_renormalised_over_the_eligible_arms():
    game, advice = Game("exp4", 3, experts=1), np.array([[0.2, 0.3, 0.5]])
    two = game.choose(2, advice=advice, eligible=[True, True, False], draws=[0.39, 0.41])
    np.testing.assert_allclose(two.served.prediction, [[0, 0.4], [1, 0.6]])
    one = game.choose(advice=advice, eligible=[False, True, False])
    assert one.served.prediction.tolist() == [[1, 1]]


def test_exp3_s_follows_a_switch_that_exp3_misses():
    shares = {}
    for rule, params in (("exp3-s", {"horizon": 10_000}), ("exp3", {"gamma": 0.1})):
        game = Game(rule, 3, **params)
        game.play([0.9, 0.1, 0.1], 400, 20)
        game.play([0.1, 0.1, 0.9], 100, 20)
        shares[rule] = game.summary().weights[2]
    assert shares["exp3"] < 0.1 < 0.8 < shares["exp3-s"]


def test_exp4_trusts_the_expert_who_knows_the_context_and_never_one_who_sleeps():
    game = Game("exp4", 2, experts=4)
    for _ in range(200):
        right = game.random.integers(2, size=10)
        advice = np.full((10, 4, 2), np.nan)
        advice[:, 0], advice[:, 1], advice[:, 2] = [1, 0], np.eye(2)[right], 0.5
        ticket = game.choose(10, advice=advice)
        game.learn(ticket, ticket.arms == right)
    summary = game.learner.summary(game.state, game.events(1, advice=0.5), game.delays)
    assert summary.weights[1] > 0.99
    assert summary.weights[3] == summary.counts[3] == ticket.served.weights[:, 3].max() == 0
    assert summary.losses[1] == 0
    assert summary.regret == pytest.approx(summary.loss * 2000)


@pytest.mark.parametrize("wrong", [[0.5, 0.6], [-0.5, 1.5], [np.inf, 0], [1, np.nan], [0, 0]])
def test_exp4_refuses_advice_that_is_no_distribution(wrong):
    advice = np.full((3, 2, 2), 0.5)
    advice[2, 1] = wrong
    with pytest.raises(InvalidEvent) as caught:
        Game("exp4", 2).choose(3, advice=advice)
    assert (caught.value.row, caught.value.expert) == (2, 1)


def test_exp4_needs_experts_and_one_of_them_awake():
    game = Game("exp4", 2)
    with pytest.raises(InvalidInput, match="needs experts"):
        game.learner.start(Shape(0, 2))
    with pytest.raises(InvalidEvent, match="expert"):
        game.choose(advice=np.nan)
