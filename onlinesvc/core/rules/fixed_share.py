"""Fixed Share: Hedge that returns a share `alpha` of the weight to the prior after each event.

Herbster and Warmuth (1998), "Tracking the best expert". Without `eta`, log loss uses 1 and other
losses tune the rate as AdaHedge does, for the switches that `alpha` expects.

>>> import onlinesvc
>>> history = {"a": [0] * 60, "b": [1] * 60, "outcome": [0] * 50 + [1] * 10}
>>> onlinesvc.replay(history, rule="fixed-share", params={"eta": 1}).summary.weights.round(2)
array([0.01, 0.99])
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import LOG, Loss
from onlinesvc.core.parameters import Range
from onlinesvc.core.rules.exponential import COLD
from onlinesvc.core.rules.rule import NEEDS_NO_DELAY, RATE, Evidence, Rule
from onlinesvc.core.types import Floats, Guarantee
from onlinesvc.core.vectors import assign, dot, largest, normalise, spread, total


class State(NamedTuple):
    weights: Floats  # (experts,): never under alpha times the prior, so they cannot underflow
    gap: Floats  # summed loss above the mix loss; self-tuned, the weighted loss's
    events: Floats  # those that told experts apart
    spread: Floats  # the widest range of one event's regrets
    alpha: Floats
    eta: Floats  # 0 if self-tuned


def start(prior: Floats, loss: Loss, alpha: float = 0.01, eta: float = 0.0) -> State:
    eta = eta or float(loss.kind == LOG)
    return State(prior.copy(), scalar(), scalar(), scalar(), scalar(alpha), scalar(eta))


@jitable
def weights(state: State, prior: Floats) -> Floats:
    return normalise(state.weights * (prior > 0))


@jitable
def update(state: State, regrets: Floats, prior: Floats) -> None:
    alpha, eta, lead, width = state.alpha[0], state.eta[0], largest(regrets), spread(regrets)
    state.events[0] += width > 0
    state.spread[0] = max(state.spread[0], width)
    temperature = 1 / eta if eta else abs(state.gap[0]) / _complexity(state) + COLD
    behind = regrets - lead
    tilted = state.weights * np.exp(behind / temperature)
    mass = total(tilted)
    state.gap[0] += temperature * math.log(mass) + (lead if eta else -dot(state.weights, behind))
    assign(state.weights, tilted * ((1 - alpha) / mass) + alpha * prior)


@jitable
def _complexity(state: State) -> float:
    """Of a sequence of experts with as many switches as `alpha` expects."""
    experts, alpha = len(state.weights), state.alpha[0]
    switch = math.log(experts / alpha) + 1
    return float(math.log(max(experts, 2)) + state.events[0] * alpha * switch)


def admit(states: State, prior: Floats, first: int) -> None:
    earlier = states.weights[:, :first]
    earlier *= prior[:first].sum() / earlier.sum(axis=1, keepdims=True)
    np.maximum(states.gap, 0, out=states.gap)


def bound(state: State, evidence: Evidence) -> Guarantee | str:
    eta, width = state.eta.item(), state.spread.item()
    if not (eta and evidence.loss.convex):
        return 'the bound of fixed-share needs a convex loss and a fixed "eta"'
    if evidence.delays.total:
        return NEEDS_NO_DELAY
    if evidence.loss.kind == LOG and eta <= 1:
        return _guarantee(state, 0.0, evidence)
    condition = f", for losses that differ by at most {width:.3g} within an event"
    return _guarantee(state, eta * width * width * evidence.events / 8, evidence, condition)


def certificate(state: State, evidence: Evidence) -> Guarantee | None:
    return _guarantee(state, state.gap.item(), evidence) if state.eta[0] else None


def _guarantee(state: State, gap: float, evidence: Evidence, condition: str = "") -> Guarantee:
    alpha, eta = state.alpha.item(), state.eta.item()
    cost = evidence.complexity - evidence.events * math.log1p(-alpha)
    switch = (evidence.complexity - math.log(alpha)) / eta
    return Guarantee(
        gap + cost / eta,
        f"Regret against any expert is at most this{condition}; against a sequence of "
        f"experts, add {switch:.3g} for each switch.",
    )


RULE = Rule(
    start,
    weights,
    update,
    admit=admit,
    bound=bound,
    certificate=certificate,
    parameters={"alpha": Range(1e-12, 1 - 1e-12), "eta": RATE},
)
