"""Bernstein online aggregation: exponential weights that charge each expert for its variance.

Wintenberger (2017), "Optimal learning with Bernstein online aggregation", with the rates of R's
opera. The paper's bound is for other rates.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import normalise
from onlinesvc.core.learner import Floats
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.sums import TINY, running


class State(NamedTuple):
    regret: Floats  # (..., experts): less the charge for variance
    squares: Floats  # (..., experts): summed squared regret


class Boa(Rule[State]):
    gradient = True

    def start(self, prior: Floats) -> State:
        return State(*np.zeros((2, len(prior))))

    def weights(self, state: State, prior: Floats) -> Floats:
        """Experts with no regret yet keep their prior, and the others share the rest."""
        rate = _rate(state.squares)
        tried = prior * (state.squares > 0)
        scores = np.where(tried > 0, rate * state.regret, -1e300)
        tilted = np.exp(scores - scores.max(axis=-1, keepdims=True)) * rate * tried
        tilted /= tilted.sum(axis=-1, keepdims=True) + TINY
        return normalise(tilted * tried.sum(axis=-1, keepdims=True) + (prior - tried))

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        squared = regrets * regrets
        squares = running(state.squares, squared)[1:]
        return State(state.regret + (regrets - _rate(squares) * squared).sum(axis=0), squares[-1])


def _rate(squares: Floats) -> Floats:
    return 1 / np.sqrt(2.2 * squares + TINY)
