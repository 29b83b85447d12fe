"""AdaHedge: Hedge whose rate falls as fast as hedging turns out to cost, on losses of any scale.

De Rooij, van Erven, Grunwald and Koolen (2014), "Follow the leader if you can, hedge if you
must". The gap is measured from what was served, which keeps the certificate true under delay.

>>> import onlinesvc
>>> history = {"a": [0, 0], "b": [1, 1], "outcome": [0, 0]}
>>> onlinesvc.replay(history, rule="hedge").predictions.round(3)
array([0.5  , 0.059])
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import Loss
from onlinesvc.core.rules.exponential import COLD, admit, certify, weights
from onlinesvc.core.rules.rule import Evidence, Rule
from onlinesvc.core.types import Floats, Guarantee
from onlinesvc.core.vectors import add, potential


class State(NamedTuple):
    regret: Floats  # (experts,)
    temperature: Floats  # never falls
    gap: Floats  # summed rises of the potential


def start(prior: Floats, loss: Loss) -> State:
    return State(np.zeros_like(prior), scalar(COLD), scalar())


@jitable
def update(state: State, regrets: Floats, prior: Floats) -> None:
    regret, temperature, gap = state
    before = potential(regret, temperature[0], prior)
    add(regret, regrets)
    gap[0] += potential(regret, temperature[0], prior) - before
    temperature[0] = max(temperature[0], gap[0] / math.log(max(len(prior), 2)))


def certificate(state: State, evidence: Evidence) -> Guarantee:
    return certify(state, state.gap[0], evidence)


RULE = Rule(start, weights, update, admit=admit, certificate=certificate)
