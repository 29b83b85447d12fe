"""Bayesian averaging: each weight is the prior times the likelihood of the outcomes so far.

Cesa-Bianchi and Lugosi (2006), "Prediction, learning, and games", chapter 9.
"""

import numpy as np

from onlinesvc.core.batch import Lesson
from onlinesvc.core.learner import Floats, Guarantee
from onlinesvc.core.rules.exponential import FixedRate, State, tilt
from onlinesvc.core.rules.rule import PROMPT, Evidence
from onlinesvc.core.sums import running

RUN = 15  # likelihoods in one product: too few, even at their floor, to revive a weight of 0


class Bayes(FixedRate):
    losses = ("log",)

    def heat(self, experts: int) -> float:
        return 1.0

    def path(self, state: State, prior: Floats, lesson: Lesson) -> tuple[Floats, Floats]:
        """Multiply by likelihoods, and go back to the regrets only once in `RUN` events."""
        if lesson.importance is not None or lesson.scores is None:
            return super().path(state, prior, lesson)
        runs = np.add.reduceat(lesson.losses, np.arange(0, len(lesson.losses), RUN))
        regret = running(state.regret, -runs)
        products, weights = tilt(regret[:-1], state.heat, prior)[0], np.empty_like(lesson.scores)
        for step in range(RUN):
            chances = lesson.scores[step::RUN]
            weights[step::RUN] = products = products[: len(chances)]
            products *= chances
        weights *= 1 / weights.sum(axis=1, keepdims=True)
        return weights, regret[-1]

    def bound(self, state: State, evidence: Evidence) -> Guarantee | str:
        if evidence.delays.total:
            return PROMPT
        return Guarantee(
            evidence.surprise,
            "Regret against any expert is at most this, as long as each outcome is learned "
            "before the next prediction.",
        )
