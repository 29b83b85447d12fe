"""Asking for labels where the pool is unsure, and then where the experts disagree.

Seung, Opper and Sompolinsky (1992), "Query by committee"; Cesa-Bianchi, Lugosi and Stoltz (2005),
"Minimizing regret with label efficient prediction".
"""

import numpy as np

from onlinesvc.core.types import Bools, Floats
from onlinesvc.engine import hashing
from onlinesvc.engine.head import Head
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.tickets import Tickets

_STEP = 64  # events between adjustments of the rate
_HORIZON = 256  # events over which a surplus or a debt of labels is made up
_PRECEDENCE = 32  # unsure events are all asked about, until the others' rate has fallen this far


def importance_of(plan: Plan, tickets: Tickets) -> Floats | None:
    """A label that was asked for stands for the like events that were not. Others count once."""
    asked = tickets.rows["asked"]
    if plan.silence is not None or not np.count_nonzero(asked):  # with silence, all are learned
        return None
    return 1 / np.where(asked > 0, asked.astype(np.float64), 1)


def ask(plan: Plan, head: Head, tickets: Tickets, pending: Bools) -> None:
    """Draw pending events to ask about, and keep in their tickets the probability of that."""
    budget, steering = plan.settings.label_budget, head.steering
    unsure = tickets.rows["unsure"][pending]
    spread = np.where(unsure, 0, _disagreement(plan, tickets)[pending])
    chances = np.empty(len(spread))
    for start in range(0, len(spread), _STEP):
        part = spread[start : start + _STEP]
        kept = (1 - 1 / _HORIZON) ** len(part)
        steering.spread = kept * steering.spread + float(part.sum())
        steering.events = kept * steering.events + len(part)
        # Credit builds up while chances are cut off at 1, and then raises the others.
        rate = budget * 2 ** (steering.credit / (budget * _HORIZON / 2))
        wanted = part * (rate * steering.events / steering.spread) if steering.spread else part
        wanted = np.where(unsure[start : start + _STEP], _PRECEDENCE * rate / budget, wanted)
        chances[start : start + _STEP] = chosen = wanted.clip(budget / 10, 1)
        credit = steering.credit + budget * len(part) - chosen.sum()
        steering.credit = float(np.clip(credit, -8 * budget * _HORIZON, 2 * budget * _HORIZON))
    draws = hashing.draws(plan.config.entropy, "ask", head.counts.predicted, len(pending))
    tickets.rows["asked"][pending] = chances * (draws[pending] < chances)
    head.counts.asked += int(np.count_nonzero(tickets.rows["asked"]))


def _disagreement(plan: Plan, tickets: Tickets) -> Floats:
    """The standard deviation of the advice, under weights that leave every expert some say."""
    awake = tickets.awake()
    weights = 0.9 * tickets.rows["weights"] + 0.1 * awake / awake.sum(axis=1, keepdims=True)
    advice = np.nan_to_num(tickets.rows["advice"]).reshape(*awake.shape, -1)
    if plan.settings.loss == "zero-one":
        advice = (advice == advice.max(axis=2, keepdims=True)).astype(np.float64)
    gaps = (
        advice - np.einsum("en,eno->eo", weights / weights.sum(1, keepdims=True), advice)[:, None]
    )
    spread: Floats = np.sqrt(np.einsum("en,eno->e", weights, gaps * gaps))
    return spread
