"""Weighted majority: experts vote, and each mistake multiplies a weight by `beta`.

Littlestone and Warmuth (1994), "The weighted majority algorithm". Halving is its limit at 0.
"""

import math

import numpy as np

from onlinesvc.core.batch import Batch
from onlinesvc.core.learner import Floats, Guarantee
from onlinesvc.core.losses import Loss, one_hot
from onlinesvc.core.parameters import Range
from onlinesvc.core.rules.exponential import COLD, FixedRate, State
from onlinesvc.core.rules.rule import PROMPT, Evidence

ABSENT = "the bound needs every expert awake at every event"


class WeightedMajority(FixedRate):
    parameters: tuple[tuple[str, Range], ...] = (("beta", Range(1e-9, 1 - 1e-9)),)
    losses = ("zero-one",)
    limited = "Mistakes"

    def __init__(self, loss: Loss, beta: float = 0.5) -> None:
        super().__init__(loss)
        self.beta = beta

    def heat(self, experts: int) -> float:
        return -1 / math.log(self.beta)

    def predict(self, batch: Batch, weights: Floats) -> Floats:
        """Each class's share of the vote, rounded so that a tie is a tie however it was summed."""
        votes = one_hot(batch.advice.argmax(axis=-1), batch.advice.shape[-1])
        return Batch(votes).mix(weights).round(12)

    def toll(self) -> float:
        """How much the log of the total weight falls, at least, with each mistake of the pool."""
        return math.log(2 / (1 + self.beta))

    def bound(self, state: State, evidence: Evidence) -> Guarantee | str:
        if evidence.delays.total:
            return PROMPT
        if not evidence.always_awake:
            return ABSENT
        mistakes = evidence.tally.losses
        fall = (mistakes / state.heat - np.log(evidence.prior)).min()
        return Guarantee(
            float(fall / self.toll() - mistakes.min()),
            f"{self.limited} exceed the best expert's by at most this, as long as all experts "
            "vote and each outcome is learned before the next prediction.",
        )


class RandomizedMajority(WeightedMajority):
    limited = "Expected mistakes, though not those of every run,"

    def decide(self, prediction: Floats, draws: Floats) -> Floats:
        edges = prediction.cumsum(axis=1)
        drawn = (edges <= draws[:, None] * edges[:, -1:]).sum(axis=1)
        return one_hot(drawn, prediction.shape[1])

    def toll(self) -> float:
        return 1 - self.beta

    def certificate(self, state: State, evidence: Evidence) -> None:
        """The state does not know how the draws fell."""


class Halving(WeightedMajority):
    parameters = ()

    def heat(self, experts: int) -> float:
        return COLD

    def bound(self, state: State, evidence: Evidence) -> Guarantee | str:
        perfect = evidence.tally.losses == 0
        if not evidence.always_awake:
            return ABSENT
        if not perfect.any():
            return "every expert has made a mistake, so those with the fewest now vote"
        return Guarantee(
            (evidence.delays.longest + 1) * math.log2(1 / evidence.prior[perfect].max()),
            "Mistakes are at most this, for the delays seen, as long as one expert makes none.",
        )
