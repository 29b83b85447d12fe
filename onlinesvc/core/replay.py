"""Run a history through a learner, with the numbers that the service would have given."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np

from onlinesvc.core.learner import (
    Bools,
    Delays,
    Events,
    Floats,
    Ints,
    Keys,
    Learned,
    Learner,
    Served,
    State,
)
from onlinesvc.errors import InvalidInput

CELLS = 2**17  # advice in one sweep: its temporary arrays then stay in the processor's cache
LONGEST = 8000  # events in one sweep; columns a power of two apart would crowd the cache
SHORTEST = 5  # a sweep of fewer rounds saves nothing
SMALL = 64  # events in a round: a sweep of larger rounds saves nothing
REPORT = 4096  # events between calls of `progress`
NO_DELAYS = Delays()


class Replayed(NamedTuple):
    state: State
    key_rows: Floats | None  # replaces `Keys.rows`
    served: Served
    delays: Delays


@runtime_checkable
class Sweeper(Protocol):
    """A learner with a quicker way to serve and learn many small rounds."""

    additive: bool  # whether rounds may be learned together; if not, it sweeps only lone events

    def sweep(
        self,
        state: State,
        events: Events,
        keys: Keys | None,
        outcomes: Floats,
        draws: Floats,
        seen: Ints,
        memos: Floats,
    ) -> tuple[Learned | None, Served]:
        """Serve each event as if the first `seen` of them had been learned.

        The first ones were served earlier, with `memos`; ignore what comes back for them. Unless
        each event follows the learning of the one before, the learning is left to the caller.
        """


def replay(
    learner: Learner,
    state: State,
    events: Events,
    outcomes: Floats,
    keys: Keys | None = None,
    rounds: Ints | None = None,
    delay: int = 0,
    draws: Floats | None = None,
    delays: Delays = NO_DELAYS,
    progress: Callable[[int], object] | None = None,
) -> Replayed:
    """Serve and learn `events`, which have been through `clean`, and outcomes free of `faults`.

    Equal neighbours in `rounds` are served together; without it each event is a round. A round is
    learned once `delay` more have been served, or at the end. An event whose outcome is NaN is
    only served. Without `draws`, they are seeded. To go on later, pass the state, the key rows
    and the delays that came back.
    """
    if delay < 0:
        raise InvalidInput(f"the delay is {delay}, but must be 0 or more rounds")
    count = len(outcomes)
    draws = np.random.default_rng(0).random(count) if draws is None else draws
    run = _Run(learner, state, events, outcomes, keys, draws, delays)
    edges = np.arange(count + 1)
    if rounds is not None and count:
        edges = edges[np.concatenate(([True], rounds[1:] != rounds[:-1], [True]))]
    last = len(edges) - 1
    dues = edges[np.maximum(np.arange(last + 1) - min(delay, last), 0)]  # learned before each round
    longest = max(SMALL, min(LONGEST, CELLS // max(1, events.advice[:1].size)))
    reported = 0
    for first, stop in _steps(edges, _sweepable(learner, edges, dues, run.known, delay), longest):
        rows = slice(int(edges[first]), int(edges[stop]))
        if stop - first == 1:
            run.serve(rows)
        else:
            run.sweep(rows, dues[first:stop].repeat(np.diff(edges[first : stop + 1])))
        run.learn(int(dues[stop]))
        if progress and (rows.stop - reported >= REPORT or rows.stop == count):
            progress(reported := rows.stop)
    for stop in edges[edges > run.learned].tolist():
        run.learn(stop)
    return Replayed(run.state, run.key_rows, run.served, run.delays)


def _sweepable(learner: Learner, edges: Ints, dues: Ints, known: Bools, delay: int) -> Bools:
    """The small rounds that have all their outcomes, and after which a small one is learned."""
    if not isinstance(learner, Sweeper) or (delay and not learner.additive):
        return np.zeros(len(edges) - 1, bool)
    fit = np.maximum(np.diff(edges), np.diff(dues)) <= (SMALL if learner.additive else 1)
    fit[np.searchsorted(edges, np.flatnonzero(~known), side="right") - 1] = False
    return fit


def _steps(edges: Ints, sweepable: Bools, longest: int) -> Iterator[tuple[int, int]]:
    """Ranges of rounds: one at a time, or many to sweep."""
    changes = np.flatnonzero(sweepable[1:] != sweepable[:-1]) + 1
    for first, last in pairwise([0, *changes.tolist(), len(sweepable)]):
        if last - first < SHORTEST or not sweepable[first]:
            yield from pairwise(range(first, last + 1))
            continue
        while first < last:  # short at first, while a rule may still lack its shortcuts
            reach = edges[first] + min(longest, max(32, 3 * edges[first]))
            stop = min(int(np.searchsorted(edges, reach)), last)
            yield first, stop
            first = stop


class _Run:
    """A replay under way."""

    def __init__(
        self,
        learner: Learner,
        state: State,
        events: Events,
        outcomes: Floats,
        keys: Keys | None,
        draws: Floats,
        delays: Delays,
    ) -> None:
        self.learner, self.state, self.events, self.outcomes = learner, state, events, outcomes
        self.keys, self.draws, self.delays = keys, draws, delays
        self.key_rows = None if keys is None else keys.rows.copy()
        self.known = ~np.isnan(outcomes)
        self.served = Served(*np.empty((3, 0, 0)))
        self.learned = 0  # rows

    def serve(self, rows: slice) -> None:
        events, (keys, _) = self._events(rows), self._keys(rows)
        self._record(
            rows, self.learner.serve(self.state, events, keys, self.draws[rows], self.delays)
        )
        # An event that will never have an outcome keeps no other waiting.
        count, (total, longest, before) = int(np.count_nonzero(self.known[rows])), self.delays
        if count:
            total += count * (before + (count - 1) / 2)
            self.delays = Delays(total, max(longest, before + count - 1), before + count)

    def learn(self, stop: int) -> None:
        span, self.learned = slice(self.learned, stop), max(self.learned, stop)
        count = int(np.count_nonzero(self.known[span]))
        if not count:
            return
        whole = count == span.stop - span.start
        rows = span if whole else span.start + np.flatnonzero(self.known[span])
        served = Served(*(part[rows] for part in self.served))
        events, (keys, touched) = self._events(rows), self._keys(rows)
        self._keep(
            self.learner.learn(self.state, events, keys, served, self.outcomes[rows]), touched
        )
        total, longest, before = self.delays
        self.delays = Delays(total, longest, before - count)

    def sweep(self, span: slice, dues: Ints) -> None:
        """Serve `span`, each row after the rows before its due have been learned."""
        rows: slice | Ints = span
        seen, memos = dues - span.start, np.empty((0, self.learner.memo_width))
        if self.learned < span.start:
            waiting = np.arange(self.learned, min(span.start, dues[-1]))
            waiting = waiting[self.known[waiting]]
            rows = np.concatenate((waiting, np.arange(span.start, span.stop)))
            seen, memos = np.searchsorted(rows, dues), self.served.memo[waiting]
        events, (keys, touched) = self._events(rows), self._keys(rows)
        learned, served = cast(Sweeper, self.learner).sweep(
            self.state,
            events,
            keys,
            self.outcomes[rows],
            self.draws[rows],
            np.concatenate((np.zeros(len(memos), np.int64), seen)),
            memos,
        )
        self._record(span, Served(*(part[len(memos) :] for part in served)))
        total, longest, before = self.delays
        waits = np.arange(len(seen)) - seen
        total += before * len(seen) + int(waits.sum())
        longest = max(longest, before + int(waits.max()))
        if learned:
            self._keep(learned, touched)
            self.learned = span.stop
        self.delays = Delays(total, longest, before if learned else before + len(seen))

    def _events(self, rows: slice | Ints) -> Events:
        return Events._make(None if part is None else part[rows] for part in self.events)

    def _keys(self, rows: slice | Ints) -> tuple[Keys | None, Ints | None]:
        """Only the keys that these rows touch, and their places among all keys."""
        if self.keys is None or self.key_rows is None:
            return None, None
        touched, of_event = np.unique(self.keys.of_event[rows], return_inverse=True)
        if touched[0] < 0:
            touched, of_event = touched[1:], of_event - 1
        return (Keys(self.key_rows[touched], of_event), touched) if len(touched) else (None, None)

    def _record(self, rows: slice, served: Served) -> None:
        if rows.start == 0:
            self.served = Served(*(np.empty((len(self.known), p.shape[1])) for p in served))
        for whole, part in zip(self.served, served, strict=True):
            whole[rows] = part

    def _keep(self, learned: Learned, touched: Ints | None) -> None:
        self.state = learned.state
        if self.key_rows is not None and touched is not None:
            self.key_rows[touched] = learned.key_rows
