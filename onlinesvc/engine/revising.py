"""Changing the outcome of an event that has one, or has ended without."""

from math import isnan
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct

from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.engine import review
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.ledger import EARLY, Stage
from onlinesvc.engine.pages import REVISIONS
from onlinesvc.engine.places import SLOTS, pages_of
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Status

_KEPT = 16  # earlier outcomes of an event, and names of revisions in a record
_RECORDS = 4096  # of names


class Revision(NamedTuple):
    """What a request that revises says of itself."""

    stated: bool  # its outcomes come with the times at which they were revised
    ordered: bool  # it has such times or a name, by which it is told from a retry
    sparing: bool = False  # it does not change an event that was learned before its time


class Revised(Struct, array_like=True, gc=False):
    time: float = -np.inf  # of the revision that stands
    earlier: tuple[float, ...] = ()  # outcomes, the oldest first; NaN for none


def time_of(pool: Pool, name: str) -> float:
    """When the pool first saw a revision of this name, so that a retry is as old as that."""
    past, record = pool.head.past, f"revision:{crc32(name.encode()) % _RECORDS}"
    stored = pool.records.one(record) if name else b""
    seen = decode(stored, dict[str, float]) if stored else {}
    if name not in seen:
        seen[name] = past.revised_at = max(pool.now, past.revised_at + 1e-6)
        if name:
            pool.records.put({record: encode(dict(list(seen.items())[-_KEPT:]))})
    return seen[name]


class Notes:
    """The revisions of some events, in a record for each page."""

    def __init__(self, pool: Pool, places: Ints) -> None:
        self._pool, pages = pool, pages_of(places)[0]
        stored = pool.records.get([f"{REVISIONS}{page}" for page in pages])
        self._pages = {
            page: decode(data, dict[int, Revised]) if data else {}
            for page, data in zip(pages, stored, strict=True)
        }

    def of(self, place: int) -> Revised:
        return self._pages[place // SLOTS].setdefault(place % SLOTS, Revised())

    def save(self) -> None:
        if stored := {f"{REVISIONS}{p}": encode(one) for p, one in self._pages.items() if one}:
            self._pool.head.past.revised = True
            self._pool.records.put(stored)


def revise(pool: Pool, places: Ints, outcomes: Floats, times: Floats, how: Revision) -> Ints:
    """Each outcome stands unless a later revision does. NaN retracts. Places are distinct."""
    stored = pool.pages.ledger(places).entries
    stages, before = stored["stage"], stored["outcome"]
    same = np.where(np.isnan(outcomes), stages == Stage.RETRACTED, before == outcomes)
    same &= stages != Stage.DEFAULTED
    statuses: Ints = np.where(same, Status.DUPLICATE, Status.REVISED)
    first = ((stages == Stage.PENDING) | (stages == Stage.EXPIRED)) & ~np.isnan(outcomes)
    statuses[first] = Status.APPLIED
    spared = how.sparing & (stored["learned_time"] < times)
    statuses[~same & (spared | ~reachable(pool, stored))] = Status.LATE
    rows = np.flatnonzero(statuses != Status.LATE if how.stated else statuses == Status.REVISED)
    notes = Notes(pool, places[statuses != Status.LATE])
    columns = (column[rows].tolist() for column in (places, outcomes, times, same))
    for row, place, outcome, time, unchanged in zip(rows.tolist(), *columns, strict=True):
        note = notes.of(place)
        had = any(map(isnan, note.earlier)) if isnan(outcome) else outcome in note.earlier
        if not unchanged and (time <= note.time or (had and not how.ordered)):
            statuses[row] = Status.DUPLICATE if had else Status.CONFLICT
        else:
            note.time = max(note.time, time)
    if (changed := (statuses == Status.REVISED) | (statuses == Status.APPLIED)).any():
        replace(pool, places[changed], outcomes[changed], notes)
    else:
        notes.save()
    return statuses


def reachable(pool: Pool, entries: np.ndarray) -> Bools:
    """Which events are unlearned, or were learned after the oldest checkpoint."""
    stages, ranks = entries["stage"], entries["learned_as"]
    learned = (stages == Stage.RESOLVED) | (stages == Stage.DEFAULTED) | ~np.isnan(ranks)
    found: Bools = ~learned | (ranks > pool.head.past.start.learned)
    return found


def replace(pool: Pool, places: Ints, outcomes: Floats, notes: Notes | None = None) -> None:
    """Give reachable events these outcomes. One that was learned keeps its turn in the order.

    It saves their `notes`, if the caller has them open.
    """
    ledger, counts, plan = pool.pages.ledger(places), pool.counts, pool.plan
    stages, before, ranks = (ledger.entries[name] for name in ("stage", "outcome", "learned_as"))
    retracted, learned = np.isnan(outcomes), ~np.isnan(ranks)
    had = ~np.isnan(before) | (stages == Stage.RETRACTED)
    overwritten = had & (before != outcomes)
    notes = notes or Notes(pool, places[overwritten])
    earlier = zip(places[overwritten].tolist(), before[overwritten].tolist(), strict=True)
    for place, outcome in earlier:
        note = notes.of(place)
        note.earlier = (*note.earlier[1 - _KEPT :], outcome)
    notes.save()

    was = np.bincount(stages, minlength=len(Stage)).tolist()
    counts.pending -= was[Stage.PENDING]
    counts.held -= was[Stage.HELD]
    counts.expired -= was[Stage.EXPIRED] + was[Stage.DEFAULTED]
    counts.retracted += int((retracted & (stages != Stage.WAITING)).sum()) - was[Stage.RETRACTED]
    counts.revised += int((overwritten & ~retracted).sum())
    held = ~retracted & (stages <= Stage.HELD) & (plan.silence is not None)
    waiting = stages == Stage.WAITING
    counts.held += int(held.sum())

    after = np.select(
        [waiting, retracted, held], [Stage.WAITING, Stage.RETRACTED, Stage.HELD], Stage.RESOLVED
    )
    ledger.mark(slice(None), after, outcomes)
    ledger.clear(EARLY)
    if (stale := learned & (before != outcomes)).any():
        pool.head.past.spoil(int(ranks[stale].min()))
        if plan.settings.classes:
            _recount(pool, places[stale], before[stale], outcomes[stale])
    if (ended := retracted & (stages <= Stage.HELD)).any():
        pool.remember(places[ended], ledger)
    if (to_learn := (after == Stage.RESOLVED) & ~learned).any():
        pool.learn(places[to_learn], outcomes[to_learn], ledger, in_order=True)


def _recount(pool: Pool, places: Ints, before: Floats, after: Floats) -> None:
    """Accuracy is of the labels that were served, so it is corrected here, not by relearning."""
    tickets = pool.pages.tickets(places)
    importance = review.importance_of(pool.plan, tickets)
    for outcomes, sign in ((before, -1.0), (after, 1.0)):
        weights = sign * ~np.isnan(outcomes) * (1.0 if importance is None else importance)
        pool.plan.task.note_learned(pool.head, tickets.rows, outcomes, weights)
