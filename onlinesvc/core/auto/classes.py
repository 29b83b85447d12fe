"""`auto` for classes: ML-Poly with a long and a short memory, and a third that blends them.

The third's candidates are the other two and the prior's blend. They are the parts of a prediction.

>>> import onlinesvc
>>> votes = {"a": ["up", "down"] * 20, "b": ["up"] * 40, "outcome": ["up", "down"] * 20}
>>> onlinesvc.replay(votes).summary.weights.round(2)
array([1., 0.])
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import keys, losses
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Answer, Event, mix
from onlinesvc.core.rules.rule import UNPROVEN, Evidence, Rule, linear_regrets
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import add, assign, clip, normalise, proportional

SPAN = 1024  # events in the short memory: a class says so little that 64 are mostly noise
MOST_REGRET = 5.0  # the largest regret of one event under log loss
# What was served before the first outcomes cannot tell the candidates apart, and a little weight on
# a high probability swamps a small one. So the prior's blend starts with little.
SHARES = np.array([0.5, 0.5, 0.1]) / 1.1
LONG, SHORT, PRIOR = range(3)  # the candidates
NONE, MANY = -1.0, -2.0  # in `State.seen`
HELD = (
    "the prior is held until outcomes of two classes have been seen; if silence stands for a "
    'class, set "unanswered"'
)


class Fading(NamedTuple):
    """ML-Poly that forgets. `lead` and `damping` steady it while it is young."""

    regret: Floats  # (experts,)
    squares: Floats  # (experts,): summed squared regret
    keep: Floats  # of the past, at each event
    lead: Floats
    damping: Floats


def start_fading(
    prior: Floats, loss: Loss, span: float, lead: float = 0.3, damping: float = 10
) -> Fading:
    regret, squares = np.zeros((2, len(prior)))
    return Fading(regret, squares, scalar(1 - 1 / span), scalar(lead), scalar(damping))


@jitable
def weights(state: Fading, prior: Floats) -> Floats:
    """If no expert that is awake has any regret, the steadiest have the most weight."""
    regret = np.maximum(state.regret + state.lead[0], 1e-100)
    return proportional(regret / (state.squares + state.damping[0]), prior)


@jitable
def update(state: Fading, regrets: Floats, prior: Floats) -> None:
    for i in range(len(regrets)):
        state.regret[i] = state.keep[0] * state.regret[i] + regrets[i]
        state.squares[i] = state.keep[0] * state.squares[i] + regrets[i] * regrets[i]


@jitable
def capped_regrets(event: Event, prediction: Floats, outcome: float, importance: float) -> Floats:
    return _cap(event.loss, linear_regrets(event, prediction, outcome, 1.0), importance)


@jitable
def _cap(loss: Loss, regrets: Floats, importance: float) -> Floats:
    for i in range(len(regrets)):
        regrets[i] = importance * clip(
            regrets[i], MOST_REGRET if loss.kind == losses.LOG else np.inf
        )
    return regrets


class State(NamedTuple):
    long: Fading
    short: Fading
    top: Fading  # over the candidates
    seen: Floats  # the only class so far; NONE before any, and MANY after two


def start(prior: Floats, loss: Loss) -> State:
    long, short = start_fading(prior, loss, np.inf), start_fading(prior, loss, SPAN)
    return State(long, short, start_fading(SHARES, loss, np.inf, 0.01, 0.1), scalar(NONE))


@jitable
def serve(state: State, event: Event, answer: Answer) -> None:
    options, shares = len(answer.prediction), weights(state.top, SHARES.copy())
    for i in range(len(answer.weights)):
        answer.weights[i] = 0.0
    for at in range(3):
        blend = event.scratch[0]
        if at != PRIOR:
            assign(blend, weights(state.long if at == LONG else state.short, event.awake_prior))
        else:
            assign(blend, event.awake_prior)
            normalise(blend)
        mix(event, blend, answer.parts[at * options : (at + 1) * options])
        add(answer.weights, blend, shares[at])
    mix(event, answer.weights, answer.prediction)


@jitable
def learn(state: State, event: Event, answer: Answer, outcome: float, importance: float) -> bool:
    """Not before two classes are seen: if only frauds are reported, any alarm looks right."""
    state.seen[0] = outcome if state.seen[0] == NONE or state.seen[0] == outcome else MANY
    if state.seen[0] != MANY:
        return False
    options = len(answer.prediction)
    candidates, regrets = np.empty((options, 3)), np.empty(3)
    for at in range(3):
        candidate = answer.parts[at * options : (at + 1) * options]
        for option in range(options):
            candidates[option, at] = candidate[option]
        if at != PRIOR:
            own = capped_regrets(event, candidate, outcome, importance)
            update(state.long if at == LONG else state.short, own, event.prior)
    losses.linearise(event.loss, answer.prediction, candidates, outcome, regrets)
    update(state.top, _cap(event.loss, regrets, importance), event.prior)
    return True


def guarantees(state: State, evidence: Evidence) -> tuple[str, Any]:
    return UNPROVEN if state.seen[0] == MANY else HELD, None


RULE = Rule(partial(start_fading, span=SPAN), weights, update, capped_regrets)
METHOD = keys.with_keys(
    "auto-classes",
    keys.Blend(start, 3, serve, learn, RULE.admit, guarantees),
    keys.plain(RULE),
    smoothed=True,
)
