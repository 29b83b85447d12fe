"""Exp4: experts advise a distribution over the arms, and exponential weights learn whom to follow.

Auer, Cesa-Bianchi, Freund and Schapire (2002), in the anytime form on losses of Bubeck and
Cesa-Bianchi (2012), section 4.2.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from onlinesvc.core.bandits import weights
from onlinesvc.core.bandits.rule import Clock, History, Rewards
from onlinesvc.core.bandits.weights import Exponential, Scores
from onlinesvc.core.learner import Bools, Floats, Guarantee


@dataclass(frozen=True)
class Exp4(Exponential):
    takes_advice: ClassVar[bool] = True

    def shares(self, state: Scores, awake: Bools, clock: Clock) -> Floats:
        return weights.softmax(weights.anytime_rate(awake.shape[1], clock) * state.score, awake)

    def update(self, state: Scores, rewards: Rewards) -> Scores:
        rate = weights.anytime_rate(state.score.shape[1], weights.prompt_clock(state, rewards))
        loss = 1 - rewards.reward
        regret = rewards.where_awake(loss) - rewards.where_backed(loss / rewards.probability)
        return weights.advance(state, weights.seated(state, rewards, rate) + regret, rewards)

    def bound(self, history: History) -> Guarantee | str:
        if history.delay:
            return weights.beyond_classic(history)
        return Guarantee(
            2 * math.sqrt(history.decisions * history.arms * math.log(history.choices)),
            "Averaged over runs, regret against any expert is at most this, "
            "over the decisions where it was awake.",
        )
