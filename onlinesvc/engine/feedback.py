"""Joining outcomes to tickets, exactly once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine import revising
from onlinesvc.engine.batch import pick
from onlinesvc.engine.ledger import EARLY, Entries, Stage, entries
from onlinesvc.engine.pages import IDS, KEYS, TIMES
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Receipts, Status

# The receipt by the event's stage, for an outcome that differs from the stored one or equals it.
_RECEIPTS = np.array(
    [
        {
            Stage.PENDING: (Status.APPLIED, Status.APPLIED),
            Stage.HELD: (Status.CONFLICT, Status.DUPLICATE),
            Stage.WAITING: (Status.CONFLICT, Status.WAITING),
            Stage.RESOLVED: (Status.CONFLICT, Status.DUPLICATE),
            Stage.RETRACTED: (Status.CONFLICT, Status.CONFLICT),
        }.get(stage, (Status.LATE, Status.LATE))
        for stage in Stage
    ]
)
_APPLIED, _INVALID = int(Status.APPLIED), int(Status.INVALID)  # NumPy is slow to take an enum
_ROUNDING = 0.001  # seconds; a stream's times are in whole milliseconds
_TOO_LATE = "it is unknown, beyond the pool's memory, or was learned by release 0.1.0"


class Given(NamedTuple):
    """A request's outcomes, as they are stored."""

    outcomes: Floats  # NaN retracts
    causes: dict[int, str]  # of the invalid rows
    times: Floats | None  # when they happened, if not now
    revision: revising.Revision | None
    seen: int  # rows at the start that their source has sent before

    def take(self, rows: Ints) -> "Given":
        times = None if self.times is None else self.times[rows]
        return self._replace(outcomes=self.outcomes[rows], times=times)

    def passes(self, ids: list[str]) -> list[Ints]:
        """The first valid row of each id, then the repeats, which find those in place."""
        valid = [row for row in range(self.seen, len(ids)) if row not in self.causes]
        first = sorted({ids[row]: row for row in reversed(valid)}.values())
        passes = [np.array(first, np.int64), np.setdiff1d(valid, first, assume_unique=True)]
        return [rows for rows in passes if len(rows)]

    def statuses(self) -> Ints:
        statuses = np.full(len(self.outcomes), Status.INVALID)
        statuses[: self.seen] = Status.DUPLICATE
        return statuses

    def receipts(self, statuses: Ints, named: Callable[[int], str]) -> Receipts:
        told = statuses == _INVALID
        if self.revision:
            told |= statuses == Status.LATE
        if not np.count_nonzero(told):
            return Receipts(statuses)
        full = f"it has no prediction, and {limits.WAITING:,} such outcomes are waiting already"
        explained = [""] * len(statuses)
        for row in np.flatnonzero(told).tolist():
            cause = _TOO_LATE if statuses[row] == Status.LATE else self.causes.get(row, full)
            explained[row] = f"{named(row)}: {cause}"
        return Receipts(statuses, explained)

    def may_wait(self, pool: Pool) -> Ints:
        """Of outcomes with no event, those that do not correct one which may be forgotten.

        A bandit keeps retractions, since a draw that its caller gave up on may still be on its way.
        """
        if np.isnan(self.outcomes).all() and pool.plan.task.retractions_wait:
            return np.arange(len(self.outcomes))
        if self.revision and (pool.head.remembered.first or np.isnan(self.outcomes).any()):
            pool.counts.late += len(self.outcomes)
            return np.zeros(0, np.int64)
        return np.arange(len(self.outcomes))


def feedback(pool: Pool, ids: list[str], given: Given) -> Receipts:
    for row, fault in names.faults(ids, limits.ID).items():
        given.causes[row] = f"the id {fault}"
    indexed = pool.plan.indexed(ids)
    if not (given.causes or given.seen) and len(set(indexed)) == len(ids):
        statuses = _join(pool, indexed, given)
    else:
        statuses = given.statuses()
        for rows in given.passes(indexed):
            statuses[rows] = _join(pool, pick(indexed, rows), given.take(rows))
    return given.receipts(statuses, lambda row: f"event {names.quoted(ids[row])}")


def _join(pool: Pool, ids: list[str], given: Given) -> Ints:
    places = pool.locate(ids)
    if np.count_nonzero(places) == len(ids):
        return deliver(pool, places, given)
    statuses = np.full(len(ids), Status.LATE)
    known, unknown = np.flatnonzero(places), np.flatnonzero(places == 0)
    if len(known):
        statuses[known] = deliver(pool, places[known], given.take(known))
    if len(unknown := unknown[given.take(unknown).may_wait(pool)]):
        waiting = pick(ids, unknown)
        places = let_wait(pool, given.outcomes[unknown], waiting)
        pool.index.add(waiting[: len(places)], places)
        statuses[unknown] = Status.WAITING
        statuses[unknown[len(places) :]] = Status.INVALID
    return statuses


