"""Bayesian averaging: each weight is the prior times the likelihood of the outcomes so far.

Cesa-Bianchi and Lugosi (2006), "Prediction, learning, and games", chapter 9.
"""

from onlinesvc.core.learner import Guarantee
from onlinesvc.core.rules.exponential import FixedRate, State
from onlinesvc.core.rules.rule import PROMPT, Evidence


class Bayes(FixedRate):
    losses = ("log",)

    def heat(self, experts: int) -> float:
        return 1.0

    def bound(self, state: State, evidence: Evidence) -> Guarantee | str:
        if evidence.delays.total:
            return PROMPT
        return Guarantee(
            evidence.surprise,
            "Regret against any expert is at most this, as long as each outcome is learned "
            "before the next prediction.",
        )
