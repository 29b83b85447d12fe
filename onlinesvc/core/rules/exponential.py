"""Exponential weights at a fixed rate, which Hedge, Bayes and the majority rules share.

The state holds regrets, not weights, so nothing underflows for good. The temperature is 1 over the
learning rate.

>>> state = start(np.full(2, 0.5), temperature=1.0)
>>> update(state, np.array([0.0, -1.0]), np.full(2, 0.5))
>>> weights(state, np.full(2, 0.5)).round(3)
array([0.731, 0.269])
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.rules.rule import Evidence, Rule
from onlinesvc.core.types import Floats, Guarantee
from onlinesvc.core.vectors import add, potential, softmax, spread

COLD = 1e-150  # a temperature at which only the leaders have weight
CERTIFIED = "Regret against any expert is at most this, whatever the delays and absences were."


class State(NamedTuple):
    regret: Floats  # (experts,)
    temperature: Floats  # set at the start, so that a joiner does not change it
    spread: Floats  # the widest range of one event's regrets


def start(prior: Floats, temperature: float) -> State:
    return State(np.zeros_like(prior), scalar(temperature), scalar())


@jitable
def weights(state: Any, prior: Floats) -> Floats:
    return softmax(state.regret, state.temperature[0], prior)


@jitable
def update(state: State, regrets: Floats, prior: Floats) -> None:
    add(state.regret, regrets)
    state.spread[0] = max(state.spread[0], spread(regrets))


def admit(states: Any, prior: Floats, first: int) -> None:
    """Start joiners at the potential: each then has its prior as its weight."""
    regret, temperature = states.regret[:, :first], states.temperature
    lead = regret.max(axis=1, keepdims=True)
    mass = np.average(np.exp((regret - lead) / temperature), 1, prior[:first], keepdims=True)
    states.regret[:, first:] = lead + temperature * np.log(mass)


def certificate(state: State, evidence: Evidence) -> Guarantee:
    reached = potential(state.regret, state.temperature[0], evidence.prior)
    return certify(state, reached, evidence)


def certify(state: Any, reached: float, evidence: Evidence) -> Guarantee:
    """From a limit on the potential. A joiner's regret in the state may have started below zero."""
    limit = reached + state.temperature[0] * evidence.complexity
    return Guarantee(limit + (evidence.tally.regrets - state.regret).max(initial=0), CERTIFIED)


def rule(start: Callable[..., State], bound: Callable[..., Any], **settings: Any) -> Rule:
    shared = Rule(start, weights, update, admit=admit, bound=bound, certificate=certificate)
    return shared._replace(**settings)
