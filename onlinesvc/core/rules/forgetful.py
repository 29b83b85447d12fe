"""ML-Poly that forgets and shrugs off spikes: the learner that `auto` is built from.

Errors are counted in the units of their series, so that fixed numbers mean the same at any scale.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Batch, Lesson
from onlinesvc.core.learner import Floats
from onlinesvc.core.losses import Loss, NumberLoss, ScalarLoss
from onlinesvc.core.rules.ml_poly import TRACE, shares, tables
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

    def regrets(self, served: Floats, batch: Batch, lesson: Lesson) -> Floats:
        loss = self.loss
        if not isinstance(loss, ScalarLoss):
            return super().regrets(served, batch, lesson)
        scale, reach, cap = (limit[:, None] for limit in self._limits(lesson))
        ours = loss.scores(served, lesson.outcomes)
        size = np.abs(ours)
        pull = loss.slope(ours * (size > loss.noise(lesson.outcomes)[:, None])) * scale
        pull *= (reach / np.maximum(size, reach)) ** self._degree
        regrets = ours[..., None] - loss.scores(batch.advice, lesson.outcomes)[:, None]
        regrets *= pull[..., None]
        np.minimum(regrets, cap[..., None], out=regrets)
        np.maximum(regrets, -cap[..., None], out=regrets)
        return regrets if batch.awake is None else regrets * batch.awake[:, None]

    def sweep(self, state: State, prior: Floats, batch: Batch, lesson: Lesson) -> Swept[State]:
        """The three methods above, with all that can be hoisted out of the loop."""
        if not isinstance(self.loss, ScalarLoss):
            return super().sweep(state, prior, batch, lesson)
        slope, degree, shape = self.loss.slope, self._degree, state.regret.shape
        votes, lines, low, high = tables(self.loss, prior, batch, lesson)
        limits = (*self._limits(lesson), self.loss.noise(lesson.outcomes), high - low)
        sums = np.array(state).reshape(2, -1, len(prior))
        terms, keep = np.empty_like(sums), self.keep * np.ones_like(sums)
        gained, squared = terms
        trace, offsets = np.full_like(gained, TRACE), np.empty_like(sums)
        offsets[0], offsets[1] = self.lead, self.damping
        claims, pulls = np.empty((len(votes), *gained.shape)), np.empty((len(gained), 2))
        cells, places = pulls.reshape(-1).data, range(0, pulls.size, 2)
        add, multiply, divide, maximum = np.add, np.multiply, np.divide, np.maximum
        for claim, vote, line, (scale, reach, cap, noise, width) in zip(
            claims, votes, lines, np.array(limits).T.tolist(), strict=True
        ):
            add(sums, offsets, terms)
            divide(maximum(gained, trace, out=gained), squared, claim)
            steep = False
            for place, (mass, score) in zip(places, claim.dot(vote).tolist()):  # noqa: B905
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
        weights = shares(claims, awake).reshape(-1, *shape)
        return State(*sums.reshape(2, *shape)), weights, batch.mix(weights)

    @property
    def _degree(self) -> int:
        return self.loss.degree if isinstance(self.loss, NumberLoss) else 1

    def _limits(self, lesson: Lesson) -> tuple[Floats, Floats, Floats]:
        """For each event: what multiplies its regrets, the largest served score that counts in
        full, and the largest regret."""
        scale = np.ones(len(lesson.outcomes)) if lesson.importance is None else lesson.importance
        if lesson.gauge is None:
            return scale, np.full_like(scale, 2.0), SURPRISE * scale
        unit, near, far = np.maximum(lesson.gauge[:, :3], 1e-100).T
        scale = scale * (lesson.gauge[:, 0] > 0) / unit**self._degree
        near = near * SLACK
        return scale, near, 2 * scale * far * near ** (self._degree - 1)
