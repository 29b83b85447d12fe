"""ML-Poly: weights in proportion to positive regret, at one self-tuned rate for each expert.

Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses". As in R's opera,
the largest squared regret stands in for the paper's 1, which frees the rule from any scale.

>>> import onlinesvc
>>> history = {"a": [10, 10, 10], "b": [20, 20, 20], "outcome": [12, 12, 12]}
>>> onlinesvc.replay(history, rule="ml-poly").predictions.round(2)
array([15.  , 10.  , 11.69])
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import Loss
from onlinesvc.core.rules.rule import Rule, linear_regrets
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import TINY, add, largest, proportional


class State(NamedTuple):
    regret: Floats  # (experts,)
    squares: Floats  # (experts,): summed squared regret
    largest: Floats  # the largest squared regret


def start(prior: Floats, loss: Loss) -> State:
    return State(np.zeros_like(prior), np.zeros_like(prior), scalar(TINY))


@jitable
def weights(state: State, prior: Floats) -> Floats:
    return proportional(state.regret / (state.squares + state.largest[0]), prior)


@jitable
def update(state: State, regrets: Floats, prior: Floats) -> None:
    squared = regrets * regrets
    add(state.regret, regrets)
    add(state.squares, squared)
    state.largest[0] = max(state.largest[0], largest(squared))


RULE = Rule(start, weights, update, linear_regrets)
