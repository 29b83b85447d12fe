"""Weighted majority: experts vote, and each mistake multiplies a weight by `beta`.

Littlestone and Warmuth (1994), "The weighted majority algorithm". Halving is its limit at 0.

>>> import onlinesvc
>>> votes = {"a": ["up", "up", "up"], "b": ["down"] * 3, "outcome": ["up", "up", "down"]}
>>> onlinesvc.replay(votes, rule="weighted-majority").summary.weights.round(3)
array([0.667, 0.333])
>>> onlinesvc.replay(votes, rule="halving").summary.weights
array([1., 0.])
"""

import math

import numpy as np

from onlinesvc.core.losses import Loss
from onlinesvc.core.parameters import Range
from onlinesvc.core.rules import exponential
from onlinesvc.core.rules.exponential import COLD, State
from onlinesvc.core.rules.rule import NEEDS_NO_DELAY, Evidence
from onlinesvc.core.types import Floats, Guarantee

NEEDS_ALL_AWAKE = "the bound needs every expert awake at every event"


def start(prior: Floats, loss: Loss, beta: float = 0.5) -> State:
    return exponential.start(prior, -1 / math.log(beta))


def bound(state: State, evidence: Evidence) -> Guarantee | str:
    if evidence.delays.total:
        return NEEDS_NO_DELAY
    if not evidence.always_awake:
        return NEEDS_ALL_AWAKE
    beta, mistakes = math.exp(-1 / state.temperature[0]), evidence.tally.losses
    # The log of the total weight falls by at least `toll` with each mistake of the pool.
    limited, toll = "Mistakes", math.log(2 / (1 + beta))
    if evidence.rule.randomized:
        limited, toll = "Expected mistakes, though not those of every run,", 1 - beta
    fall = (mistakes / state.temperature - np.log(evidence.prior)).min()
    return Guarantee(
        float(fall / toll - mistakes.min()),
        f"{limited} exceed the best expert's by at most this, as long as all experts "
        "vote and each outcome is learned before the next prediction.",
    )


def start_halving(prior: Floats, loss: Loss) -> State:
    return exponential.start(prior, COLD)


def bound_halving(state: State, evidence: Evidence) -> Guarantee | str:
    perfect = evidence.tally.losses == 0
    if not evidence.always_awake:
        return NEEDS_ALL_AWAKE
    if not perfect.any():
        return "every expert has made a mistake, so those with the fewest now vote"
    return Guarantee(
        (evidence.delays.longest + 1) * math.log2(1 / evidence.prior[perfect].max()),
        "Mistakes are at most this, for the delays seen, as long as one expert makes none.",
    )


HALVING = exponential.rule(start_halving, bound_halving, losses=("zero-one",), votes=True)
WEIGHTED = HALVING._replace(start=start, bound=bound, parameters={"beta": Range(1e-9, 1 - 1e-9)})
# No certificate: the state does not know how the draws fell.
RANDOMIZED = WEIGHTED._replace(randomized=True, certificate=lambda state, evidence: None)
