"""Serving predictions, and giving a repeated id its first answer."""

from typing import NamedTuple

import numpy as np

from onlinesvc import names
from onlinesvc.core.learner import Floats, Ints, Served
from onlinesvc.engine import review, scramble
from onlinesvc.engine.advising import Advised, advise
from onlinesvc.engine.batch import Batch, read_batch
from onlinesvc.engine.feedback import resolve
from onlinesvc.engine.pages import Entries, Stage, entries
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.series import Series
from onlinesvc.engine.tickets import Tickets, answer, issue, ticket_type
from onlinesvc.errors import AlreadyExists, Exhausted
from onlinesvc.v1 import service_pb2 as pb


class Sorted(NamedTuple):
    """A batch's rows, by what the pool already knows of their ids."""

    new: Ints
    early: Floats | None  # for each new row, an outcome that came before it, or NaN
    repeated: Ints
    tickets: Tickets | None  # of the repeated rows


def predict(pool: Pool, request: pb.PredictRequest) -> pb.PredictResponse:
    plan = pool.plan
    batch = read_batch(plan, request)
    rows = sort_out(pool, batch)
    if rows.tickets is None:
        tickets = _serve(pool, batch, rows.early)
    else:
        tickets = np.empty(len(batch.ids), ticket_type(plan, plan.shape))
        tickets[rows.repeated] = rows.tickets
        if len(rows.new):
            tickets[rows.new] = _serve(pool, batch.take(rows.new), rows.early)
    reply = answer(plan, tickets)
    if len(rows.new) and pool.hosted.failed:
        reply.failed.extend(plan.expert_names[list(pool.hosted.failed)])
    return reply


def sort_out(pool: Pool, batch: Batch) -> Sorted:
    places = pool.records.locate(batch.ids, likely_new=True)
    if not places.any():
        return Sorted(np.arange(len(places)), None, places[:0], None)
    new, repeated = np.flatnonzero(places <= 0), np.flatnonzero(places > 0)
    tickets = early = None
    if len(repeated):
        tickets = pool.pages.tickets(places[repeated])
        for row in repeated[tickets["fingerprint"] != batch.fingerprints[repeated]][:1]:
            raise AlreadyExists(
                f"event {names.quoted(batch.ids[row])}: the id is taken by an event with other "
                "input. Ids are unique in a pool, across keys"
            )
    waiting = places[places < 0]
    if len(waiting):
        early = np.full(len(new), np.nan)
        early[places[new] < 0] = pool.pages.ledger(waiting).entries["outcome"]
        pool.pages.forget(waiting)
        pool.counts.waiting -= len(waiting)
    return Sorted(new, early, repeated, tickets)


def prepare(pool: Pool, batch: Batch, staying: int) -> tuple[Series | None, Floats]:
    """Make room for new events, of which so many will stay pending. Returns keys and draws."""
    plan = pool.plan
    unlearned, limit = int(pool.delays.outstanding), plan.pool.max_pending
    if staying and unlearned + staying > limit:
        raise Exhausted(
            f"pool {names.quoted(plan.name)} has {unlearned:,} events pending, and max_pending is "
            f"{limit:,}. Send their outcomes, raise max_pending, or set a wait so that they expire"
        )
    series = pool.series(batch.keys)
    if series:
        series.admit(pool.counts)
    return series, scramble.draws(
        plan.config.entropy, "serve", pool.counts.predicted, len(batch.ids)
    )


def tickets_for(pool: Pool, advised: Advised, served: Served) -> Tickets:
    tickets = issue(pool.plan, advised.batch, served)
    if advised.inputs is not None:
        tickets["inputs"] = advised.inputs
    if advised.clueless is not None:
        tickets["unsure"] = advised.clueless
    if pool.plan.pool.classes:
        review.mark_unsure(pool.plan, pool.head, tickets)
    return tickets


def file(pool: Pool, batch: Batch, tickets: Tickets, ledger: Entries) -> Ints:
    """Store new events, and return their places. Features are kept only if they will be used."""
    span, features = pool.head.tickets, None
    if batch.features.blocks and (pool.plan.learners or tickets["asked"].any()):
        features = batch.features
        pool.head.feature_bytes = max(pool.head.feature_bytes, features.row_bytes(), 1)
    if span.first == span.next:
        span.time = pool.now
    places, used = pool.pages.append(span.next, batch.ids, ledger, tickets, batch.keys, features)
    span.next += used
    pool.head.clock = pool.now
    pool.counts.predicted += len(places)
    return places


def _serve(pool: Pool, batch: Batch, early: Floats | None) -> Tickets:
    plan, count, delays = pool.plan, len(batch.ids), pool.delays
    series, draws = prepare(pool, batch, count)
    advised = advise(pool, batch)
    keys = series.keys if series else None
    served = plan.learner.serve(pool.state, advised.batch.events, keys, draws, delays)
    tickets = tickets_for(pool, advised, served)
    if plan.pool.label_budget:
        review.ask(plan, pool.head, tickets)
    places = file(pool, batch, tickets, entries(count, Stage.PENDING, pool.now))
    if plan.pool.label_budget:
        pool.asked.append(places[tickets["asked"] > 0])
    pool.counts.pending += count
    pool.head.total_delay += count * delays.outstanding + count * (count - 1) / 2
    pool.head.longest_delay = max(delays.longest, delays.outstanding + count - 1)
    if early is not None:
        answered = ~np.isnan(early)
        resolve(pool, places[answered], early[answered], pool.now)
    return tickets
