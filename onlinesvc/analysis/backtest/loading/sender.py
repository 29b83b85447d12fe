"""Sending a history's events and outcomes to a pool."""

import itertools

import numpy as np
from numpy.typing import NDArray

from onlinesvc import identity, limits
from onlinesvc.analysis.backtest.calendar import lexical
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.loading.position import Position
from onlinesvc.analysis.backtest.running import Progress
from onlinesvc.client.pool import Pool
from onlinesvc.client.results import Status
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import Refused

_BATCH = 5000  # events; few enough for one request, so that each commit has its digest


class Sender:
    """Gives a history's events and outcomes to a pool, and counts what it learns."""

    def __init__(
        self,
        pool: Pool,
        history: History,
        ids: list[str],
        times: NDArray[np.object_] | None,
        advice: Floats,
        position: Position,
        progress: Progress | None,
    ) -> None:
        self._pool, self._history, self._advice = pool, history, advice
        self._position, self._progress = position, progress
        self._ids, self._keys = np.array(ids, object), np.array(history.event_keys, object)
        self._times, outcomes = times, history.outcomes
        self._outcomes = history.class_names(outcomes) if history.classes else outcomes
        self._by_target = times is not None and _learned_as_actuals(history, times.tolist())
        fits = limits.events_per_request(len(pool.settings.experts), advice[0, 0].size) // 4
        self.size, self.learned, self.late = max(1, min(_BATCH, fits)), 0, 0

    def serve(self, fresh: Ints, edges: list[int], *, answered: bool) -> None:
        """The fresh events between each two edges, in a request that moves the position."""
        history = self._history
        for start, stop in itertools.pairwise(edges):
            if len(events := fresh[slice(*np.searchsorted(fresh, [start, stop]))]):
                unknown = np.full(len(events), None if history.classes else np.nan)
                self.learned += self._pool.observe(
                    self._ids[events],
                    dict(zip(history.experts, self._advice[events].swapaxes(0, 1), strict=True)),
                    self._outcomes[events] if answered else unknown,
                    keys=None if history.keys is None else self._keys[events],
                    at=None if self._times is None else self._times[events],
                    horizons=None if history.steps is None else history.steps[events],
                    rounds=None if history.rounds is None else history.rounds[events],
                    **self._position.advance(stop, len(events)),
                ).learned
            if self._progress:
                self._progress("loading", stop, len(self._ids))

    def answer(self, events: Ints) -> None:
        """By id. The pool learns them in the order in which it predicted them."""
        counts = self._pool.feedback_many(
            self._ids[events], self._outcomes[events], timeout=300
        ).counts
        self.learned += counts.get(Status.APPLIED, 0)
        self.late += counts.get(Status.LATE, 0)

    def answer_in_turn(self, events: Ints) -> None:
        """So that the pool learns them in the order given, which is a calendar's."""
        if not len(events):
            return
        if self._times is None or not self._by_target:
            for run in np.split(events, np.flatnonzero(np.diff(events) < 0) + 1):
                self.answer(run)
            return
        times, keys = self._times[events], self._keys[events]
        starts = np.flatnonzero(
            np.append(True, (times[1:] != times[:-1]) | (keys[1:] != keys[:-1]))
        )
        outcomes = self._outcomes[events[starts]]
        receipts = self._pool.actuals(at=times[starts], outcomes=outcomes, keys=keys[starts])
        sizes = np.diff(starts, append=len(events)).tolist()
        for event, size, receipt in zip(events[starts], sizes, receipts, strict=True):
            self.learned += size * (receipt.status == Status.APPLIED)
            self.late += size * (receipt.status == Status.LATE)
            if receipt.status in (Status.CONFLICT, Status.INVALID):
                where = self._history.where(event)
                cause = receipt.cause or "it has another actual for this series and time"
                raise Refused(f'{where}: the load stopped at pool "{self._pool.name}": {cause}')


def _learned_as_actuals(history: History, times: list[str]) -> bool:
    """Whether outcomes sent by series and time would be learned as in the history.

    That takes one call a round. By id it takes one for each series and time.
    """
    if not (history.exported and history.calendar):
        return True
    targets = lexical([identity.time_ranks(times), history.key_ranks])
    _, firsts, targets = np.unique(targets, return_index=True, return_inverse=True)
    known, order = history.calendar.known, history.schedule.order
    turns = lexical([known, targets, np.arange(len(times))])[order]
    one_each = (np.array_equal(a[firsts][targets], a, True) for a in (known, history.outcomes))
    return all(times) and all(one_each) and bool((np.diff(turns) > 0).all())
