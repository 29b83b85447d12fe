"""Bernstein online aggregation: exponential weights that charge each expert for its variance.

Wintenberger (2017), "Optimal learning with Bernstein online aggregation", with the rates of R's
opera. The paper's bound is for other rates.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson, normalise
from onlinesvc.core.learner import Floats
from onlinesvc.core.losses import ScalarLoss
from onlinesvc.core.rules.ml_poly import backlog, tables
from onlinesvc.core.rules.rule import Rule, Swept
from onlinesvc.core.sums import TINY, running


class State(NamedTuple):
    regret: Floats  # (..., experts): less the charge for variance
    squares: Floats  # (..., experts): summed squared regret


class Boa(Rule[State]):
    gradient = True

    def start(self, prior: Floats) -> State:
        return State(*np.zeros((2, len(prior))))

    def weights(self, state: State, prior: Floats) -> Floats:
        """Experts with no regret yet keep their prior, and the others share the rest."""
        rate = _rate(state.squares)
        tried = prior * (state.squares > 0)
        scores = np.where(tried > 0, rate * state.regret, -1e300)
        tilted = np.exp(scores - scores.max(axis=-1, keepdims=True)) * rate * tried
        tilted /= tilted.sum(axis=-1, keepdims=True) + TINY
        return normalise(tilted * tried.sum(axis=-1, keepdims=True) + (prior - tried))

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        squared = regrets * regrets
        squares = running(state.squares, squared)[1:]
        return State(state.regret + (regrets - _rate(squares) * squared).sum(axis=0), squares[-1])

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> Swept[State]:
        """The same in few calls, once everyone has a regret and while nobody sleeps."""
        if (
            not isinstance(self.loss, ScalarLoss)
            or lag.coarse
            or batch.awake is not None
            or not state.squares.all()
        ):
            return super().sweep(state, prior, batch, lesson, lag)
        votes, lines, _, _ = tables(self.loss, prior, batch, lesson)
        scales = np.ones(len(votes)) if lesson.importance is None else lesson.importance
        limits = zip(scales.tolist(), self.loss.noise(lesson.outcomes).tolist(), strict=True)
        (regret, squares), rate = np.array(state), _rate(state.squares)
        claims = np.empty((len(votes), len(prior)))
        rows, pending = list(claims), backlog(self.loss, lesson, lag)
        for claim, seen, vote, line, (scale, noise) in zip(
            rows, lag.seen.tolist(), votes, lines, limits, strict=True
        ):
            scores = rate * regret
            np.multiply(np.exp(scores - scores[scores.argmax()]), rate, claim)
            mass, score = pending.pop()[0] if pending else rows[seen].dot(vote).tolist()
            score /= mass
            gained = (score - line[1]) * (
                self.loss.slope(score if abs(score) > noise else 0.0) * scale
            )
            squared = gained * gained
            squares += squared
            rate = _rate(squares)
            regret += gained - rate * squared
        weights = normalise(claims[lag.seen] * prior)
        return State(regret, squares), weights, batch.mix(weights)


def _rate(squares: Floats) -> Floats:
    return 1 / np.sqrt(2.2 * squares + TINY)
