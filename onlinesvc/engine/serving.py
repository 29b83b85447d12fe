"""Admitting events: serving new ones, learning those of a history, and recognising repeats."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onlinesvc import identity, names
from onlinesvc.core import schedule
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Floats, Ints, Served
from onlinesvc.engine import pauses, review, revising
from onlinesvc.engine.advising import Advised, advise
from onlinesvc.engine.batch import Batch, pick, read_batch
from onlinesvc.engine.feedback import resolve
from onlinesvc.engine.forgetting import end_waiting
from onlinesvc.engine.ledger import EARLY, Entries, Stage, entries
from onlinesvc.engine.pages import IDS, KEYS, TIMES
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Answers, Request
from onlinesvc.engine.targets import Targets, record_names
from onlinesvc.engine.tickets import Tickets, merge
from onlinesvc.engine.widening import in_context
from onlinesvc.errors import AlreadyExists, Exhausted

_RETRACTED = -np.inf  # in place of an early outcome


class Recognised(NamedTuple):
    """A batch's rows, by what the pool already knows of their ids."""

    new: Ints
    early: Floats | None  # for each new row, an outcome that came before it, or NaN
    repeated: Ints
    places: Ints  # of the repeated rows
    tickets: Tickets | None  # theirs


class History(NamedTuple):
    """Outcomes that come with their events. Each round is served, and then learned."""

    outcomes: Floats  # NaN for an event that stays pending
    rounds: Ints
    trace: Callable[[schedule.Schedule, Run], None] | None = None  # notes points on the way


def predict(pool: Pool, request: Request) -> Answers:
    return serve(pool, read_batch(pool.plan, request))


def serve(pool: Pool, batch: Batch) -> Answers:
    plan, rows = pool.plan, recognise(pool, batch)
    tickets = admit(pool, batch.take(rows.new), rows.early) if len(rows.new) else rows.tickets
    assert tickets
    if rows.tickets and len(rows.new):
        layout = pool.pages.covering([rows.tickets.layout, tickets.layout])
        tickets = merge(
            layout, len(batch.ids), [(rows.repeated, rows.tickets), (rows.new, tickets)]
        )
    reply = answers(plan, tickets)
    if len(rows.new) and pool.hosted.failed:
        return reply._replace(failed=[plan.column_names[at] for at in pool.hosted.failed])
    return reply


def answers(plan: Plan, tickets: Tickets) -> Answers:
    """A reply is made from the tickets alone, so a retry gets the same one."""
    reply, asked = plan.task.answers(tickets.rows), tickets.rows["asked"]
    if np.count_nonzero(asked):
        reply = reply._replace(review=asked > 0)
    if np.count_nonzero(asleep := tickets.asked_for_advice & tickets.asleep()):
        members = tickets.asked_for_advice.any(axis=0)
        experts = plan.expert_names[tickets.layout.experts][members]
        reply = reply._replace(experts=experts, asleep=asleep[:, members])
    return reply


def recognise(pool: Pool, batch: Batch) -> Recognised:
    places = pool.locate(batch.indexed)
    if not np.count_nonzero(places):
        return Recognised(np.arange(len(places)), None, places[:0], places[:0], None)
    new, repeated = np.flatnonzero(places <= 0), np.flatnonzero(places > 0)
    tickets = early = None
    if len(repeated):
        tickets = pool.pages.tickets(places[repeated])
        for row in repeated[tickets.rows["fingerprint"] != batch.fingerprints[repeated]][:1]:
            raise AlreadyExists(
                f"event {names.quoted(batch.ids[row])}: the id is taken by an event with other "
                "input. Ids are unique in a pool, across keys"
            )
    waiting = places[places < 0]
    if len(waiting):
        early = np.full(len(new), np.nan)
        outcomes = pool.pages.ledger(waiting).entries["outcome"]
        early[places[new] < 0] = np.where(np.isnan(outcomes), _RETRACTED, outcomes)
        end_waiting(pool, waiting)
    return Recognised(new, early, repeated, places[repeated], tickets)


