"""Fixed Share: Hedge that returns a share `alpha` of the weight to the prior after each event.

Herbster and Warmuth (1998), "Tracking the best expert". Without `eta`, log loss uses 1 and other
losses tune the rate as AdaHedge does, for the switches that `alpha` expects.
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson, normalise
from onlinesvc.core.learner import Floats, Guarantee
from onlinesvc.core.losses import Log, Loss
from onlinesvc.core.parameters import Range
from onlinesvc.core.rules.exponential import COLD, charges, spread
from onlinesvc.core.rules.rule import PROMPT, RATE, Evidence, Rule, Swept


class State(NamedTuple):
    weights: Floats  # (..., experts): never under alpha times the prior, so they cannot underflow
    gap: Floats  # (..., 1): summed loss above the mix loss; self-tuned, the weighted loss's
    events: Floats  # (..., 1): those that told experts apart
    spread: Floats  # (..., 1)


class FixedShare(Rule[State]):
    parameters = (("alpha", Range(1e-12, 1 - 1e-12)), ("eta", RATE))

    def __init__(self, loss: Loss, alpha: float = 0.01, eta: float = 0.0) -> None:
        super().__init__(loss)
        self.alpha, self.eta = alpha, eta or float(isinstance(loss, Log))

    def start(self, prior: Floats) -> State:
        return State(prior.copy(), *np.zeros((3, 1)))

    def weights(self, state: State, prior: Floats) -> Floats:
        return normalise(state.weights * (prior > 0))

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        return self._walk(state, regrets, prior)[0]

    def admit(self, state: State, prior: Floats, first: int) -> State:
        weights = state.weights.copy()
        weights[..., :first] *= prior[:first].sum()
        return state._replace(weights=weights, gap=np.maximum(state.gap, 0))

    def bound(self, state: State, evidence: Evidence) -> Guarantee | str:
        if not (self.eta and self.loss.convex):
            return 'the bound of fixed-share needs a convex loss and a fixed "eta"'
        if evidence.delays.total:
            return PROMPT
        if isinstance(self.loss, Log) and self.eta <= 1:
            return self._guarantee(0.0, evidence, "")
        spread = state.spread.item()
        condition = f", for losses that differ by at most {spread:.3g} within an event"
        return self._guarantee(
            self.eta * spread * spread * evidence.events / 8, evidence, condition
        )

    def certificate(self, state: State, evidence: Evidence) -> Guarantee | None:
        return self._guarantee(state.gap.item(), evidence, "") if self.eta else None

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> Swept[State]:
        if batch.awake is not None:
            return super().sweep(state, prior, batch, lesson, lag)
        state, weights = self._walk(state, -charges(lesson, lesson.losses), prior)
        weights = weights[lag.seen]
        prediction = batch.mix(weights)
        if self.eta:
            ours = charges(lesson, self.loss.values(prediction[:, None], lesson.outcomes))
            state = state._replace(gap=state.gap + ours.sum())
        return state, weights, prediction

    def _walk(self, state: State, regrets: Floats, prior: Floats) -> tuple[State, Floats]:
        """The state after a block, and the weights before each of its events."""
        lead = regrets.max(axis=-1, keepdims=True)
        behind = np.subtract(regrets, lead, order="C")
        events = state.events + np.cumsum(behind.any(axis=-1, keepdims=True), axis=0)
        path = np.empty((len(regrets) + 1, *regrets.shape[1:]))
        path[0], gap = state.weights, state.gap[..., 0]
        # Experts go first, so that a lone state's sums are plain numbers, which are quick.
        columns, steps = np.moveaxis(path, -1, 1), np.moveaxis(behind, -1, 1)
        ones, stay = np.ones(len(prior)), 1 - self.alpha
        share = (self.alpha * prior).reshape(-1, *[1] * gap.ndim)
        if self.eta:
            masses = []
            for now, then, factor in zip(
                columns, columns[1:], np.exp(self.eta * steps), strict=False
            ):
                tilted = now * factor
                masses.append(ones.dot(tilted))
                tilted *= stay / masses[-1]
                np.add(tilted, share, then)
            gap = gap + np.log(masses).sum(axis=0) / self.eta + lead.sum(axis=0)[..., 0]
        else:
            switch = math.log(len(prior) / self.alpha)
            costs = math.log(max(len(prior), 2)) + events[..., 0] * self.alpha * (switch + 1)
            for now, then, step, cost in zip(columns, columns[1:], steps, costs, strict=False):
                heat = abs(gap) / cost + COLD
                tilted = now * np.exp(step / heat)
                mass = ones.dot(tilted)
                gap = gap + heat * np.log(mass) - ones.dot(now * step)
                tilted *= stay / mass
                np.add(tilted, share, then)
        widest = np.maximum(state.spread, spread(behind))
        return State(path[-1].copy(), np.asarray(gap)[..., None], events[-1], widest), path[:-1]

    def _guarantee(self, gap: float, evidence: Evidence, condition: str) -> Guarantee:
        cost = evidence.surprise - evidence.events * math.log1p(-self.alpha)
        switch = (evidence.surprise - math.log(self.alpha)) / self.eta
        return Guarantee(
            gap + cost / self.eta,
            f"Regret against any expert is at most this{condition}; against a sequence of "
            f"experts, add {switch:.3g} for each switch.",
        )
