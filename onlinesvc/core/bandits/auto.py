"""The default: each arm's share falls with the evidence that the leader beats it.

This is Maillard sampling in its KL form (Qin, Jun and Zhang, 2023), which acts much like Thompson
sampling but has exact probabilities. Here the evidence allows for the leader's own uncertainty,
means start from the pool's, and a test on each arm's recent rewards starts afresh after a change.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from onlinesvc.core.bandits import weights
from onlinesvc.core.bandits.rule import Clock, History, Rewards, widen
from onlinesvc.core.learner import Bools, Floats

_BOLDNESS = 2.0  # gives the odds the shape of a normal tail; 0 would be Maillard's own rule
_PRIOR = 1.0  # rewards, or failures if those are rarer, that the pooled mean is worth
_FLOOR = 0.003  # the part of the traffic that is spread evenly
_PROBATION = 10.0  # rewards, or failures, to be seen before a leader displaces better-known arms
_WINDOW = 120.0  # the summed reward that an arm's recent window holds
_ALARM = 12.0  # nats of evidence for a change


class Counts(NamedTuple):
    """All are (bandits, arms), and start again at a change."""

    pulls: Floats
    rewards: Floats
    recent_pulls: Floats
    recent_rewards: Floats


@dataclass(frozen=True)
class Auto:
    takes_advice: ClassVar[bool] = False

    def start(self, choices: int) -> Counts:
        return Counts(*np.zeros((4, 1, choices)))

    def grow(self, state: Counts, choices: int) -> Counts:
        return Counts(*(widen(field, choices) for field in state))

    def shares(self, state: Counts, awake: Bools, clock: Clock) -> Floats:
        pulls, rewards = state.pulls * awake, state.rewards * awake
        pooled = _mean(rewards.sum(axis=1, keepdims=True), pulls.sum(axis=1, keepdims=True))
        prior = _PRIOR / np.minimum(pooled, 1 - pooled)
        wins, losses = rewards + prior * pooled, pulls - rewards + prior * (1 - pooled)
        best = np.where(pulls > 0, wins / (wins + losses), 0).argmax(axis=1, keepdims=True)
        leader = np.arange(len(best))[:, None], best
        # The log likelihood ratio of two means, against one mean for the arm and the leader.
        apart = _fit(wins, losses)
        evidence = np.abs(apart + apart[leader] - _fit(wins + wins[leader], losses + losses[leader]))
        odds = -evidence - _BOLDNESS * np.sqrt(evidence)
        caution = -2 * np.log1p(pulls[leader] / (_PROBATION * prior))
        odds = np.where(pulls > pulls[leader], np.maximum(odds, caution), odds)
        odds[pulls == 0] = np.nan  # an even share until its first reward
        return weights.explore(weights.softmax(odds, awake), awake, _FLOOR)

    def update(self, state: Counts, rewards: Rewards) -> Counts:
        new_pulls = rewards.where_chosen(np.ones(len(rewards.arm)))
        new_rewards = rewards.where_chosen(rewards.reward)
        pulled = np.nonzero(new_pulls)
        pulls, paid = state.pulls + new_pulls, state.rewards + new_rewards
        mean = _mean(paid[pulled], pulls[pulled])

        # Rare rewards need a longer window, so an arm's past fades with the reward it brings.
        keep = np.exp(-np.maximum(mean * new_pulls[pulled], new_rewards[pulled]) / _WINDOW)
        recent_pulls, recent_paid = state.recent_pulls.copy(), state.recent_rewards.copy()
        recent_pulls[pulled] = keep * recent_pulls[pulled] + new_pulls[pulled]
        recent_paid[pulled] = keep * recent_paid[pulled] + new_rewards[pulled]

        # A faded sum varies less than a plain one of its size, by the factor 1 + keep.
        recent = (recent_paid[pulled] + mean) / (recent_pulls[pulled] + 1)
        changed = (1 + keep) * recent_pulls[pulled] * _kl(recent, mean) > _ALARM
        counts = Counts(pulls, paid, recent_pulls, recent_paid)
        for field in counts:
            field[pulled[0][changed]] = 0
        return counts

    def bound(self, history: History) -> str:
        return '"auto" is tuned by experiment; "exp3" and its kin have proven ones'


def _mean(rewards: Floats, pulls: Floats) -> Floats:
    return (rewards + 0.5) / (pulls + 1)


def _fit(wins: Floats, losses: Floats) -> Floats:
    """The Bernoulli log likelihood at its best mean."""
    count = wins + losses
    fit: Floats = wins * np.log(wins / count) + losses * np.log(losses / count)
    return fit


def _kl(p: Floats, q: Floats) -> Floats:
    """The divergence between Bernoulli means."""
    p, q = (np.minimum(np.maximum(mean, 1e-15), 1 - 1e-15) for mean in (p, q))
    divergence: Floats = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return divergence
