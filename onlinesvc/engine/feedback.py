"""Joining outcomes to tickets, exactly once."""

from collections.abc import Callable, Sequence

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.batch import check_size, pick
from onlinesvc.engine.pages import IDS, KEYS, TIMES, Stage, entries
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Outcomes, Receipts, Status
from onlinesvc.errors import InvalidInput

# The receipt by the event's stage, for an outcome that differs from the stored one or equals it.
_RECEIPTS = np.array(
    [
        {
            Stage.PENDING: (Status.APPLIED, Status.APPLIED),
            Stage.HELD: (Status.CONFLICT, Status.DUPLICATE),
            Stage.WAITING: (Status.CONFLICT, Status.WAITING),
            Stage.RESOLVED: (Status.CONFLICT, Status.DUPLICATE),
        }.get(stage, (Status.LATE, Status.LATE))
        for stage in Stage
    ]
)


def check_outcomes(events: int, given: Outcomes, what: str = "ids") -> None:
    values, labels = map(len, given)
    if (values and labels) or values + labels != events:
        raise InvalidInput(
            f"outcomes: {events} {what} need as many entries in one of values and labels, "
            f"not {values} and {labels}"
        )


def feedback(
    pool: Pool, ids: list[str], given: Outcomes, arrived: Floats | None = None
) -> Receipts:
    """`arrived` is for outcomes that have sat in a stream: they are as late as when they came."""
    check_size(len(ids))
    check_outcomes(len(ids), given)
    outcomes, faults = pool.plan.task.outcomes(given)
    causes = {row: f"outcome: {fault}" for row, fault in faults.items()}
    causes |= {row: f"the id {fault}" for row, fault in names.faults(ids, limits.ID).items()}
    indexed = pool.plan.indexed(ids)
    if not causes and len(set(indexed)) == len(ids):
        statuses = _join(pool, indexed, outcomes, pool.now if arrived is None else arrived)
    else:
        statuses = np.full(len(ids), Status.INVALID)
        for rows in passes(indexed, causes):
            times = pool.now if arrived is None else arrived[rows]
            statuses[rows] = _join(pool, pick(indexed, rows), outcomes[rows], times)
    return receipts(statuses, causes, lambda row: f"event {names.quoted(ids[row])}")


def receipts(statuses: Ints, causes: dict[int, str], named: Callable[[int], str]) -> Receipts:
    if not (invalid := np.flatnonzero(statuses == Status.INVALID).tolist()):
        return Receipts(statuses)
    full = f"it has no prediction, and {limits.WAITING:,} such outcomes are waiting already"
    explained = [""] * len(statuses)
    for row in invalid:
        explained[row] = f"{named(row)}: {causes.get(row, full)}"
    return Receipts(statuses, explained)


def passes(ids: list[str], invalid: dict[int, str]) -> list[Ints]:
    """The first valid row of each id, then the repeats, which find those in place."""
    valid = [row for row in range(len(ids)) if row not in invalid]
    first = sorted({ids[row]: row for row in reversed(valid)}.values())
    passes = [np.array(first, np.int64), np.setdiff1d(valid, first, assume_unique=True)]
    return [rows for rows in passes if len(rows)]


def _join(pool: Pool, ids: list[str], outcomes: Floats, arrived: Floats | float) -> Ints:
    places = pool.records.locate(ids)
    if places.all():
        return resolve(pool, places, outcomes, arrived)
    statuses = np.full(len(ids), Status.WAITING)
    known, unknown = np.flatnonzero(places), np.flatnonzero(places == 0)
    if len(known):
        times = np.broadcast_to(arrived, len(ids))[known]
        statuses[known] = resolve(pool, places[known], outcomes[known], times)
    waiting = pick(ids, unknown)
    places = hold(pool, outcomes[unknown], waiting)
    pool.records.place(waiting[: len(places)], places)
    statuses[unknown[len(places) :]] = Status.INVALID
    return statuses


def hold(
    pool: Pool,
    outcomes: Floats,
    ids: Sequence[str] = (),
    times: Sequence[str] = (),
    keys: Sequence[str] = (),
) -> Ints:
    """Let outcomes wait for their predictions. Returns the places of those that found room."""
    count, span = (
        min(len(outcomes), max(limits.WAITING - pool.counts.waiting, 0)),
        pool.head.waiting,
    )
    pool.counts.dropped += len(outcomes) - count
    if span.first == span.next:
        span.time = pool.now
    texts = {IDS: ids[:count], TIMES: times[:count], KEYS: keys[:count]}
    ledger = entries(count, Stage.WAITING, pool.now, outcomes[:count])
    places, used = pool.pages.append(-span.next, ledger, texts)
    span.next += used
    pool.head.clock, pool.head.timed = pool.now, pool.head.timed or bool(times)
    pool.counts.waiting += count
    return places


def resolve(
    pool: Pool, places: Ints, outcomes: Floats, arrived: Floats | float, in_order: bool = False
) -> Ints:
    """Give each known event's outcome its receipt, and take in the ones that are first."""
    ledger = pool.pages.ledger(places)
    stored, counts, wait = ledger.entries, pool.counts, pool.plan.settings.wait
    statuses: Ints = _RECEIPTS[stored["stage"], (stored["outcome"] == outcomes).view(np.uint8)]
    if wait:  # by the clock, so that a receipt does not depend on when expiry last ran
        statuses[(statuses == Status.APPLIED) & (stored["time"] + wait < arrived)] = Status.LATE
    tally = np.bincount(statuses, minlength=Status.INVALID).tolist()
    counts.duplicates += tally[Status.DUPLICATE]
    counts.conflicts += tally[Status.CONFLICT]
    counts.late += tally[Status.LATE]
    if applied := tally[Status.APPLIED]:
        rows = slice(None) if applied == len(places) else np.flatnonzero(statuses == Status.APPLIED)
        counts.pending -= applied
        if pool.plan.silence is None:
            ledger.mark(rows, Stage.RESOLVED, outcomes[rows])
            pool.learn(places[rows], outcomes[rows], ledger, in_order)
        else:
            ledger.mark(rows, Stage.HELD, outcomes[rows])
            counts.held += applied
    return statuses
