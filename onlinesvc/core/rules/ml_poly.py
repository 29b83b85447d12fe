"""ML-Poly: weights in proportion to positive regret, at one self-tuned rate for each expert.

Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses". As in R's opera,
the largest squared regret stands in for the paper's 1, which frees the rule from any scale.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import normalise
from onlinesvc.core.learner import Floats
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.sums import TINY, total

TRACE = 1e-200  # the least claim: when no awake expert has a real one, the prior decides


class State(NamedTuple):
    regret: Floats  # (..., experts)
    squares: Floats  # (..., experts): summed squared regret, plus `largest`
    largest: Floats  # (..., 1): largest squared regret


def shares(claims: Floats, prior: Floats) -> Floats:
    """Weights in proportion to the prior times the positive claims."""
    weights = normalise(np.maximum(claims, TRACE) * prior)
    weights *= weights > 1e-80  # what a trace leaves beside a real claim
    return weights


class MLPoly(Rule[State]):
    gradient = True

    def start(self, prior: Floats) -> State:
        return State(np.zeros_like(prior), np.full_like(prior, TINY), np.zeros(1))

    def weights(self, state: State, prior: Floats) -> Floats:
        return shares(state.regret / state.squares, prior)

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        squared = regrets * regrets
        largest = np.maximum(state.largest, squared.max(axis=0).max(axis=-1, keepdims=True))
        squares = total(state.squares, squared) + (largest - state.largest)
        return State(total(state.regret, regrets), squares, largest)

    def admit(self, state: State, prior: Floats, first: int) -> State:
        return state._replace(squares=np.maximum(state.squares, state.largest))
