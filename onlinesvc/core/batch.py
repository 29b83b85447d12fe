"""Events in the form that rules work on, the same for numbers and for classes."""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core.learner import Bools, Floats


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

    def mix(self, weights: Floats) -> Floats:
        """Weighted advice, (events, options), from one row of weights or one for each event."""
        return np.einsum("...n,...nk->...k", weights, self.advice)  # type: ignore[no-any-return]


class Lesson(NamedTuple):
    """What is known of each event once it is over."""

    outcomes: Floats  # (events,)
    losses: Floats  # (events, experts); meaningless where asleep
    importance: Floats | None = None  # (events,): multiplies the event's regrets
    units: Floats | None = None  # (events,): the typical error in its series; see `gauge`

    def take(self, rows: Any) -> "Lesson":
        return self._make(None if column is None else column[rows] for column in self)

    def weighted(self, factors: Floats) -> "Lesson":
        return self._replace(
            importance=factors if self.importance is None else factors * self.importance
        )

    def counted(self, regrets: Floats, batch: Batch) -> Floats:
        """(events, served, experts) regrets, scaled in place by who was awake and by importance."""
        if batch.awake is not None:
            regrets *= batch.awake[:, None]
        if self.importance is not None:
            regrets *= self.importance[:, None, None]
        return regrets


def arranged(array: Floats) -> Floats:
    """Events next to each other in memory if they are the longer axis: NumPy's loops follow it."""
    return np.asfortranarray(array) if len(array) > 4 * array.shape[1] else array


def normalise(weights: Floats) -> Floats:
    return weights / np.add.reduce(weights, axis=-1, keepdims=True)  # type: ignore[no-any-return]