def deliver(pool: Pool, places: Ints, given: Given, in_order: bool = False) -> Ints:
    """Outcomes for events that are known, or for outcomes that wait."""
    if not given.revision:
        times = pool.now if given.times is None else np.minimum(given.times, pool.now)
        return resolve(pool, places, given.outcomes, times, in_order)
    assert given.times is not None
    statuses = np.zeros(len(places), np.int64)
    for rows in _newest_then_rest(places, given.times, in_order):
        part = places[rows], given.outcomes[rows], given.times[rows]
        statuses[rows] = revising.revise(pool, *part, given.revision)
    _count(pool, statuses)
    return statuses


def _newest_then_rest(places: Ints, times: Floats, in_order: bool) -> list[Ints]:
    """The newest revision of each event, and then the rest, which therefore change nothing."""
    newest_first = np.argsort(-times, kind="stable")
    leading = newest_first[np.unique(places[newest_first], return_index=True)[1]]
    rest = np.setdiff1d(newest_first, leading, assume_unique=True)
    return [rows for rows in (np.sort(leading) if in_order else leading, rest) if len(rows)]


def _count(pool: Pool, statuses: Ints) -> None:
    counts, tally = pool.counts, np.bincount(statuses, minlength=Status.INVALID).tolist()
    counts.duplicates += tally[Status.DUPLICATE]
    counts.conflicts += tally[Status.CONFLICT]
    counts.late += tally[Status.LATE]


def let_wait(
    pool: Pool,
    outcomes: Floats,
    ids: Sequence[str] = (),
    times: Sequence[str] = (),
    keys: Sequence[str] = (),
) -> Ints:
    """Let outcomes wait for their predictions. Returns the places of those that found room."""
    span, room = pool.head.waiting, max(limits.WAITING - pool.counts.waiting, 0)
    count = min(len(outcomes), room)
    pool.counts.dropped += len(outcomes) - count
    if span.first == span.next:
        span.time = pool.now
    texts = {IDS: ids[:count], TIMES: times[:count], KEYS: keys[:count]}
    ledger = entries(count, Stage.WAITING, pool.now, outcomes[:count])
    places, used = pool.pages.append(-span.next, ledger, texts)
    span.next += used
    pool.head.clock, pool.head.timed = pool.now, pool.head.timed or bool(times)
    pool.counts.waiting += count
    # A retraction that waits, as after a fallback, is no lost outcome: `feeds.note` sees no rise.
    pool.head.feeds.lost += int(np.isnan(outcomes[:count]).sum())
    return places


def resolve(
    pool: Pool, places: Ints, outcomes: Floats, arrived: Floats | float, in_order: bool = False
) -> Ints:
    """Give each known event's outcome its receipt, and take in the ones that are first."""
    ledger = pool.pages.ledger(places)
    stored, counts, wait = ledger.entries, pool.counts, pool.plan.settings.wait
    statuses: Ints = _RECEIPTS[stored["stage"], (stored["outcome"] == outcomes).view(np.uint8)]
    if wait:  # by the clock, so that a receipt does not depend on when expiry last ran
        statuses[(statuses == _APPLIED) & (stored["time"] + wait < arrived)] = Status.LATE
    applied = int(np.count_nonzero(first := statuses == _APPLIED))
    if applied:
        rows = slice(None) if applied == len(places) else np.flatnonzero(first)
        taken = places if applied == len(places) else places[rows]
        counts.pending -= applied
        if pool.plan.silence is None:
            ledger.mark(rows, Stage.RESOLVED.value, outcomes[rows], write=False)
            pool.learn(taken, outcomes[rows], ledger, in_order)
        else:
            ledger.mark(rows, Stage.HELD, outcomes[rows])
            counts.held += applied
    if applied == len(places):
        return statuses
    if pool.plan.task.retractions_wait:  # the reward of a fallback is no fault of its sender's
        statuses[(stored["stage"] == Stage.WAITING) & np.isnan(stored["outcome"])] = Status.WAITING
    if len(replacing := _replacing(pool, places, stored, statuses, arrived)):
        revising.replace(pool, places[replacing], outcomes[replacing])
        late = statuses[replacing] == Status.LATE
        statuses[replacing] = np.where(late, Status.APPLIED, Status.REVISED)
    _count(pool, statuses)
    return statuses


def _replacing(
    pool: Pool, places: Ints, stored: Entries, statuses: Ints, arrived: Floats | float
) -> Ints:
    """Rows that were in time for a wait now ended, or that follow an outcome which came early."""
    wait = pool.plan.settings.wait
    in_time = (statuses == Status.LATE) & (arrived < stored["time"] + wait) & (wait > 0)
    truer = (statuses == Status.CONFLICT) & (stored["flags"] & EARLY > 0)
    truer &= arrived >= stored["time"] - _ROUNDING
    rows = np.flatnonzero((in_time | truer) & revising.reachable(pool, stored))
    return rows[np.unique(places[rows], return_index=True)[1]]
