"""Events in the form that rules work on, the same for numbers and for classes."""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core.learner import Bools, Floats, Ints
from onlinesvc.core.losses import Loss, ScalarLoss


class Batch(NamedTuple):
    advice: Floats  # (events, experts, options); 0 where asleep
    awake: Bools | None = None  # (events, experts); None if all are

    @classmethod
    def of(cls, advice: Floats) -> "Batch":
        advice = arranged(advice if advice.ndim == 3 else advice[..., None])
        asleep = np.isnan(advice[..., 0])
        if not np.count_nonzero(asleep):
            return cls(advice)
        return cls(np.where(asleep[..., None], 0.0, advice), ~asleep)

    def take(self, rows: Any) -> "Batch":
        return Batch(self.advice[rows], None if self.awake is None else self.awake[rows])

    def masked(self, values: Floats) -> Floats:
        """`values` with 0 for sleepers: they get no weight, and their regret stands still."""
        return values if self.awake is None else values * self.awake

    def ranks(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Of each event's awake experts: the lower median, the upper median and the largest."""
        ranked = values.copy()
        if self.awake is None:
            rows, last = slice(None), ranked.shape[1] - 1
        else:
            ranked[~self.awake] = np.inf
            rows, last = np.arange(len(ranked)), self.awake.sum(axis=1) - 1  # type: ignore[assignment]
        ranked.sort(axis=1)
        return ranked[rows, last // 2], ranked[rows, (last + 1) // 2], ranked[rows, last]

    def median(self, values: Floats) -> Floats:
        """Of each event's awake experts: (events, 1)."""
        low, high, _ = self.ranks(values)
        return ((low + high) * 0.5)[:, None]

    def mix(self, weights: Floats) -> Floats:
        """Weighted advice. Weights are (experts,), (events, experts) or (events, bank, experts)."""
        advice = self.advice[:, None] if weights.ndim == 3 else self.advice
        return np.einsum("...n,...nk->...k", weights, advice)  # type: ignore[no-any-return]


class Lesson(NamedTuple):
    """What is known of each event once it is over."""

    outcomes: Floats  # (events,)
    losses: Floats  # (events, experts); meaningless where asleep
    scores: Floats | None = None  # (events, experts): what the losses follow from, if one number
    importance: Floats | None = None  # (events,): multiplies the event's regrets
    gauge: Floats | None = None  # (events, 4): readings of its series; see `gauge`
    fair: Floats | None = None  # (events,): the factor that evens out the sizes of keys
    limits: Floats | None = None  # (events, 4): under `auto`; see `Forgetful.limit`

    @classmethod
    def of(cls, loss: Loss, batch: Batch, outcomes: Floats, importance: Floats | None) -> "Lesson":
        if not isinstance(loss, ScalarLoss):
            return cls(outcomes, loss.values(batch.advice, outcomes), None, importance)
        scores = loss.scores(batch.advice, outcomes)
        return cls(outcomes, loss.cost(scores), scores, importance)

    def take(self, rows: Any) -> "Lesson":
        columns: list[Any] = [None if column is None else column[rows] for column in self]
        return Lesson(*columns)

    def weighted(self, factors: Floats) -> "Lesson":
        return self._replace(
            importance=factors if self.importance is None else factors * self.importance
        )

    def evened(self) -> "Lesson":
        return self if self.fair is None else self.weighted(self.fair)

    def counted(self, regrets: Floats, batch: Batch) -> Floats:
        """(events, served, experts) regrets, scaled in place by who was awake and by importance."""
        if batch.awake is not None:
            regrets *= batch.awake[:, None]
        if self.importance is not None:
            regrets *= self.importance[:, None, None]
        return regrets


class Lag(NamedTuple):
    """When the events of a sweep are learned. The first ones may have been served before it."""

    seen: Ints  # (events,): how many of them had been learned when each was served; never falls
    given: Floats  # (pending, points, options): what was served for the first ones

    @property
    def prompt(self) -> bool:
        """Whether each is learned before the next is served."""
        return not len(self.given) and bool((self.seen == np.arange(len(self.seen))).all())

    @property
    def coarse(self) -> bool:
        """Whether so many share a state that it is quicker to serve them together."""
        return len(self.seen) > 8 * (1 + int(np.count_nonzero(np.diff(self.seen))))

    def giving(self, points: slice) -> "Lag":
        return Lag(self.seen, self.given[:, points])

    def take(self, rows: slice | Ints) -> "Lag":
        rows = np.arange(len(self.seen))[rows]
        return Lag(np.searchsorted(rows, self.seen[rows]), self.given[rows[rows < len(self.given)]])


def arranged(array: Floats) -> Floats:
    """(events, points, options) with a long axis adjacent in memory: NumPy's loops follow it."""
    events, points, options = array.shape
    if events > 4 * points:
        return np.asfortranarray(array)
    if 1 < options < points // 4:
        return np.ascontiguousarray(array.transpose(2, 0, 1)).transpose(1, 2, 0)
    return array


def normalise(weights: Floats) -> Floats:
    return weights / np.add.reduce(weights, axis=-1, keepdims=True)
