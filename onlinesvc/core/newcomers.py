"""An expert that joins a live pool has at most an even share until it has beaten the pool.

A rule alone does not ensure that: once its leader is retired, an expert with no record can look
better than all that are left.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.method import Answer, Event, mix
from onlinesvc.core.tally import Tally
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import total

FEWEST = 10  # events that make a record
MOST = 500  # events after which the rule is left to judge


class Newcomers(NamedTuple):
    new: Floats  # (experts,): 1 or 0
    number: Floats  # of those; 0 spares most pools a look at them

    @classmethod
    def start(cls, experts: int) -> "Newcomers":
        return cls(np.zeros(experts), scalar())


@jitable
def hold_back(state: Newcomers, tally: Tally, event: Event, answer: Answer) -> bool:
    """Move their excess weight to the other experts. Says whether there was any."""
    weights, even, excess = answer.weights, 1 / total(event.awake), 0.0
    others, changes = event.scratch[0], event.scratch[1]
    for i in range(len(weights)):
        proven = tally.counts[i] >= FEWEST and tally.charged[i] > tally.losses[i]
        held = state.new[i] > 0 and not proven
        others[i] = 0.0 if held else weights[i] + 1e-200 * event.awake_prior[i]
        changes[i] = min(even - weights[i], 0.0) if held else 0.0
        excess -= changes[i]
    if excess < 1e-9:
        return False
    if not total(others):  # all are new
        for i in range(len(weights)):
            others[i] = event.awake[i] * max(even - weights[i], 0.0)
    mass, shift = total(others), 0.0
    for i in range(len(weights)):
        changes[i] += others[i] / mass * excess
        weights[i] += changes[i]
        shift += changes[i] * event.advice[0, i]
    if len(answer.prediction) > 1:
        mix(event, weights, answer.prediction)
    else:  # a number keeps its correction
        answer.prediction[0] += shift
    return True


@jitable
def age(state: Newcomers, tally: Tally) -> None:
    for i in range(len(state.new)):
        if tally.counts[i] >= MOST:
            state.new[i] = 0.0
    state.number[0] = total(state.new)
