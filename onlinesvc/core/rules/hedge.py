"""Hedge: exponential weights on plain losses.

Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning".
"""

import math
from typing import Any

from onlinesvc.core.learner import Guarantee
from onlinesvc.core.losses import Loss
from onlinesvc.core.parameters import Range
from onlinesvc.core.rules.ada_hedge import AdaHedge
from onlinesvc.core.rules.exponential import FixedRate, State
from onlinesvc.core.rules.rule import RATE, Evidence, Rule
from onlinesvc.errors import InvalidInput


class Hedge(FixedRate):
    parameters = (("eta", RATE), ("horizon", Range(1, 1e18)))

    def __init__(self, loss: Loss, eta: float = 0.0, horizon: float = 0.0) -> None:
        super().__init__(loss)
        self.eta, self.horizon = eta, horizon

    @classmethod
    def make(cls, loss: Loss, **params: float) -> Rule[Any]:
        if len(params) > 1:
            raise InvalidInput('"eta" and "horizon" each set the rate of hedge: give only one')
        return cls(loss, **params) if params else AdaHedge(loss)

    def heat(self, experts: int) -> float:
        return 1 / (self.eta or math.log1p(math.sqrt(2 * math.log(max(experts, 2)) / self.horizon)))

    def bound(self, state: State, evidence: Evidence) -> Guarantee | str:
        if not self.loss.convex:
            return "the bound of hedge needs a convex loss"
        heat, spread = state.heat.item(), state.spread.item()
        drift = evidence.events / 8 + evidence.delays.total / 4
        return Guarantee(
            heat * evidence.surprise + spread * spread * drift / heat,
            "Regret against any expert is at most this, for the delays seen and for losses that "
            f"differ by at most {spread:.3g} within an event, as they have so far.",
        )
