"""What a bandit pool and each of its keys remember."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits.rule import Rewards
from onlinesvc.core.learner import Floats, Shape, State


class Tally(NamedTuple):
    """Running sums for the statistics, whatever the rule."""

    pulls: Floats  # (bandits, arms)
    rewards: Floats  # (bandits, arms)
    awake: Floats  # (bandits, experts): events in which each advised
    awake_rewards: Floats  # (bandits, experts): what the pool earned in those
    backing: Floats  # (bandits, experts): summed importance weight of each one's advice
    backed_rewards: Floats  # (bandits, experts): summed reward times that weight

    @classmethod
    def start(cls, shape: Shape) -> "Tally":
        """One bandit's, without the first axis."""
        return cls(*np.zeros((2, shape.options)), *np.zeros((4, shape.experts)))

    def update(self, rewards: Rewards) -> "Tally":
        ones, reward = np.ones(len(rewards.arm)), rewards.reward
        tally = self._replace(
            pulls=self.pulls + rewards.where_chosen(ones),
            rewards=self.rewards + rewards.where_chosen(reward),
        )
        if not self.awake.shape[1]:
            return tally
        return tally._replace(
            awake=self.awake + rewards.where_awake(ones),
            awake_rewards=self.awake_rewards + rewards.where_awake(reward),
            backing=self.backing + rewards.where_backed(1 / rewards.probability),
            backed_rewards=self.backed_rewards + rewards.where_backed(reward / rewards.probability),
        )

    def learned(self) -> Floats:
        """The number of events, (bandits, 1)."""
        events: Floats = self.pulls.sum(axis=1, keepdims=True)
        return events


class Bandits(NamedTuple):
    """One pool, or many keys."""

    rule: State
    tally: Tally


class Seen(NamedTuple):
    """What has happened to a pool that the theorems do not all allow."""

    restricted: bool = False
    grown: bool = False
    keyed: bool = False


class Pool(NamedTuple):
    bandit: Bandits  # learns from every event, keyed or not
    seen: Seen
    shape: Shape
