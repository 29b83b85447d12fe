"""Run a history through a learner, with the numbers that the service would have given."""

from collections import deque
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
SHORTEST = 4  # a sweep of fewer events saves nothing
REPORT = 4096  # events between calls of `progress`
NO_DELAYS = Delays()


class Replayed(NamedTuple):
    state: State
    key_rows: Floats | None  # replaces `Keys.rows`
    served: Served
    delays: Delays


@runtime_checkable
class Sweeper(Protocol):
    """A learner with a quicker way to serve and learn events one at a time."""

    def sweep(
        self, state: State, events: Events, keys: Keys | None, outcomes: Floats, draws: Floats
    ) -> tuple[Learned, Served]: ...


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
    lone = (np.diff(edges) == 1) & run.known[edges[:-1]]
    longest = max(64, min(REPORT * 2, CELLS // max(1, events.advice[:1].size)))
    waiting: deque[slice] = deque()
    reported = 0
    for rows, swept in _steps(edges, lone & (delay == 0 and isinstance(learner, Sweeper)), longest):
        if swept:
            run.sweep(rows)
        else:
            run.serve(rows)
            waiting.append(rows)
            if len(waiting) > delay:
                run.learn(waiting.popleft())
        if progress and (rows.stop - reported >= REPORT or rows.stop == count):
            progress(reported := rows.stop)
    for rows in waiting:
        run.learn(rows)
    return Replayed(run.state, run.key_rows, run.served, run.delays)


def _steps(edges: Ints, lone: Bools, longest: int) -> Iterator[tuple[slice, bool]]:
    """Each round's rows; but runs of lone events come together, marked True."""
    changes = np.flatnonzero(lone[1:] != lone[:-1]) + 1
    for first, last in pairwise([0, *changes.tolist(), len(lone)]):
        if last - first >= SHORTEST and lone[first]:
            start, stop = int(edges[first]), int(edges[last])
            while start < stop:  # short at first, while a rule may still lack its shortcuts
                end = min(start + min(longest, max(32, 3 * start)), stop)
                yield slice(start, end), True
                start = end
        else:
            for start, stop in pairwise(edges[first : last + 1].tolist()):
                yield slice(start, stop), False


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

    def learn(self, span: slice) -> None:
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

    def sweep(self, rows: slice) -> None:
        sweeper = cast(Sweeper, self.learner)
        events, (keys, touched) = self._events(rows), self._keys(rows)
        learned, served = sweeper.sweep(
            self.state, events, keys, self.outcomes[rows], self.draws[rows]
        )
        self._record(rows, served)
        self._keep(learned, touched)
        total, longest, before = self.delays
        self.delays = Delays(
            total + before * (rows.stop - rows.start), max(longest, before), before
        )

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
