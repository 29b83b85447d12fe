"""The default: each arm's share falls with the evidence that the leader beats it.

This is Maillard sampling in its KL form (Qin, Jun and Zhang, 2023), which acts much like Thompson
sampling but has exact probabilities. Here the evidence allows for the leader's own uncertainty,
means start from the pool's, and a test on each arm's recent rewards starts afresh after a change.

>>> import onlinesvc
>>> pool = onlinesvc.local().create_pool("p", arms=["a", "b"], unanswered="ignore")
>>> for _ in range(50):
...     choices = pool.choose_many(100)
...     _ = pool.feedback_many(choices.ids, [arm == "b" for arm in choices.arms])
>>> pool.stats().arms["b"].share > 0.9
True
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits import exponential
from onlinesvc.core.bandits.rule import BanditRule, Batch, Clock, History, Reward
from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import argmax, dot

_BOLDNESS = 2.25  # gives the odds the shape of a normal tail; Maillard's rule has 0
_PRIOR = 1.0  # rewards, or failures if those are rarer, that the pooled mean is worth
_FLOOR = 0.003  # the part of the traffic that is spread evenly
_PROBATION = 8.0  # rewards, or failures, to be seen before a leader displaces better-known arms
_WINDOW = 120.0  # the summed reward that an arm's recent window holds
_ALARM = 12.0  # nats of evidence for a change


class State(NamedTuple):
    """All are (arms,), and start again at a change."""

    pulls: Floats
    rewards: Floats
    recent_pulls: Floats
    recent_rewards: Floats


def start(arms: int) -> State:
    return State(*np.zeros((4, arms)))


@jitable
def weights(state: State, awake: Floats, clock: Clock) -> Floats:
    pulls, rewards = state.pulls, state.rewards
    pooled = _mean(dot(rewards, awake), dot(pulls, awake))
    prior = _PRIOR / min(pooled, 1 - pooled)
    wins, counts = rewards + prior * pooled, pulls + prior
    leader = argmax(wins / counts * awake * (pulls > 0))
    caution = -2 * math.log1p(pulls[leader] / (_PROBATION * prior))
    odds, of_leader = np.empty(len(pulls)), _log_likelihood(wins[leader], counts[leader])
    for arm in range(len(pulls)):
        # The log likelihood ratio of two means, against one mean for the arm and the leader.
        joint = _log_likelihood(wins[arm] + wins[leader], counts[arm] + counts[leader])
        evidence = abs(_log_likelihood(wins[arm], counts[arm]) + of_leader - joint)
        odds[arm] = -evidence - _BOLDNESS * math.sqrt(evidence)
        if pulls[arm] > pulls[leader]:
            odds[arm] = max(odds[arm], caution)
        elif pulls[arm] == 0:
            odds[arm] = math.nan  # an even share until its first reward
    return exponential.shares(odds, 1.0, awake, _FLOOR)


@jitable
def gains(state: State, reward: Reward) -> Floats:
    return reward.backing * reward.value


@jitable
def update(state: State, batch: Batch) -> None:
    changed = False
    for arm in range(len(state.pulls)):
        if batch.backing[arm]:
            changed |= _add(state, arm, batch.backing[arm], batch.gains[arm])
    if changed:
        for arm in range(len(state.pulls)):
            state.pulls[arm] = state.rewards[arm] = 0.0
            state.recent_pulls[arm] = state.recent_rewards[arm] = 0.0


@jitable
def _add(state: State, arm: int, new_pulls: float, new_rewards: float) -> bool:
    """Count an arm's rewards, and say whether its mean has changed."""
    pulls, rewards = state.pulls[arm] + new_pulls, state.rewards[arm] + new_rewards
    mean = _mean(rewards, pulls)
    # Rare rewards need a long window, so the past fades with the reward that comes. It also fades
    # with the arm's age, so that even for a seldom pulled arm the window is only the last fifth.
    keep = math.exp(-max(mean * new_pulls, new_rewards) / _WINDOW)
    keep = min(keep, (state.pulls[arm] / pulls) ** 4)
    recent_pulls = keep * state.recent_pulls[arm] + new_pulls
    recent_rewards = keep * state.recent_rewards[arm] + new_rewards
    state.pulls[arm], state.rewards[arm] = pulls, rewards
    state.recent_pulls[arm], state.recent_rewards[arm] = recent_pulls, recent_rewards
    # A faded sum varies less than a plain one of its size, by the factor 1 + keep.
    evidence = (1 + keep) * recent_pulls * _kl((recent_rewards + mean) / (recent_pulls + 1), mean)
    return bool(evidence > _ALARM)


@jitable
def _mean(rewards: float, pulls: float) -> float:
    return (rewards + 0.5) / (pulls + 1)


@jitable
def _log_likelihood(wins: float, count: float) -> float:
    """The Bernoulli log likelihood at its best mean."""
    return wins * math.log(wins / count) + (count - wins) * math.log((count - wins) / count)


@jitable
def _kl(p: float, q: float) -> float:
    """The divergence between Bernoulli means."""
    p, q = min(max(p, 1e-15), 1 - 1e-15), min(max(q, 1e-15), 1 - 1e-15)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


def bound(state: State, history: History) -> str:
    return '"auto" is tuned by experiment; "exp3" and its kin have proven ones'


RULE = BanditRule(start, weights, gains, update, lambda *_: None, bound, takes_context=True)
