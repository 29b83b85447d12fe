"""Corrections: fading averages of what a prediction missed, to be added to the next."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.batch import Lag, Lesson
from onlinesvc.core.learner import Floats
from onlinesvc.core.losses import NumberLoss, Percentage
from onlinesvc.core.sums import TINY, running, total

LIMIT = 10  # times the latest peak of errors


class State(NamedTuple):
    counts: Floats  # (..., trackers)
    sums: Floats  # (..., trackers)
    gaps: Floats  # (..., trackers): summed distance from the residual; no entries for a mean
    negatives: Floats  # (..., 1): outcomes below zero
    limit: Floats  # (..., 1): on the shifts, in case the first residual, which had no cap, was wild


class Trackers:
    """One tracker for each span, in events. `doubt` is how many residuals of 0 each imagines."""

    def __init__(
        self, loss: NumberLoss, spans: tuple[float, ...], doubt: tuple[float, ...]
    ) -> None:
        self.quantile, self.relative = loss.quantile, isinstance(loss, Percentage)
        self.keep, self.doubt = 1 - 1 / np.array(spans), np.array(doubt) + TINY
        self.count = len(spans)

    def start(self) -> State:
        gaps = np.zeros(0 if self.quantile is None else self.count)
        return State(np.zeros(self.count), np.zeros(self.count), gaps, *np.zeros((2, 1)))

    def shifts(self, state: State) -> Floats:
        """The corrections; under percentage loss, as shares of the prediction."""
        shifts = state.sums / (state.counts + self.doubt)
        return np.maximum(np.minimum(shifts, state.limit), -state.limit)  # type: ignore[no-any-return]

    def correct(self, state: State, base: Floats) -> Floats:
        """Predictions (events, 1), corrected by each tracker: (events, trackers)."""
        shifts = self.shifts(state)
        return floored(
            base + (shifts * np.abs(base) if self.relative else shifts), base, state.negatives
        )

    def terms(self, base: Floats, corrected: Floats, lesson: Lesson) -> Floats:
        """All that `update` needs of each event, as one row."""
        assert lesson.gauge is not None
        outcomes, cap = lesson.outcomes[:, None], lesson.gauge[:, 3:]
        started = lesson.gauge[:, :1] > 0
        weight = started * (1.0 if lesson.importance is None else lesson.importance[:, None])
        moves = np.concatenate((outcomes, corrected), axis=1) - base
        if self.relative:
            moves /= np.abs(base) + 1e-100
            cap = cap * outcomes / np.maximum(np.abs(base), outcomes / 100)
        residual = np.minimum(np.maximum(moves[:, :1], -cap), cap)
        limit = np.where(started, LIMIT * lesson.gauge[:, 1:2], 1e100)
        return np.concatenate((outcomes < 0, weight, residual, limit, moves[:, 1:]), axis=1)

    def update(self, state: State, terms: Floats) -> State:
        """Learn a block of `terms`: (events, ..., columns)."""
        negative, weight, target = terms[..., :1], terms[..., 1:2], terms[..., 2:3]
        counts, gaps = total(state.counts, weight, self.keep), state.gaps
        if self.quantile is not None:
            miss = target - terms[..., 4:]
            history = running(gaps, weight * np.abs(miss), self.keep)[1:]
            seen = running(state.counts, np.broadcast_to(weight, miss.shape), self.keep)[1:]
            target, gaps = self._target(terms[..., 4:], miss, history, seen), history[-1]
        sums = total(state.sums, weight * target, self.keep)
        return State(counts, sums, gaps, total(state.negatives, negative), terms[-1, ..., 3:4])

    def sweep(self, state: State, base: Floats, lesson: Lesson, lag: Lag) -> tuple[State, Floats]:
        """`correct` and `update` in turn. `lag` gives the corrected predictions."""
        seen, pending = lag.seen, len(lag.given)
        corrected = base.repeat(self.count, axis=1)
        corrected[:pending] = lag.given[..., 0]
        terms = self.terms(base, corrected, lesson)
        negative, weight, residual, limit = terms[:, :4].T[..., None]
        weight = np.broadcast_to(weight, corrected.shape)
        counts = running(state.counts, weight, self.keep)
        negatives, gaps = running(state.negatives, negative), state.gaps
        limits = np.concatenate((state.limit[None], limit))
        if self.quantile is None:
            sums = running(state.sums, weight * residual, self.keep)
        else:  # each target depends on the shift that was served
            lowest = floored(base - np.inf, base, negatives[seen]) - base
            lowest /= np.abs(base) + 1e-100 if self.relative else 1
            lows = np.maximum(lowest, -limits[seen]).repeat(self.count, axis=1)
            highs = limits[seen].repeat(self.count, axis=1)
            lows[:pending] = highs[:pending] = terms[:pending, 4:]
            sums, doubted = np.empty_like(counts), counts[seen] + self.doubt
            sums[0] = state.sums
            steps = (
                sums,
                sums[1:],
                seen.tolist(),
                doubted,
                counts[1:],
                weight,
                residual,
                lows,
                highs,
            )
            for now, then, row, divisor, count, counted, missed, low, high in zip(
                *steps, strict=False
            ):
                shift = np.maximum(np.minimum(sums[row] / divisor, high), low)
                miss = missed - shift
                gaps = gaps * self.keep + counted * np.abs(miss)
                then[:] = now * self.keep + counted * self._target(shift, miss, gaps, count)
        before = State(counts[seen], sums[seen], gaps, negatives[seen], limits[seen])
        corrected[pending:] = self.correct(before, base)[pending:]
        return State(counts[-1], sums[-1], gaps, negatives[-1], limits[-1]), corrected

    def _target(self, shift: Floats, miss: Floats, gaps: Floats, counts: Floats) -> Floats:
        """A Newton step toward the quantile, from the shift that was served.

        An average of such targets does not overshoot, however many outcomes come at once.
        """
        assert self.quantile is not None
        spread = (self.quantile * (1 - self.quantile)) ** 0.5
        return shift + (self.quantile - (miss < 0)) * gaps / (counts * spread + TINY)  # type: ignore[no-any-return]


def floored(corrected: Floats, base: Floats, negatives: Floats) -> Floats:
    """A correction takes no prediction below zero until an outcome has been there."""
    return np.maximum(corrected, np.where(negatives > 0, -np.inf, np.minimum(base, 0)))
