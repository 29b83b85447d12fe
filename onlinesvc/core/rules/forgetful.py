"""ML-Poly that forgets and shrugs off spikes: the learner that `auto` is built from.

Errors are counted in the units of their series, so that fixed numbers mean the same at any scale.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson
from onlinesvc.core.learner import Floats
from onlinesvc.core.losses import Loss, NumberLoss, ScalarLoss
from onlinesvc.core.rules.ml_poly import TRACE, backlog, shares, tables
from onlinesvc.core.rules.rule import Rule, Swept
from onlinesvc.core.sums import total

SURPRISE = 5.0  # the largest regret of one event among classes
SLACK = 2.0  # a served error counts in full up to this many times the peak


class State(NamedTuple):
    regret: Floats  # (..., experts)
    squares: Floats  # (..., experts): summed squared regret


class Forgetful(Rule[State]):
    gradient = True

    def __init__(
        self, loss: Loss, spans: float | tuple[float, ...], lead: float = 0.3, damping: float = 10
    ) -> None:
        """A span is how many events are remembered. Several make a bank, with a row for each.

        `lead` is added to regrets and `damping` to their squares: both steady a young learner.
        """
        super().__init__(loss)
        self.lead, self.damping = lead, damping
        self.degree = loss.degree if isinstance(loss, NumberLoss) else 1
        self.keep = 1 - 1 / np.array(spans)[..., None]

    def start(self, prior: Floats) -> State:
        return State(*np.zeros((2, *self.keep.shape[:-1], len(prior))))

    def weights(self, state: State, prior: Floats) -> Floats:
        return shares(
            np.maximum(state.regret + self.lead, TRACE) / (state.squares + self.damping), prior
        )

    def update(self, state: State, regrets: Floats, prior: Floats) -> State:
        return State(
            total(state.regret, regrets, self.keep),
            total(state.squares, regrets * regrets, self.keep),
        )

    def limit(self, lesson: Lesson) -> Lesson:
        """Add, for each event: what multiplies its regrets, the largest served score that counts
        in full, the largest regret, and the score that counts as 0."""
        if not isinstance(self.loss, ScalarLoss):
            return lesson
        limits = np.empty((4, len(lesson.outcomes)))
        scale = 1.0 if lesson.importance is None else lesson.importance
        if lesson.gauge is None:
            limits[0], limits[1], limits[2] = scale, 2.0, SURPRISE * scale
        else:
            sizes = np.maximum(lesson.gauge.T, 1e-100)
            limits[0] = scale = scale * np.sign(lesson.gauge[:, 0]) / sizes[0] ** self.degree
            limits[1] = reach = sizes[1] * SLACK
            limits[2] = 2 * scale * sizes[2] * reach ** (self.degree - 1)
        limits[3] = self.loss.noise(lesson.outcomes)
        return lesson._replace(limits=limits.T)

    def regrets(self, served: Floats, batch: Batch, lesson: Lesson) -> Floats:
        loss, limits = self.loss, lesson.limits
        if limits is None or not isinstance(loss, ScalarLoss):
            return super().regrets(served, batch, lesson)
        scale, reach, cap = limits[:, :1], limits[:, 1:2], limits[:, 2:3, None]
        ours = loss.scores(served, lesson.outcomes)
        size = np.abs(ours)
        pull = loss.slope(ours * (size > limits[:, 3:])) * scale
        if np.count_nonzero(size > reach):
            pull *= (reach / np.maximum(size, reach)) ** self.degree
        regrets = ours[..., None] - loss.scores(batch.advice, lesson.outcomes)[:, None]
        regrets *= pull[..., None]
        np.minimum(regrets, cap, out=regrets)
        np.maximum(regrets, -cap, out=regrets)
        return regrets if batch.awake is None else regrets * batch.awake[:, None]

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> Swept[State]:
        """`weights`, `regrets` and `update`, with all that can be hoisted out of the loop."""
        if lag.coarse or lesson.limits is None or not isinstance(self.loss, ScalarLoss):
            return super().sweep(state, prior, batch, lesson, lag)
        slope, degree, shape = self.loss.slope, self.degree, state.regret.shape
        votes, lines, low, high = tables(self.loss, prior, batch, lesson)
        limits = np.column_stack((lesson.limits, high - low))
        sums = np.array(state).reshape(2, -1, len(prior))
        terms, keep = np.empty_like(sums), self.keep * np.ones_like(sums)
        gained, squared = terms
        trace, offsets = np.full_like(gained, TRACE), np.empty_like(sums)
        offsets[0], offsets[1] = self.lead, self.damping
        claims, pulls = np.empty((len(votes), *gained.shape)), np.empty((len(gained), 2))
        cells, places = pulls.reshape(-1).data, range(0, pulls.size, 2)
        add, multiply, divide, maximum = np.add, np.multiply, np.divide, np.maximum
        rows, pending = list(claims), backlog(self.loss, lesson, lag)
        for claim, seen, vote, line, (scale, reach, cap, noise, width) in zip(
            rows, lag.seen.tolist(), votes, lines, limits.tolist(), strict=True
        ):
            add(sums, offsets, terms)
            divide(maximum(gained, trace, out=gained), squared, claim)
            served, steep = pending.pop() if pending else rows[seen].dot(vote).tolist(), False
            for place, (mass, score) in zip(places, served):  # noqa: B905
                score /= mass
                size = abs(score)
                pull = slope(score if size > noise else 0.0) * scale
                if size > reach:
                    pull *= (reach / size) ** degree
                if abs(pull) * width > cap:
                    steep = True
                cells[place], cells[place + 1] = pull * score, -pull
            pulls.dot(line, gained)
            if steep:
                maximum(np.minimum(gained, cap, out=gained), -cap, out=gained)
            multiply(gained, gained, squared)
            add(multiply(sums, keep, sums), terms, sums)
        awake = batch.masked(prior)[..., None, :]
        weights = shares(claims[lag.seen], awake).reshape(-1, *shape)
        return State(*sums.reshape(2, *shape)), weights, batch.mix(weights)
