"""Exp3.S: Exp3 that keeps returning a little weight to every arm, to follow a changing best one.

Auer, Cesa-Bianchi, Freund and Schapire (2002), "The nonstochastic multiarmed bandit problem",
section 8.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from onlinesvc.core.bandits import weights
from onlinesvc.core.bandits.rule import Clock, History, Rewards
from onlinesvc.core.bandits.weights import HORIZON, HORIZONS, Exponential, Scores
from onlinesvc.core.learner import Bools, Floats, Guarantee
from onlinesvc.core.parameters import Range


@dataclass(frozen=True)
class Exp3S(Exponential):
    horizon: float = HORIZON
    switches: float = 4.0

    ranges: ClassVar[dict[str, Range]] = {"horizon": HORIZONS, "switches": Range(0, 1e15)}

    def shares(self, state: Scores, awake: Bools, clock: Clock) -> Floats:
        gamma = self._gamma(weights.open_arms(awake))
        return weights.explore(weights.softmax(state.score, awake), awake, gamma)

    def update(self, state: Scores, rewards: Rewards) -> Scores:
        arms = weights.open_arms(rewards.awake)[:, 0]
        gain = self._gamma(arms) / arms * rewards.reward
        before, offered = weights.seated(state, rewards), rewards.offered()
        # Weight is shared among the offered arms, whose total is kept, so the others keep pace.
        total = np.logaddexp.reduce(np.where(offered, before, -np.inf), axis=1, keepdims=True)
        total[~offered.any(axis=1)] = 0
        after = before + rewards.where_chosen(gain / rewards.probability)
        shared = np.expm1(np.minimum(rewards.rounds() * math.log1p(math.e / self.horizon), 50))
        with np.errstate(divide="ignore", invalid="ignore"):  # only in arms that were not offered
            after = np.logaddexp(after, total + np.log(shared / weights.open_arms(offered)))
            score = total + np.log(weights.softmax(after, offered) + np.finfo(float).tiny)
        return weights.advance(state, np.where(offered, score, before), rewards)

    def bound(self, history: History) -> Guarantee | str:
        rounds, arms = history.decisions, history.arms
        gamma = self._gamma(np.array([float(arms)])).item()
        cost = (self.switches + 1) * math.log(arms * self.horizon) + math.e * rounds / self.horizon
        return weights.beyond_classic(history) or Guarantee(
            arms * cost / gamma + (math.e - 1) * gamma * rounds,
            "Averaged over runs, regret against any sequence of arms with up to "
            f"{int(self.switches)} switches is at most this.",
        )

    def _gamma(self, arms: Floats) -> Floats:
        cost = (self.switches + 1) * np.log(arms * self.horizon) + math.e
        gamma: Floats = np.minimum(1, np.sqrt(arms * cost / ((math.e - 1) * self.horizon)))
        return gamma
