"""Learning from history, where advice and outcomes come together, and never twice."""

from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct

from onlinesvc import limits, names
from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.engine import history
from onlinesvc.engine.batch import Batch, errors_named, pick, read_batch
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.feedback import resolve
from onlinesvc.engine.hashing import mix
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Outcomes, Request, Status
from onlinesvc.engine.serving import History, Recognised, admit, recognise
from onlinesvc.errors import AlreadyExists, InvalidEvent, InvalidInput, Refused

SOURCE = "source:"
_SAMPLE = 64  # two rows in so many leave a hash that outlasts `memory`


class Load(NamedTuple):
    events: Request
    outcomes: Outcomes
    rounds: Ints  # or empty
    source: str = ""
    offset: int = 0
    mark: str = ""


class Observed(NamedTuple):
    learned: int
    skipped: int


class Position(Struct):
    rows: int = 0
    mark: str = ""


def position(pool: Pool, source: str) -> Position:
    names.check("source", [source], limits.ID)
    stored = pool.records.one(SOURCE + source)
    return decode(stored, Position) if stored else Position()


def observe(pool: Pool, load: Load) -> Observed:
    pool.plan.task.refuse_history()
    batch = read_batch(pool.plan, load.events)
    count = len(batch.ids)
    outcomes = _outcomes(pool, load.outcomes, batch.ids)
    if len(load.rounds) not in (0, count):
        raise InvalidInput(f"rounds has {len(load.rounds)} entries for {count} events")
    rounds = load.rounds if len(load.rounds) else np.arange(count)
    unseen = np.arange(advance(pool, load.source, load.offset, count, load.mark), count)
    if not len(unseen):
        return Observed(0, count)
    batch, outcomes, rounds = batch.take(unseen), outcomes[unseen], rounds[unseen]
    resolved, applied = pool.counts.resolved, 0
    rows = recognise(pool, batch)
    if len(rows.new):
        _refuse_forgotten(pool, batch, rows)
    # For an event that the pool has predicted already, the row is plain feedback.
    if (told := ~np.isnan(outcomes[rows.repeated])).any():
        statuses = resolve(pool, rows.places[told], outcomes[rows.repeated[told]], pool.now)
        _refuse_conflicts(batch.ids, rows.repeated[told][statuses == Status.CONFLICT])
        applied = int(np.isin(statuses, (Status.APPLIED, Status.REVISED)).sum())
    if len(rows.new):
        given = outcomes[rows.new]
        if rows.early is not None:
            _refuse_conflicts(batch.ids, rows.new[np.abs(rows.early - given) > 0])
        past = History(given, rounds[rows.new], partial(history.trace, pool))
        admit(pool, batch.take(rows.new), rows.early, past)
    return Observed(pool.counts.resolved - resolved, count - len(rows.new) - applied)


def _outcomes(pool: Pool, given: Outcomes, ids: list[str]) -> Floats:
    given.check(len(ids))
    outcomes, faults = pool.plan.task.outcomes(given)
    with errors_named(ids):
        for row in sorted(faults):
            if given.labels[row] if len(given.labels) else not np.isnan(given.values[row]):
                raise InvalidEvent(row, f"outcome: {faults[row]}")
    return outcomes


def advance(
    pool: Pool, source: str, offset: int, count: int, mark: str = "", gaps: bool = False
) -> int:
    """Move the source's position past this request, and say how many of its rows came before."""
    if not source:
        return 0
    names.check("mark", [mark], limits.ID, repeats=True)
    done = position(pool, source).rows
    if offset > done and not gaps:
        raise Refused(f"offset: the pool has {done:,} rows of this source; go on from there")
    if offset + count >= 2**63:
        raise InvalidInput(f"offset: {offset} is too large")
    if offset + count > done:
        pool.records.put({SOURCE + source: encode(Position(offset + count, mark))})
    return done - offset


def _refuse_forgotten(pool: Pool, batch: Batch, rows: Recognised) -> None:
    """Rows beyond `memory` look new, so some rows leave their hash for good.

    A sample by hash finds a long overlap in any order. Every 64th row, and a request's first and
    last, find a short one: all rows near the ends of a new request are looked up.
    """
    ids, at = pick(batch.indexed, rows.new), np.arange(len(rows.new))
    checksums = np.fromiter(map(crc32, map(str.encode, ids)), np.uint64, len(ids))
    hashes = mix(batch.fingerprints[rows.new] + checksums)
    picked, inward = hashes % np.uint64(_SAMPLE) == 0, np.minimum(at, at[::-1])

    def records(these: Bools) -> list[str]:
        return [f"observed:{one:x}" for one in hashes[these].tolist()]

    if forgotten := pool.remembered.span.first:
        looked = picked | (inward < _SAMPLE)
        seen = rows.new[looked][np.array(list(map(bool, pool.records.get(records(looked)))))]
        # New rows that lead up to the oldest remembered event are taken to be forgotten too.
        oldest = rows.repeated[np.isin(rows.places, pool.remembered.peek(forgotten, 1))]
        for row in (*seen[:1], *np.intersect1d(oldest - 1, rows.new)):
            raise Refused(
                f"event {names.quoted(batch.ids[row])}: this load reaches back past the pool's "
                f"memory of {pool.plan.memory:,} events, into rows that it has learned. Send only "
                "the new rows, or give each load a source and an offset from the start"
            )
    picked |= ((pool.head.observed + at) % _SAMPLE == 0) | ((inward == 0) & (len(ids) > 1))
    pool.records.put(dict.fromkeys(records(picked), b"\1"))
    pool.head.observed += len(ids)


def _refuse_conflicts(ids: list[str], rows: Ints) -> None:
    for row in rows[:1]:
        raise AlreadyExists(f"event {names.quoted(ids[row])}: it has another outcome already")
