"""Exp3: exponential weights on importance-weighted rewards.

With `gamma`, the rule of Auer, Cesa-Bianchi, Freund and Schapire (2002), "The nonstochastic
multiarmed bandit problem". Without, the anytime rule on losses (Bubeck and Cesa-Bianchi, 2012), at
the rate for late rewards of György and Joulani (2021).
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from onlinesvc.core.bandits import weights
from onlinesvc.core.bandits.rule import Clock, History, Rewards
from onlinesvc.core.bandits.weights import Exponential, Scores
from onlinesvc.core.learner import Bools, Floats, Guarantee
from onlinesvc.core.parameters import Range

_STATEMENT = "Averaged over runs, regret against any fixed arm is at most this"


@dataclass(frozen=True)
class Exp3(Exponential):
    gamma: float | None = None

    ranges: ClassVar[dict[str, Range]] = {"gamma": Range(1e-9, 1)}

    def shares(self, state: Scores, awake: Bools, clock: Clock) -> Floats:
        if self.gamma is None:
            return weights.softmax(weights.anytime_rate(clock.arms, clock) * state.score, awake)
        return weights.explore(weights.softmax(state.score, awake), awake, self.gamma)

    def update(self, state: Scores, rewards: Rewards) -> Scores:
        if self.gamma is None:
            rate = weights.anytime_rate(rewards.arms, weights.prompt_clock(state, rewards))
            score, gain = weights.seated(state, rewards, rate), rewards.reward - 1
        else:
            score = weights.seated(state, rewards)
            gain = self.gamma / weights.open_arms(rewards.awake)[:, 0] * rewards.reward
        return weights.advance(state, score + weights.advantage(rewards, gain), rewards)

    def bound(self, history: History) -> Guarantee | str:
        rounds, arms, log_arms = history.decisions, history.arms, math.log(history.arms)
        if self.gamma is not None:
            value = (math.e - 1) * self.gamma * rounds + arms * log_arms / self.gamma
            return weights.beyond_classic(history) or Guarantee(value, f"{_STATEMENT}.")
        if not history.delay:
            value = 2 * math.sqrt(rounds * arms * log_arms)
            return Guarantee(value, f"{_STATEMENT}, over the decisions where it was eligible.")
        if history.restricted:
            return "this rule's theorem for late rewards needs every arm eligible"
        value = 3 * math.sqrt((rounds * arms + history.delay) * log_arms)
        return Guarantee(
            value, f"{_STATEMENT}, if every reward comes, after a delay that does not depend on it."
        )
