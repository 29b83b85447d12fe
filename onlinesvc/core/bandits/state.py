"""What a bandit pool and each of its keys remember."""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core.bandits import auto
from onlinesvc.core.bandits.comparing import Pairs
from onlinesvc.core.bandits.rule import Reward
from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Floats, Shape


class Tally(NamedTuple):
    """Running sums for the statistics, whatever the rule."""

    pulls: Floats  # (arms,)
    rewards: Floats  # (arms,)
    awake: Floats  # (experts,): events in which each advised
    awake_rewards: Floats  # (experts,): what the pool earned in those
    backing: Floats  # (experts,): summed importance weight of each one's advice
    backed_rewards: Floats  # (experts,): summed reward times that weight

    @classmethod
    def start(cls, shape: Shape) -> "Tally":
        return cls(*np.zeros((2, shape.options)), *np.zeros((4, shape.experts)))


@jitable
def count(tally: Tally, arm: int, reward: Reward) -> None:
    tally.pulls[arm] += 1
    tally.rewards[arm] += reward.value
    for i in range(len(tally.awake)):
        weight = reward.backing[i] / reward.probability
        tally.awake[i] += reward.awake[i]
        tally.awake_rewards[i] += reward.awake[i] * reward.value
        tally.backing[i] += weight
        tally.backed_rewards[i] += weight * reward.value


class Key(NamedTuple):
    rule: Any
    tally: Tally


class Pool(NamedTuple):
    """It learns from every event, keyed or not. The flags are what not all theorems allow."""

    rule: Any
    tally: Tally
    restricted: Floats  # some choice was not open in some decision
    grown: Floats
    keyed: Floats
    steered: Floats  # by caps, or by following the caller
    recent: Floats  # a fading mean of the rewards
    lately: auto.State  # under any rule, the rewards since they last changed
    pairs: Pairs
    context: Any  # an empty vector if the pool has none
