"""ML-Poly: weights in proportion to positive regret, at one self-tuned rate for each expert.

Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses". As in R's opera,
the largest squared regret stands in for the paper's 1, which frees the rule from any scale.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson, normalise
from onlinesvc.core.learner import Floats
from onlinesvc.core.losses import ROUNDING, ScalarLoss
from onlinesvc.core.rules.rule import Rule, Swept
from onlinesvc.core.sums import TINY, total

TRACE = 1e-200  # the least claim: when no awake expert has a real one, the prior decides


class State(NamedTuple):
    regret: Floats  # (..., experts)
    squares: Floats  # (..., experts): summed squared regret, plus `largest`
    largest: Floats  # (..., 1): largest squared regret


def shares(claims: Floats, prior: Floats) -> Floats:
    """Weights in proportion to the prior times the claims."""
    weights = normalise(claims * prior)
    weights *= weights > 1e-80  # what a trace leaves beside a real claim
    return weights


def tables(
    loss: ScalarLoss, prior: Floats, batch: Batch, lesson: Lesson
) -> tuple[Floats, Floats, Floats, Floats]:
    """What a sweep needs of each event, so that a round is two small matrix products.

    Claims times `votes` (experts, 2) give their mass and their summed score. Two coefficients
    times `lines` (2, experts) give the regrets. Then come the lowest and the highest score.
    """
    scores = loss.scores(batch.advice, lesson.outcomes)
    lines = np.empty((len(scores), 2, len(prior)))
    lines[:, 0], lines[:, 1] = 1 if batch.awake is None else batch.awake, batch.masked(scores)
    if batch.awake is not None:
        scores = np.where(batch.awake, scores, np.nan)
    low, high = np.fmin.reduce(scores, axis=1), np.fmax.reduce(scores, axis=1)
    return (lines * prior).transpose(0, 2, 1), lines, low, high


def backlog(loss: ScalarLoss, lesson: Lesson, lag: Lag) -> list[list[list[float]]]:
    """What claims times votes gave for each pending event and learner, the last event first."""
    if not len(lag.given):
        return []
    scores = loss.scores(lag.given, lesson.outcomes[: len(lag.given)])[::-1]
    return np.stack((np.ones_like(scores), scores), axis=-1).tolist()  # type: ignore[no-any-return]


class MLPoly(Rule[State]):
    gradient = True

    def start(self, prior: Floats) -> State:
        return State(np.zeros_like(prior), np.full_like(prior, TINY), np.zeros(1))

    def weights(self, state: State, prior: Floats) -> Floats:
        return shares(np.maximum(state.regret / state.squares, TRACE), prior)

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        squared = regrets * regrets
        largest = np.maximum(state.largest, squared.max(axis=0).max(axis=-1, keepdims=True))
        squares = total(state.squares, squared) + (largest - state.largest)
        return State(total(state.regret, regrets), squares, largest)

    def admit(self, state: State, prior: Floats, first: int) -> State:
        return state._replace(squares=np.maximum(state.squares, state.largest))

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> Swept[State]:
        """`weights`, `regrets` and `update`, with all that can be hoisted out of the loop."""
        if lag.coarse or not isinstance(self.loss, ScalarLoss):
            return super().sweep(state, prior, batch, lesson, lag)
        votes, lines, lows, highs = tables(self.loss, prior, batch, lesson)
        scales = np.ones_like(lows) if lesson.importance is None else lesson.importance
        limits = np.array((scales, self.loss.noise(lesson.outcomes), lows, highs)).T.tolist()
        sums, largest, slope = np.array(state[:2]), state.largest.item(), self.loss.slope
        terms, claims, pulls = np.empty_like(sums), np.empty((len(lows), len(prior))), np.empty(2)
        (regret, squares), (gained, squared) = sums, terms
        trace, cells = np.full_like(prior, TRACE), pulls.data
        add, multiply, divide, maximum = np.add, np.multiply, np.divide, np.maximum
        rows, pending = list(claims), backlog(self.loss, lesson, lag)
        for claim, seen, vote, line, (scale, noise, low, high) in zip(
            rows, lag.seen.tolist(), votes, lines, limits, strict=True
        ):
            maximum(divide(regret, squares, gained), trace, out=claim)
            mass, score = pending.pop()[0] if pending else rows[seen].dot(vote).tolist()
            score /= mass
            size, lead = abs(score), max(score - low, high - score)
            if lead <= noise + ROUNDING * size:
                continue
            pull = slope(score if size > noise else 0.0) * scale
            cells[0], cells[1] = pull * score, -pull
            multiply(pulls.dot(line, gained), gained, squared)
            add(sums, terms, sums)
            if (record := (pull * lead) ** 2) > largest:
                squares += record - largest
                largest = record
        weights = shares(claims[lag.seen], batch.masked(prior))
        return State(regret, squares, np.array([largest])), weights, batch.mix(weights)
