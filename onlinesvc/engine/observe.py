"""Learning from history, where advice and outcomes come together."""

from itertools import pairwise

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.learner import Floats, Ints
from onlinesvc.core.replay import replay
from onlinesvc.engine import review
from onlinesvc.engine.advising import advise
from onlinesvc.engine.batch import Batch, naming, pick, read_batch
from onlinesvc.engine.feedback import check_outcomes, resolve
from onlinesvc.engine.pages import Stage, entries
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.predict import file, prepare, sort_out, tickets_for
from onlinesvc.errors import AlreadyExists, InvalidEvent, InvalidInput, Refused
from onlinesvc.v1 import service_pb2 as pb


def position(pool: Pool, source: str) -> pb.Position:
    names.check("source", [source], limits.ID)
    return pb.Position.FromString(pool.records.one(f"s:{source}"))


def observe(pool: Pool, request: pb.ObserveRequest) -> pb.ObserveResponse:
    if pool.plan.arms:
        raise Refused("a bandit learns only from its own choices; judge old logs with `evaluate`")
    batch = read_batch(pool.plan, request.events)
    count = len(batch.ids)
    outcomes = _outcomes(pool, request, batch.ids)
    if len(request.rounds) not in (0, count):
        raise InvalidInput(f"rounds has {len(request.rounds)} entries for {count} events")
    rounds = np.array(request.rounds, np.int64) if request.rounds else np.arange(count)
    unseen = np.arange(_advance(pool, request, count), count)
    if not len(unseen):
        return pb.ObserveResponse(skipped=count)
    batch, outcomes, rounds = batch.take(unseen), outcomes[unseen], rounds[unseen]
    resolved = pool.counts.resolved
    rows = sort_out(pool, batch)
    answered = rows.repeated[~np.isnan(outcomes[rows.repeated])]
    applied = _answer(pool, pick(batch.ids, answered), outcomes[answered]) if len(answered) else 0
    if len(rows.new):
        fresh = batch.take(rows.new)
        given = outcomes[rows.new]
        if rows.early is not None:
            _refuse_conflicts(fresh.ids, np.flatnonzero(np.abs(rows.early - given) > 0))
            given = np.where(np.isnan(given), rows.early, given)
        _replay(pool, fresh, given, rounds[rows.new])
    return pb.ObserveResponse(
        learned=pool.counts.resolved - resolved, skipped=count - len(rows.new) - applied
    )


def _outcomes(pool: Pool, request: pb.ObserveRequest, ids: list[str]) -> Floats:
    values, labels = request.values, request.labels
    check_outcomes(len(ids), values, labels)
    outcomes, faults = pool.plan.outcomes(values, labels)
    with naming(pool.plan, ids):
        for row in sorted(faults):
            if labels[row] if labels else not np.isnan(values[row]):
                raise InvalidEvent(row, f"outcome: {faults[row]}")
    return outcomes


def _advance(pool: Pool, request: pb.ObserveRequest, count: int) -> int:
    """Move the source's position past this request, and say how many of its rows came before."""
    if not request.source:
        return 0
    names.check("mark", [request.mark], limits.ID, repeats=True)
    done = position(pool, request.source).rows
    if request.offset > done:
        raise Refused(f"offset: the pool has {done:,} rows of this source; go on from there")
    if request.offset + count > done:
        reached = pb.Position(rows=request.offset + count, mark=request.mark)
        pool.records.put({f"s:{request.source}": reached.SerializeToString()})
    return done - request.offset


def _answer(pool: Pool, ids: list[str], outcomes: Floats) -> int:
    """For an event that the pool has predicted already, the row is plain feedback."""
    statuses = resolve(pool, pool.records.locate(ids), outcomes, pool.now)
    _refuse_conflicts(ids, np.flatnonzero(statuses == pb.CONFLICT))
    return int((statuses == pb.APPLIED).sum())


def _refuse_conflicts(ids: list[str], rows: Ints) -> None:
    for row in rows[:1]:
        raise AlreadyExists(f"event {names.quoted(ids[row])}: it has another outcome already")


def _replay(pool: Pool, batch: Batch, outcomes: Floats, rounds: Ints) -> None:
    known = ~np.isnan(outcomes)
    learned = int(known.sum())
    series, draws = prepare(pool, batch, len(known) - learned)
    lessons = []
    if pool.plan.hosted or pool.plan.detectors:
        edges = [0, *(np.flatnonzero(np.diff(rounds)) + 1).tolist(), len(rounds)]
        lessons = [(slice(*ends), outcomes[slice(*ends)]) for ends in pairwise(edges)]
    advised = advise(pool, batch, lessons)
    result = replay(
        pool.plan.learner,
        pool.state,
        advised.batch.events,
        outcomes,
        keys=series.keys if series else None,
        rounds=rounds,
        draws=draws,
        delays=pool.delays,
    )
    pool.state = result.state
    pool.head.total_delay, pool.head.longest_delay = result.delays[:2]
    if series and result.key_rows is not None:
        series.save(result.key_rows)
    ledger = entries(len(known), Stage.PENDING, pool.now, outcomes)
    ledger["stage"][known] = Stage.RESOLVED
    tickets = tickets_for(pool, advised, result.served)
    if pool.plan.pool.classes:
        review.judge(pool.head, tickets[known], outcomes[known], None)
    places = file(pool, batch, tickets, ledger)
    pool.remember(places[known], pool.pages.ledger(places))
    pool.counts.resolved += learned
    pool.counts.pending += len(known) - learned
