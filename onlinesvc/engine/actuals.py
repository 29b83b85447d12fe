"""Outcomes that come by series and time, and resolve every forecast for that."""

from collections.abc import Sequence

import numpy as np

from onlinesvc import identity, limits, names
from onlinesvc.core.types import Ints
from onlinesvc.engine.batch import pick
from onlinesvc.engine.feedback import Given, deliver, let_wait
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Receipts, Status
from onlinesvc.engine.targets import Targets, record_names
from onlinesvc.errors import InvalidInput

# An actual's receipt is the first of these that any of its forecasts gets.
_PRECEDENCE = (Status.REVISED, Status.APPLIED, Status.CONFLICT, Status.DUPLICATE, Status.LATE)


def actuals(pool: Pool, times: list[str], keys: Sequence[str], given: Given) -> Receipts:
    """They are learned by time, then by key, and each one's forecasts from the oldest on."""
    if len(keys) not in (0, len(times)):
        raise InvalidInput(f"keys has {len(keys)} entries for {len(times)} times")
    keys, causes = list(keys) or [""] * len(times), given.causes
    causes |= {r: f"the key {fault}" for r, fault in names.faults(keys, limits.ID, True).items()}
    causes |= {row: f"the time {fault}" for row, fault in names.faults(times, limits.ID).items()}
    targets, statuses = record_names(pool.plan, times, keys), given.statuses()
    for rows in given.passes(targets):
        rows = rows[identity.calendar_order(pick(times, rows), pick(keys, rows))]
        statuses[rows] = _join(pool, rows, targets, times, keys, given.take(rows))
    return given.receipts(statuses, lambda row: names.target(keys[row], times[row]))


def _join(
    pool: Pool, rows: Ints, named: list[str], times: list[str], keys: list[str], given: Given
) -> Ints:
    targets, outcomes = Targets(pool.records, pick(named, rows)), given.outcomes
    known, (places, owners) = targets.actuals(), targets.places()
    statuses: Ints = np.where(known == outcomes, Status.DUPLICATE, Status.CONFLICT)
    waiting = owners[places < 0]
    statuses[waiting[known[waiting] == outcomes[waiting]]] = Status.WAITING
    first = np.isnan(known) | bool(given.revision)
    pool.counts.duplicates += int((statuses[~first] == Status.DUPLICATE).sum())
    pool.counts.conflicts += int((statuses[~first] == Status.CONFLICT).sum())
    places, owners = places[first[owners]], owners[first[owners]]
    if len(places):
        each = deliver(pool, places, given.take(owners), in_order=True)
        for status in _PRECEDENCE[::-1]:
            statuses[owners[each == status]] = status
        standing = first & (statuses != Status.CONFLICT)
        if given.revision:
            standing = np.isin(statuses, (Status.REVISED, Status.APPLIED))
        standing = np.intersect1d(np.flatnonzero(standing), owners)
        targets.settle(standing, outcomes[standing])
    early = np.setdiff1d(np.flatnonzero(first), owners)
    statuses[early] = Status.LATE
    if len(early := early[given.take(early).may_wait(pool)]):
        sent = rows[early]
        places = let_wait(pool, outcomes[early], times=pick(times, sent), keys=pick(keys, sent))
        waits, statuses[early] = early[: len(places)], Status.INVALID
        statuses[waits] = Status.WAITING
        targets = Targets(pool.records, pick(named, rows[waits]))
        targets.add(places)
        targets.settle(np.arange(len(waits)), outcomes[waits])
    return statuses
