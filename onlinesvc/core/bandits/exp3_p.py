"""Exp3.P: Exp3 with a bonus for rarely chosen arms, so that its bound holds for nearly every run.

Auer, Cesa-Bianchi, Freund and Schapire (2002), tuned as in Bubeck and Cesa-Bianchi (2012), "Regret
analysis of stochastic and nonstochastic multi-armed bandit problems", section 3.2.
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
class Exp3P(Exponential):
    horizon: float = HORIZON
    delta: float = 0.05

    ranges: ClassVar[dict[str, Range]] = {"horizon": HORIZONS, "delta": Range(1e-12, 0.5)}

    def shares(self, state: Scores, awake: Bools, clock: Clock) -> Floats:
        _, _, gamma = self._tuning(weights.open_arms(awake))
        return weights.explore(weights.softmax(state.score, awake), awake, gamma)

    def update(self, state: Scores, rewards: Rewards) -> Scores:
        _, eta, _ = self._tuning(weights.open_arms(rewards.awake)[:, 0])
        gains = weights.advantage(rewards, eta * rewards.reward)
        score = weights.seated(state, rewards) + gains + self._bonus(state, rewards)
        return weights.advance(state, score, rewards)

    def bound(self, history: History) -> Guarantee | str:
        if reason := weights.beyond_classic(history):
            return reason
        rounds, arms = history.decisions, history.arms
        beta, eta, gamma = (part.item() for part in self._tuning(np.array([float(arms)])))
        if arms < 2 or gamma > 0.5 or (1 + beta) * arms * eta > gamma:
            return "this rule's theorem needs two arms or more, and a longer horizon for them"
        steady = beta * arms + gamma + (1 + beta) * eta * arms
        return Guarantee(
            steady * rounds + math.log(arms / self.delta) / beta + math.log(arms) / eta,
            f"With probability {1 - self.delta:.12g}, "
            "regret against the best fixed arm is at most this.",
        )

    def _tuning(self, arms: Floats) -> tuple[Floats, Floats, Floats]:
        """The paper's beta, eta and gamma."""
        beta = np.sqrt(np.log(arms / self.delta) / (self.horizon * arms))
        unit = np.sqrt(np.log(arms) / (self.horizon * arms))
        return beta, 0.95 * unit, np.minimum(1, 1.05 * arms * unit)

    def _bonus(self, state: Scores, rewards: Rewards) -> Floats:
        """eta beta / p for each offered arm, by today's p: tickets hold only the chosen arm's."""
        rounds = rewards.where_awake(np.ones(len(rewards.arm)))
        offered = rounds > 0
        beta, eta, _ = self._tuning(weights.open_arms(offered))
        shares = self.shares(state, offered, weights.prompt_clock(state, rewards))
        step = eta * beta / np.where(offered, shares, np.inf)
        # Round by round p would rise and the bonus fall; the logarithm is that sum.
        bonus = step + np.log1p(np.maximum(rounds - 1, 0) * step)
        centred: Floats = bonus - offered * (shares * bonus).sum(axis=1, keepdims=True)
        return centred
