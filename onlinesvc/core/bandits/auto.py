"""The default: each arm's share falls with the evidence that the leader beats it.

This is Maillard sampling in its KL form (Qin, Jun and Zhang, 2023), which acts much like Thompson
sampling but has exact probabilities. Here the evidence allows for the leader's own uncertainty,
means start from the pool's, and a test on each arm's recent rewards starts afresh after a change.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from onlinesvc.core.bandits import weights
from onlinesvc.core.bandits.rule import Clock, History, Rewards
from onlinesvc.core.learner import Bools, Floats
from onlinesvc.core.packing import widen
from onlinesvc.core.parameters import Range

_BOLDNESS = 2.25  # gives the odds the shape of a normal tail; Maillard's rule has 0
_PRIOR = 1.0  # rewards, or failures if those are rarer, that the pooled mean is worth
_FLOOR = 0.003  # the part of the traffic that is spread evenly
_PROBATION = 8.0  # rewards, or failures, to be seen before a leader displaces better-known arms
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
    ranges: ClassVar[dict[str, Range]] = {}

    def start(self, choices: int) -> Counts:
        return Counts(*np.zeros((4, choices)))

    def grow(self, state: Counts, choices: int) -> Counts:
        return Counts(*widen(state, self.start(choices)))

    def shares(self, state: Counts, awake: Bools, clock: Clock) -> Floats:
        pulls, rewards, offered = state.pulls, state.rewards, awake.any(axis=0) * 1.0
        pooled = _mean(rewards @ offered, pulls @ offered)[:, None]
        prior = _PRIOR / np.minimum(pooled, 1 - pooled)
        wins, losses = rewards + prior * pooled, pulls - rewards + prior * (1 - pooled)
        best = np.where(awake & (pulls > 0), wins / (wins + losses), 0).argmax(axis=1)
        # Events that differ only in their eligible arms have few leaders among them.
        shared = len(pulls) < len(best)
        best, row = np.unique(best, return_inverse=True) if shared else (best, slice(None))
        leader = np.arange(len(pulls))[:, None], best[:, None]
        # The log likelihood ratio of two means, against one mean for the arm and the leader.
        apart, joint = _fit(wins, losses), _fit(wins + wins[leader], losses + losses[leader])
        evidence = np.abs(apart + apart[leader] - joint)
        odds = -evidence - _BOLDNESS * np.sqrt(evidence)
        caution = -2 * np.log1p(pulls[leader] / (_PROBATION * prior))
        odds = np.where(pulls > pulls[leader], np.maximum(odds, caution), odds)
        odds = np.where(pulls > 0, odds, np.nan)[row]  # an even share until its first reward
        return weights.explore(weights.softmax(odds, awake), awake, _FLOOR)

    def update(self, state: Counts, rewards: Rewards) -> Counts:
        pulls = rewards.where_chosen(np.ones(len(rewards.arm)))
        cells = np.nonzero(pulls)
        old = Counts(*(field[cells] for field in state))
        new, changed = _add(old, pulls[cells], rewards.where_chosen(rewards.reward)[cells])
        counts = np.array(state)
        counts[:, cells[0], cells[1]] = new
        counts[:, cells[0][changed]] = 0
        return Counts(*counts)

    def memory(self, state: Counts) -> Floats:
        events: Floats = state.pulls.sum(axis=1)
        return events

    def bound(self, history: History) -> str:
        return '"auto" is tuned by experiment; "exp3" and its kin have proven ones'


def _add(old: Counts, new_pulls: Floats, new_rewards: Floats) -> tuple[Counts, Bools]:
    """The counts of the arms that were pulled, and whether each one's mean has changed."""
    pulls, rewards = old.pulls + new_pulls, old.rewards + new_rewards
    mean = _mean(rewards, pulls)
    # Rare rewards need a long window, so the past fades with the reward that comes. It also fades
    # with the arm's age, so that even for a seldom pulled arm the window is only the last fifth.
    keep = np.exp(-np.maximum(mean * new_pulls, new_rewards) / _WINDOW)
    keep = np.minimum(keep, (old.pulls / pulls) ** 4)
    recent_pulls = keep * old.recent_pulls + new_pulls
    recent_rewards = keep * old.recent_rewards + new_rewards
    # A faded sum varies less than a plain one of its size, by the factor 1 + keep.
    evidence = (1 + keep) * recent_pulls * _kl((recent_rewards + mean) / (recent_pulls + 1), mean)
    return Counts(pulls, rewards, recent_pulls, recent_rewards), evidence > _ALARM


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
