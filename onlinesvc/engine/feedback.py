"""Joining outcomes to tickets, exactly once."""

from collections.abc import Sequence

import numpy as np

from onlinesvc import limits, names, wire
from onlinesvc.core.learner import Floats, Ints
from onlinesvc.engine.batch import check_size, pick
from onlinesvc.engine.pages import Stage, entries
from onlinesvc.engine.pool import Pool
from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb

# The receipt by the event's stage, for an outcome that differs from the stored one or equals it.
_RECEIPTS = np.array(
    [
        {
            Stage.PENDING: (pb.APPLIED, pb.APPLIED),
            Stage.HELD: (pb.CONFLICT, pb.DUPLICATE),
            Stage.WAITING: (pb.CONFLICT, pb.WAITING),
            Stage.RESOLVED: (pb.CONFLICT, pb.DUPLICATE),
        }.get(stage, (pb.LATE, pb.LATE))
        for stage in Stage
    ]
)


def check_outcomes(events: int, values: Sequence[float], labels: Sequence[str]) -> None:
    if (values and labels) or len(values) + len(labels) != events:
        raise InvalidInput(
            f"outcomes: {events} ids need as many entries in one of values and labels, "
            f"not {len(values)} and {len(labels)}"
        )


def feedback(
    pool: Pool, request: pb.FeedbackRequest, arrived: Floats | None = None
) -> pb.FeedbackResponse:
    """`arrived` is for outcomes that have sat in a stream: they are as late as when they came."""
    check_size(len(request.ids))
    ids = request.ids[:]
    check_outcomes(len(ids), request.values, request.labels)
    outcomes, faults = pool.plan.outcomes(request.values, request.labels)
    causes = {row: f"outcome: {fault}" for row, fault in faults.items()}
    causes |= {row: f"the id {fault}" for row, fault in names.faults(ids, limits.ID).items()}
    reply = pb.FeedbackResponse()
    if not causes and len(set(ids)) == len(ids):
        statuses = _join(pool, ids, outcomes, pool.now if arrived is None else arrived)
    else:
        statuses = np.full(len(ids), pb.INVALID)
        for rows in _passes(ids, causes):
            times = pool.now if arrived is None else arrived[rows]
            statuses[rows] = _join(pool, pick(ids, rows), outcomes[rows], times)
    if causes:
        reply.causes.extend(
            f"event {names.quoted(id_)}: {causes[row]}" if row in causes else ""
            for row, id_ in enumerate(ids)
        )
    wire.fill(reply, "statuses", statuses)
    return reply


def _passes(ids: list[str], invalid: dict[int, str]) -> list[Ints]:
    """The first valid row of each id, then the repeats, which find those in place."""
    valid = [row for row in range(len(ids)) if row not in invalid]
    first = sorted({ids[row]: row for row in reversed(valid)}.values())
    passes = [np.array(first, np.int64), np.setdiff1d(valid, first, assume_unique=True)]
    return [rows for rows in passes if len(rows)]


def _join(pool: Pool, ids: list[str], outcomes: Floats, arrived: Floats | float) -> Ints:
    places = pool.records.locate(ids)
    if places.all():
        return resolve(pool, places, outcomes, arrived)
    statuses = np.full(len(ids), pb.WAITING)
    known, unknown = np.flatnonzero(places), np.flatnonzero(places == 0)
    if len(known):
        times = np.broadcast_to(arrived, len(ids))[known]
        statuses[known] = resolve(pool, places[known], outcomes[known], times)
    span = pool.head.waiting
    if span.first == span.next:
        span.time = pool.now
    ledger = entries(len(unknown), Stage.WAITING, pool.now, outcomes[unknown])
    span.next += pool.pages.append(-span.next, pick(ids, unknown), ledger)[1]
    pool.head.clock = pool.now
    pool.counts.waiting += len(unknown)
    return statuses


def resolve(pool: Pool, places: Ints, outcomes: Floats, arrived: Floats | float) -> Ints:
    """Give each known event's outcome its receipt, and take in the ones that are first."""
    ledger = pool.pages.ledger(places)
    stored, counts, wait = ledger.entries, pool.counts, pool.plan.pool.wait
    statuses: Ints = _RECEIPTS[stored["stage"], (stored["outcome"] == outcomes).view(np.uint8)]
    if wait:  # by the clock, so that a receipt does not depend on when expiry last ran
        statuses[(statuses == pb.APPLIED) & (stored["time"] + wait < arrived)] = pb.LATE
    tally = np.bincount(statuses, minlength=pb.INVALID).tolist()
    counts.duplicates += tally[pb.DUPLICATE]
    counts.conflicts += tally[pb.CONFLICT]
    counts.late += tally[pb.LATE]
    if applied := tally[pb.APPLIED]:
        rows = slice(None) if applied == len(places) else np.flatnonzero(statuses == pb.APPLIED)
        counts.pending -= applied
        if pool.plan.silence is None:
            ledger.mark(rows, Stage.RESOLVED, outcomes[rows])
            pool.learn(places[rows], outcomes[rows], ledger)
        else:
            ledger.mark(rows, Stage.HELD, outcomes[rows])
            counts.held += applied
    return statuses
