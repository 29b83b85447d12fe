"""Bernstein online aggregation: exponential weights that charge each expert for its variance.

Wintenberger (2017), "Optimal learning with Bernstein online aggregation", with the rates of R's
opera. The paper's bound is for other rates.

>>> import onlinesvc
>>> history = {"a": [10, 10, 10], "b": [20, 20, 20], "outcome": [12, 12, 12]}
>>> onlinesvc.replay(history, rule="boa").predictions.round(2)
array([15.  , 12.06, 12.02])
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.losses import Loss
from onlinesvc.core.rules.rule import Rule, linear_regrets
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import TINY, add, normalise, softmax, total


class State(NamedTuple):
    regret: Floats  # (experts,): less the charge for variance
    squares: Floats  # (experts,): summed squared regret


def start(prior: Floats, loss: Loss) -> State:
    return State(np.zeros_like(prior), np.zeros_like(prior))


@jitable
def weights(state: State, prior: Floats) -> Floats:
    """Experts with no regret yet keep their prior, and the others share the rest."""
    rates, tried = _rates(state.squares), prior * (state.squares > 0)
    weights = prior - tried
    if total(tried):
        add(weights, softmax(rates * state.regret, 1.0, rates * tried), total(tried))
    return normalise(weights)


@jitable
def update(state: State, regrets: Floats, prior: Floats) -> None:
    add(state.squares, regrets * regrets)
    add(state.regret, regrets - _rates(state.squares) * regrets * regrets)


@jitable
def _rates(squares: Floats) -> Floats:
    return 1 / np.sqrt(2.2 * squares + TINY)


RULE = Rule(start, weights, update, linear_regrets)
