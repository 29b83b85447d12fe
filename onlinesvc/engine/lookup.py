"""Reading a pool: its statistics and its events."""

from collections import defaultdict

import numpy as np

from onlinesvc import limits, names, wire
from onlinesvc.core.learner import Floats, Guarantee, Ints, Summary
from onlinesvc.engine.pages import IDS, KEYS, SLOTS, Stage
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.tickets import answer, asleep
from onlinesvc.errors import InvalidInput, NotFound
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.stored_pb2 import Failures

_REVIEW_BYTES = 2 << 20  # a reply ends after this; gRPC's usual limit is twice as much
_SKIPPED = 50_000  # pages that are gone, in one reply
_PAGES = 256  # in one reply of `list_events`


def stats(pool: Pool, key: str = "") -> pb.Stats:
    plan, counts = pool.plan, pool.counts
    summary = pool.summary(_key_row(pool, key) if key else None)
    reply = pb.Stats(
        counts=counts,
        loss=summary.loss,
        regret=summary.regret,
        bound=_guarantee(summary.bound),
        certificate=_guarantee(summary.certificate),
        correction=summary.correction,
        experts=_experts(pool, summary),
        arms=_arms(plan, summary),
        notes=summary.notes,
        coverage=_share(
            counts.predicted - counts.unsure, counts.predicted * bool(plan.pool.classes)
        ),
        accuracy=_share(pool.head.right, pool.head.answered),
    )
    if counts.asked and plan.silence is None:
        reply.notes.append(
            "Losses are over the labelled events, which review makes the harder ones."
        )
    if (used := pool.delays.outstanding / plan.pool.max_pending) >= 0.8:
        reply.notes.append(
            f"Pending events are at {used:.0%} of max_pending, past which predictions are refused. "
            "Raise it, or set a wait."
        )
    return reply


def _share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan


def _key_row(pool: Pool, key: str) -> Floats:
    names.check("key", [key], limits.ID)
    series = pool.series([key])
    if series is None or series.unknown():
        raise NotFound(f"key: {names.unknown('key', key, {}, pool.plan.name)}")
    row: Floats = series.keys.rows[0]
    return row


def _guarantee(guarantee: Guarantee | None) -> pb.Guarantee | None:
    return pb.Guarantee(**guarantee._asdict()) if guarantee else None


def _experts(pool: Pool, summary: Summary) -> list[pb.ExpertStats]:
    plan, learned = pool.plan, summary.counts.any()
    failures = defaultdict(Failures, pool.head.failures)
    return [
        pb.ExpertStats(
            name=name,
            weight=summary.weights[number],
            count=round(summary.counts[number]),
            loss=summary.losses[number],
            regret=summary.regrets[number],
            retired=not plan.serving[number],
            asleep=bool(learned and not summary.counts[number]),
            failures=failures[number].count,
            last_failure=failures[number].last,
        )
        for name, number in plan.experts.items()
    ]


def _arms(plan: Plan, summary: Summary) -> list[pb.ArmStats]:
    if summary.arms is None:
        return []
    return [
        pb.ArmStats(
            name=name,
            share=summary.arms[number, 0],
            count=round(summary.arms[number, 1]),
            value=summary.arms[number, 2],
            low=summary.arms[number, 3],
            high=summary.arms[number, 4],
            retired=not plan.offered[number],
        )
        for name, number in plan.arms.items()
    ]


def event(pool: Pool, id_: str) -> pb.Event:
    names.check("id", [id_], limits.ID)
    places = pool.records.locate([id_])
    if places[0] <= 0:
        why = "has an outcome but no prediction yet" if places[0] else "is unknown, or forgotten"
        raise NotFound(f"event {names.quoted(id_)} {why}")
    return events(pool, places)[0]


def events(pool: Pool, places: Ints) -> list[pb.Event]:
    plan, pages = pool.plan, pool.pages
    tickets, ledger = pages.tickets(places), pages.ledger(places).entries
    predictions = wire.split(answer(plan, tickets), [1] * len(places))
    ids, keys, awake = pages.texts(IDS, places), pages.texts(KEYS, places), ~asleep(tickets)
    found = []
    for row, (stage, time, outcome) in enumerate(ledger.tolist()):
        one = pb.Event(
            id=ids[row],
            time=time,
            key=keys[row],
            state=Stage(stage).name.lower(),
            prediction=predictions[row],
        )
        wire.fill(one, "experts", plan.expert_names[awake[row]])
        wire.fill(one, "advice", tickets["advice"][row, awake[row]])
        wire.fill(one, "weights", tickets["weights"][row, awake[row]])
        if not np.isnan(outcome):
            if plan.task == "classification":
                one.label = plan.option_names[int(outcome)]
            else:
                one.value = outcome
        found.append(one)
    for rows, features in pages.features(places) if pool.head.feature_bytes else ():
        for at, row in enumerate(rows.tolist()):
            found[row].features.CopyFrom(features.take(slice(at, at + 1)).message())
    return found


def review(pool: Pool, request: pb.ReviewRequest) -> pb.ReviewPage:
    limit, span = request.limit or 100, pool.asked.span
    if limit > limits.REVIEW:
        raise InvalidInput(f"limit: at most {limits.REVIEW:,}")
    limit = min(limit, pool.at_once(_REVIEW_BYTES))
    start = max(request.cursor, span.first)
    places = pool.asked.peek(start, 4 * limits.REVIEW)
    rows = np.flatnonzero(pool.pages.pending(places))[:limit] if len(places) else places
    page, size, end = pb.ReviewPage(), 0, start + len(places)
    for row, found in zip(
        rows.tolist(), events(pool, places[rows]) if len(rows) else (), strict=True
    ):
        page.events.append(found)
        size += found.ByteSize()
        if len(page.events) == limit or size > _REVIEW_BYTES:
            end = start + row + 1
            break
    page.next = end if end < span.next else 0
    return page


def list_events(pool: Pool, cursor: int) -> pb.EventPage:
    plan, pages, last = pool.plan, pool.pages, pool.head.tickets.next
    first = pages.first_kept(range(min(max(cursor, pool.head.oldest_page), last), last)[:_SKIPPED])
    count = min(_PAGES, max(1, limits.events_per_request(*plan.shape) // SLOTS))
    end = min(first + count, last)
    places, ledger = pages.scan(range(first, end))
    kept = ledger["stage"] != Stage.FORGOTTEN
    places, ledger = places[kept], ledger[kept]
    page = pb.EventPage(next=end if end < last else 0)
    if not len(places):
        return page
    page.ids.extend(pages.texts(IDS, places))
    page.keys.extend(pages.texts(KEYS, places))
    page.predictions.CopyFrom(answer(plan, pages.tickets(places)))
    wire.fill(page, "times", ledger["time"])
    # Held outcomes stay hidden: they are the successes, which come before the silences.
    outcomes = np.where(ledger["stage"] >= Stage.RESOLVED, ledger["outcome"], np.nan)
    if plan.task == "classification":
        labels = np.append(plan.option_names, "")
        wire.fill(page, "labels", labels[np.nan_to_num(outcomes, nan=-1).astype(np.intp)])
    else:
        wire.fill(page, "values", outcomes)
    return page