def admit(
    pool: Pool, batch: Batch, early: Floats | None, history: History | None = None
) -> Tickets:
    """Serve new events, and store their tickets."""
    plan, count = pool.plan, len(batch.ids)
    ledger, order, lessons = entries(count, Stage.PENDING, pool.now), schedule.serving(count), []
    if history and (known := ~np.isnan(history.outcomes)).any():
        ledger["stage"][known], ledger["outcome"] = Stage.RESOLVED, history.outcomes
        order = schedule.in_rounds(known, history.rounds, open_ended=True)
        if plan.hosted or plan.detectors:
            spans = (slice(*ends) for ends in pairwise(order.served.tolist()))
            lessons = [(rows, history.outcomes[rows]) for rows in spans]
    learned, staying, resolved = order.order, count - len(order.order), pool.counts.resolved
    if len(learned):
        ledger["learned_as"][learned] = resolved + 1 + np.arange(len(learned))
        ledger["learned_time"][learned] = pool.now
    recorded = _has_room(pool, staying, may_overflow=history is None)
    if (keyed := pool.key_states(batch.keys)) and recorded:
        keyed.count_new(pool.counts)
    advised = advise(pool, batch, lessons)
    pauses.note(pool.records, pool.head, plan, advised.batch.events.advice, pool.now, bool(history))
    events, slots = advised.batch.events, 0
    if plan.task.learns_features and batch.features.blocks:
        events, slots = in_context(pool, advised.batch)
    draws = plan.draws(pool.counts.predicted, count)
    outcomes = history.outcomes if history else None
    begin = partial(history.trace, order) if history and history.trace else None
    run = pool.run(events, order, keyed, begin, draws=draws, outcomes=outcomes)
    tickets = _tickets_of(pool, advised, run.served)
    if slots:
        tickets.rows["slots"] = slots
    tickets.rows["learned_before"] = resolved
    if len(learned):
        tickets.rows["learned_before"] += order.learned[:-1].repeat(np.diff(order.served))
    if not recorded:
        pool.counts.predicted += count
        pool.counts.unrecorded += count
        pool.counts.dropped += 0 if early is None else int(np.isfinite(early).sum())
        return tickets
    if early is not None:
        ledger["flags"][~np.isnan(early) & (ledger["stage"] == Stage.PENDING)] = EARLY
    if plan.settings.label_budget:
        review.ask(plan, pool.head, tickets, ledger["stage"] == Stage.PENDING)
    places = _store(pool, batch, tickets, ledger)
    pool.counts.pending += staying
    if plan.settings.label_budget:
        pool.asked.append(np.sort(places[tickets.rows["asked"] > 0]))
    if len(learned):
        plan.task.note_learned(pool.head, tickets.rows[learned], ledger["outcome"][learned], None)
        pool.remember(places[learned], pool.pages.ledger(places))
    if batch.times:
        early = _add_to_targets(pool, batch, places, early)
    if early is not None:
        if len(retracted := places[early == _RETRACTED]):
            revising.replace(pool, retracted, np.full(len(retracted), np.nan))
        answered = np.isfinite(early) & (ledger["stage"] == Stage.PENDING)
        if answered.any():
            resolve(pool, places[answered], early[answered], pool.now)
    return tickets


def _add_to_targets(pool: Pool, batch: Batch, places: Ints, early: Floats | None) -> Floats:
    """List new events under their targets. Returns the outcomes that have come before them."""
    targets = Targets(pool.records, record_names(pool.plan, batch.times, batch.keys))
    actuals, waiting = targets.actuals(), places[:0]
    if pool.counts.waiting:
        waiting = np.unique((listed := targets.places()[0])[listed < 0])
    targets.add(places)
    end_waiting(pool, waiting)
    return actuals if early is None else np.where(np.isnan(early), actuals, early)


def _has_room(pool: Pool, staying: int, may_overflow: bool) -> bool:
    unlearned, limit = int(pool.delays.outstanding), pool.plan.max_pending
    if staying and unlearned + staying > limit:
        if may_overflow and pool.plan.settings.score_when_full:
            return False
        raise Exhausted(
            f"pool {names.quoted(pool.plan.name)} has {unlearned:,} events pending, and "
            f"max_pending is {limit:,}. Send their outcomes, raise max_pending, or set a wait so "
            "that they expire"
        )
    return True


def _tickets_of(pool: Pool, advised: Advised, served: Served) -> Tickets:
    plan, batch = pool.plan, advised.batch
    tickets = Tickets.blank(plan.tickets, len(batch.ids))
    rows, serving = tickets.rows, plan.serving if plan.config.resting else slice(None)
    rows["fingerprint"] = batch.fingerprints
    rows["prediction"], rows["parts"] = served.prediction, served.parts
    rows["trial"] = served.trial
    rows["advice"], rows["weights"] = batch.events.advice[:, serving], served.weights[:, serving]
    if batch.events.eligible is not None:
        rows["eligible"] = np.packbits(batch.events.eligible, axis=1)
    if batch.events.horizon is not None:
        rows["horizon"] = batch.events.horizon
    if advised.inputs is not None:
        rows["inputs"] = advised.inputs[:, plan.serving[plan.detectors]]
    if advised.uninformed is not None:
        rows["unsure"] = advised.uninformed
    plan.task.note_served(pool.head, rows)
    return tickets


def _store(pool: Pool, batch: Batch, tickets: Tickets, ledger: Entries) -> Ints:
    """Store new events, and return their places. Features are kept only if they will be used."""
    span, features = pool.head.tickets, None
    if batch.features.blocks and (
        pool.plan.keeps_features or np.count_nonzero(tickets.rows["asked"])
    ):
        features = batch.features
        pool.head.feature_bytes = max(pool.head.feature_bytes, features.row_bytes(), 1)
    if span.first == span.next:
        span.time = pool.now
    texts, rows = {IDS: batch.ids, KEYS: batch.keys, TIMES: batch.times}, tickets.rows
    if batch.times:  # a page is then for one time, and an actual reads no forecast for another
        pool.head.timed, order = True, np.argsort(identity.time_ranks(batch.times), kind="stable")
        texts = {column: cells and pick(cells, order) for column, cells in texts.items()}
        ledger, rows, features = ledger[order], rows[order], features and features.take(order)
    places, used = pool.pages.append(span.next, ledger, texts, rows, features)
    if batch.times:
        places[order] = places.copy()
    pool.index.add(batch.indexed, places)
    span.next += used
    pool.head.clock = pool.now
    pool.counts.predicted += len(places)
    return places
