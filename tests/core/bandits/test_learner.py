"""What every bandit rule must do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlinesvc.core.catalog import BANDIT_RULES as RULES
from onlinesvc.core.types import Events, Shape
from onlinesvc.errors import InvalidEvent, InvalidInput
from tests.core.bandits.play import ARM_RULES, Game

every_rule = pytest.mark.parametrize("rule", RULES)
arm_rules = pytest.mark.parametrize("rule", ARM_RULES)
LAST_DRAW = np.nextafter(1, 0)


@every_rule
def test_the_best_arm_gains_the_traffic(rule):
    game = Game(rule, 3)
    game.play([0.2, 0.8, 0.3], 300, 10)
    assert game.summary().weights[1] > 0.8


@every_rule
@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("varied", [False, True])
def test_draws_follow_the_reported_probabilities(rule, keyed, varied):
    game, size = Game(rule, 4, keys=2), 20_000
    game.play([0.4, 0.5, 0.6, 0.5], 5, 20, keys=np.arange(20) % 2)
    kind = np.arange(size) % 2
    eligible = np.array([[1, 1, 1, 1], [1, 0, 1, 1]], bool)[kind * varied]
    ticket = game.choose(size, eligible=eligible, keys=kind if keyed else None)
    for half in (0, 1):
        arms, reported = ticket.arms[half::2], ticket.probabilities[half::2]
        drawn, first, counts = np.unique(arms, return_index=True, return_counts=True)
        assert drawn.tolist() == np.flatnonzero(eligible[half]).tolist()
        assert reported[first].sum() == pytest.approx(1)
        expected = len(arms) * reported[first]
        assert ((counts - expected) ** 2 / expected).sum() < 21  # chi-squared at 1 in 10,000


@every_rule
def test_identical_arms_are_chosen_equally_often(rule):
    game = Game(rule, 4)
    even = (np.arange(400) + 0.5) / 400
    for _ in range(3):
        ticket = game.choose(400, draws=even)
        assert np.bincount(ticket.arms).tolist() == [100] * 4
        game.learn(ticket, np.arange(400) % 2)


@every_rule
def test_the_extreme_draws_pick_eligible_arms(rule):
    eligible = np.array([0, 1, 1, 0], bool)
    assert Game(rule, 4).choose(2, eligible=eligible, draws=[0, LAST_DRAW]).arms.tolist() == [1, 2]
    ticket = Game(rule, 4).choose(2, eligible=[eligible, ~eligible], draws=[0, LAST_DRAW])
    assert ticket.arms.tolist() == [1, 3]


@every_rule
def test_a_lone_eligible_arm_has_probability_one(rule):
    game = Game(rule, 3)
    game.play([0.9, 0.1, 0.5], 20, 20)
    ticket = game.choose(eligible=[False, True, False])
    assert (ticket.arms[0], ticket.probabilities[0]) == (1, pytest.approx(1))


@every_rule
def test_an_event_with_no_eligible_arm_is_refused(rule):
    with pytest.raises(InvalidEvent, match="row 1: no arm is eligible"):
        Game(rule, 2).choose(2, eligible=[[True, False], [False, False]])


def test_rewards_outside_the_range_are_faults():
    rewards = np.array([0, np.nan, 1, np.inf, -np.inf, -2, 0.4, 1.01])
    faults = Game("auto", 2).learner.faults(rewards)
    assert list(faults) == [1, 3, 4, 5, 7]
    assert "range" in faults[5]


@every_rule
def test_a_restart_with_a_decision_pending_changes_nothing(rule):
    straight, restarted = Game(rule, 3), Game(rule, 3)
    expected = straight.play([0.2, 0.5, 0.8], 20, late=1)
    first = restarted.play([0.2, 0.5, 0.8], 10, late=1)
    saved = np.frombuffer(restarted.saved().tobytes())
    restarted.learner = Game(rule, 3).learner
    restarted.state = restarted.state._replace(vector=saved)
    assert [*first, *restarted.play([0.2, 0.5, 0.8], 10, late=1)] == list(expected)
    assert restarted.summary().weights.tolist() == straight.summary().weights.tolist()


@every_rule
def test_an_empty_batch_changes_nothing(rule):
    game = Game(rule, 3)
    game.play([0.2, 0.5, 0.8], 5, 5)
    before = game.saved()
    game.learn(game.choose(0), [])
    np.testing.assert_array_equal(game.saved(), before)


@every_rule
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("keyed", [False, True])
def test_a_new_arm_gets_a_fair_share_while_rewards_are_late(rule, seed, keyed):
    game, rates = Game(rule, 4, keys=2, seed=seed), [0.03, 0.028, 0.032, 0.03, 0.03]
    keys = np.arange(500) % 2 if keyed else None
    game.play(rates, 60, 500, late=20, keys=keys)
    game.add()
    assert game.summary().weights[4] == pytest.approx(0.2)
    shares = (game.play(rates, 40, 500, late=20, keys=keys) == 4).mean(axis=1)
    assert 0.1 < shares[:20].min() <= shares[:20].max() < 0.35
    assert shares.max() < 0.8


def test_a_lucky_start_does_not_give_a_new_arm_the_traffic():
    game = Game("auto", 2)
    game.play([0.03, 0.03], 40, 1000)
    game.add()
    game.learn(game.choose(10, draws=[0.99] * 10), 1)
    assert 1 / 3 < game.summary().weights[2] < 0.5


@every_rule
def test_a_new_arm_does_not_inherit_from_a_retired_leader(rule):
    game, means = Game(rule, 3), [0.9, 0.2, 0.2, 0.2]
    game.play(means, 300, 20)
    game.offered[0] = False
    game.add()
    assert 0.25 < (game.play(means, 1, 1000, late=1) == 3).mean() < 0.4
    game.learn(game.choose(4), 0.2)
    assert game.summary().weights[0] == 0
    assert 0.2 < game.summary().weights[3] < 0.6


@every_rule
def test_each_key_finds_its_own_best_arm(rule):
    game, keys = Game(rule, 2, keys=2), np.array([0] * 45 + [1] * 15)
    game.play([[0.8, 0.2], [0.2, 0.8]], 200, 60, keys=keys)
    assert game.summary(0).weights[0] > 0.9
    assert game.summary(1).weights[1] > 0.9
    assert [game.summary(key).arms[:, 1].sum() for key in (0, 1, None)] == [9000, 3000, 12_000]


@every_rule
def test_a_new_key_and_a_keyless_event_start_from_the_pool(rule):
    game = Game(rule, 3, keys=2)
    game.play([0.1, 0.2, 0.8], 100, 20, keys=np.zeros(20, int))
    delays, chosen = game.delays, []
    for keys in (None, [1, 1, 1], [-1, -1, -1]):
        game.delays = delays
        chosen.append(game.choose(3, keys=keys, draws=[0, 0.5, 0.9]).served.prediction)
    np.testing.assert_allclose(chosen[1:], [chosen[0]] * 2)
    assert chosen[0][1, 0] == 2


@every_rule
def test_many_skewed_keys_learn_in_one_step_as_they_would_alone(rule):
    game, size = Game(rule, 3, keys=10_000), 30_000
    keys = game.random.zipf(1.2, size) % 10_001 - 1
    keys[::7] = -1
    eligible = (game.random.random((size, 3)) < 0.7) | np.eye(3, dtype=bool)[np.arange(size) % 3]
    ticket, rewards = game.choose(size, keys=keys, eligible=eligible), game.random.random(size)
    game.learn(ticket, rewards)
    for key in (0, 1, 50, keys.max()):
        alone, mine = Game(rule, 3, keys=1), keys == key
        events, served = (
            type(part)(*(a[mine] for a in part if a is not None)) for part in ticket[:2]
        )
        alone.learn(type(ticket)(events, served, keys[mine] * 0), rewards[mine])
        np.testing.assert_allclose(game.rows[key], alone.rows[0], atol=1e-9)


@every_rule
@settings(max_examples=20)
@given(steps=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2**32)), max_size=12))
def test_any_history_leaves_a_distribution_and_changes_no_argument(rule, steps):
    game, tickets = Game(rule, 1, keys=3), []
    for action, seed in steps:
        random = np.random.default_rng(seed)
        if action == 0:
            game.add()
        elif action == 1 and game.offered.sum() > 1:
            game.offered[random.choice(np.flatnonzero(game.offered))] = False
        elif action == 2 and tickets:
            ticket = tickets.pop(random.integers(len(tickets)))
            game.learn(ticket, random.choice([0, 1e-300, 0.5, 1], len(ticket.arms)))
        else:
            size = random.choice([1, 3, 2000])
            eligible = random.random((size, len(game.offered))) < random.choice([0.5, 1])
            eligible[:, random.choice(np.flatnonzero(game.offered))] = True
            draws, keys = random.choice([0, 0.3, LAST_DRAW], size), random.integers(-1, 3, size)
            ticket = game.choose(size, eligible=eligible, draws=draws, keys=keys)
            assert (eligible & game.offered)[np.arange(size), ticket.arms].all()
            assert ((ticket.probabilities > 0) & (ticket.probabilities <= 1)).all()
            tickets.append(ticket)
        saved = game.saved()
        saved.flags.writeable = game.rows.flags.writeable = False
        for key in (None, 0):
            weights = game.summary(key).weights
            assert weights.sum() == pytest.approx(1)
            assert not weights[~game.offered].any()


@arm_rules
def test_a_rule_over_arms_takes_no_advice(rule):
    learner = Game(rule, 2).learner
    with pytest.raises(InvalidInput, match="exp4"):
        learner.start(Shape(2, 2))
    with pytest.raises(InvalidInput, match="exp4"):
        Game(rule, 2).reshape(Shape(1, 2))


def test_an_uneven_prior_is_refused():
    with pytest.raises(InvalidInput, match="prior"):
        Game("auto", 2).learner.start(Shape(0, 2), np.array([0.9, 0.1]))


@every_rule
def test_cleaning_twice_changes_nothing(rule):
    game = Game(rule, 3)
    events = game.events(2, eligible=[True, False, True])
    np.testing.assert_allclose(game.learner.clean(Events(*events)).advice, events.advice)
