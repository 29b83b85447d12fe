import numpy as np
import pytest

from benchmarks.accuracy import bandits as benchmark
from tests.core.bandits.play import Game


@pytest.mark.parametrize(
    ("before", "after", "size"),
    [
        ([0.6, 0.4, 0.4], [0.4, 0.4, 0.6], 50),
        ([0.05, 0.02, 0.02], [0.02, 0.02, 0.05], 500),
        ([1, 0, 0], [0, 0, 1], 5),
        ([0.99, 0.9, 0.9], [0.7, 0.8, 0.95], 50),
        ([0.5, 0.1, 0.1], [0.5, 0.1, 0.9], 1000),  # the leader itself does not change
    ],
)
def test_it_follows_a_change(before, after, size):
    game = Game("auto", 3)
    assert (game.play(before, 200, size)[-20:] == 0).mean() > 0.9
    assert (game.play(after, 100, size)[-20:] == 2).mean() > 0.9
    assert "Rewards changed" in game.summary().notes[-1]


@pytest.mark.parametrize(
    ("arms", "rate", "size"),
    [(2, 0.5, 200), pytest.param(100, 0.03, 10_000, marks=pytest.mark.long)],
)
def test_steady_rewards_are_not_taken_for_a_change(arms, rate, size):
    game = Game("auto", arms)
    game.play(np.full(arms, rate), 200, size)
    assert not any("Rewards changed" in note for note in game.summary().notes)


def test_no_arm_is_ever_given_up():
    game = Game("auto", 3)
    game.play([1, 0, 0], 100, 1000)
    assert game.summary().weights[1:] == pytest.approx(0.001)


def test_it_learns_from_rewards_between_zero_and_one():
    game = Game("auto", 3)
    for _ in range(200):
        ticket = game.choose(50)
        game.learn(ticket, np.array([0.3, 0.4, 0.2])[ticket.arms])
    assert game.summary().weights[1] > 0.95


@pytest.mark.parametrize("late", [0, 200])
def test_it_is_as_good_as_thompson_sampling(late):
    problem = benchmark.Problem(np.tile([0.5, 0.6, 0.5, 0.4], (1, 24, 1)), 2000)
    ours, theirs = (
        benchmark.regrets(problem, player(problem), late).mean()
        for player in (benchmark.Ours, benchmark.thompson)
    )
    assert ours < 1.05 * theirs


def test_the_benchmark_plays_as_the_service_does():
    player = benchmark.Ours(benchmark.Problem(np.zeros((1, 1, 3)), 0))
    game, rewards = Game("auto", 3, seed=1), np.random.default_rng(2)
    for _ in range(30):
        ticket, arms = game.choose(benchmark.BLOCK), player.choose()
        assert ticket.arms.tolist() == arms[0].tolist()
        paid = rewards.random(arms.shape) < 0.3 + 0.1 * arms
        game.learn(ticket, paid[0])
        player.learn(arms, paid)
