"""Hedge: exponential weights on plain losses.

Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning".

>>> import onlinesvc
>>> history = {"a": [0, 0], "b": [1, 1], "outcome": [0, 0]}
>>> onlinesvc.replay(history, rule="hedge", params={"eta": 1}).predictions.round(3)
array([0.5  , 0.269])
"""

import math

from onlinesvc.core.losses import Loss
from onlinesvc.core.parameters import Range
from onlinesvc.core.rules import exponential
from onlinesvc.core.rules.exponential import State
from onlinesvc.core.rules.rule import RATE, Evidence
from onlinesvc.core.types import Floats, Guarantee
from onlinesvc.errors import InvalidInput


def start(prior: Floats, loss: Loss, eta: float = 0.0, horizon: float = 0.0) -> State:
    if eta and horizon:
        raise InvalidInput('"eta" and "horizon" each set the rate of hedge: give only one')
    eta = eta or math.log1p(math.sqrt(2 * math.log(max(len(prior), 2)) / horizon))
    return exponential.start(prior, 1 / eta)


def bound(state: State, evidence: Evidence) -> Guarantee | str:
    if not evidence.loss.convex:
        return "the bound of hedge needs a convex loss"
    temperature, spread = state.temperature.item(), state.spread.item()
    drift = evidence.events / 8 + evidence.delays.total / 4
    return Guarantee(
        temperature * evidence.complexity + spread * spread * drift / temperature,
        "Regret against any expert is at most this, for the delays seen and for losses that "
        f"differ by at most {spread:.3g} within an event, as they have so far.",
    )


RULE = exponential.rule(start, bound, parameters={"eta": RATE, "horizon": Range(1, 1e18)})
