"""Outcomes that come by series and time, and resolve every forecast for that."""

from collections.abc import Sequence

import numpy as np

from onlinesvc import identity, limits, names
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.batch import check_size, pick
from onlinesvc.engine.feedback import check_outcomes, hold, passes, receipts, resolve
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Outcomes, Receipts, Status
from onlinesvc.engine.targets import Targets, record_names
from onlinesvc.errors import InvalidInput

# An actual's receipt is the first of these that any of its forecasts gets.
_PRECEDENCE = np.array([Status.APPLIED, Status.CONFLICT, Status.DUPLICATE, Status.LATE])


def actuals(
    pool: Pool,
    times: list[str],
    keys: Sequence[str],
    given: Outcomes,
    arrived: Floats | None = None,
) -> Receipts:
    """They are learned by time, then by key, and each one's forecasts from the oldest on."""
    check_size(len(times))
    check_outcomes(len(times), given, "times")
    if len(keys) not in (0, len(times)):
        raise InvalidInput(f"keys has {len(keys)} entries for {len(times)} times")
    keys = list(keys) or [""] * len(times)
    outcomes, faults = pool.plan.task.outcomes(given)
    causes = {row: f"outcome: {fault}" for row, fault in faults.items()}
    causes |= {r: f"the key {fault}" for r, fault in names.faults(keys, limits.ID, True).items()}
    causes |= {row: f"the time {fault}" for row, fault in names.faults(times, limits.ID).items()}
    targets, statuses = record_names(pool.plan, times, keys), np.full(len(times), Status.INVALID)
    arrived = np.full(len(times), pool.now) if arrived is None else arrived
    for rows in passes(targets, causes):
        rows = rows[identity.calendar_order(pick(times, rows), pick(keys, rows))]
        statuses[rows] = _join(pool, rows, targets, times, keys, outcomes[rows], arrived[rows])
    return receipts(statuses, causes, lambda row: names.target(keys[row], times[row]))


def _join(
    pool: Pool,
    rows: Ints,
    named: list[str],
    times: list[str],
    keys: list[str],
    outcomes: Floats,
    arrived: Floats,
) -> Ints:
    targets = Targets(pool.records, pick(named, rows))
    known, (places, owners) = targets.actuals(), targets.places()
    statuses: Ints = np.where(known == outcomes, Status.DUPLICATE, Status.CONFLICT)
    waiting = owners[places < 0]
    statuses[waiting[known[waiting] == outcomes[waiting]]] = Status.WAITING
    first = np.isnan(known)
    pool.counts.duplicates += int((statuses == Status.DUPLICATE).sum())
    pool.counts.conflicts += int((statuses[~first] == Status.CONFLICT).sum())
    places, owners = places[first[owners]], owners[first[owners]]
    if len(places):
        each = resolve(pool, places, outcomes[owners], arrived[owners], in_order=True)
        for status in _PRECEDENCE[::-1]:
            statuses[owners[each == status]] = status
        standing = np.flatnonzero(first & (statuses != Status.CONFLICT))
        targets.settle(standing, outcomes[standing])
    if len(early := np.setdiff1d(np.flatnonzero(first), owners)):
        sent = rows[early]
        places = hold(pool, outcomes[early], times=pick(times, sent), keys=pick(keys, sent))
        held, statuses[early] = early[: len(places)], Status.INVALID
        statuses[held] = Status.WAITING
        targets = Targets(pool.records, pick(named, rows[held]))
        targets.add(places)
        targets.settle(np.arange(len(held)), outcomes[held])
    return statuses
