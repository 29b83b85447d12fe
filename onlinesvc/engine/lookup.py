"""Reading a pool's events. Fields are as in service.proto."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc import limits, names
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.batch import pick
from onlinesvc.engine.features import Featured, Features
from onlinesvc.engine.ledger import Stage
from onlinesvc.engine.pages import IDS, KEYS, TIMES
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Answers, Texts
from onlinesvc.engine.revising import Notes
from onlinesvc.engine.serving import answers
from onlinesvc.engine.settings import Expert
from onlinesvc.engine.tickets import Tickets
from onlinesvc.errors import InvalidInput, NotFound

_REVIEW_BYTES = 2 << 20  # a reply ends after this; gRPC's usual limit is twice as much
_SKIPPED = 50_000  # pages that are gone, in one reply
_PAGES = 256  # in one reply of `list_events`


class Event(NamedTuple):
    id: str
    time: float
    key: str
    state: str
    prediction: Answers
    experts: Texts
    advice: Floats
    weights: Floats
    value: float | None
    label: str | None
    features: Features | None
    at: str
    revised_values: Sequence[float] | Floats
    revised_labels: Texts
    arms: Texts
    distribution: Floats


class ReviewPage(NamedTuple):
    events: list[Event]
    next: int


class EventPage(NamedTuple):
    next: int
    ids: Sequence[str] = ()
    times: Floats | None = None
    keys: Texts = ()
    predictions: Answers | None = None
    values: Sequence[float] | Floats = ()
    labels: Texts = ()
    at: Texts = ()
    learned_before: Floats | None = None
    learned_as: Floats | None = None
    learned_times: Floats | None = None
    experts: Sequence[Expert] = ()
    advice: Floats | None = None
    weights: Floats | None = None
    horizons: Ints | None = None
    distribution: Floats | None = None
    features: Sequence[Featured] = ()


def event(pool: Pool, id_: str) -> Event:
    names.check("id", [id_], limits.ID)
    places = pool.locate(pool.plan.indexed([id_]))
    if places[0] <= 0:
        why = "has an outcome but no prediction yet" if places[0] else "is unknown, or forgotten"
        raise NotFound(f"event {names.quoted(id_)} {why}")
    return events(pool, places)[0]


def events(pool: Pool, places: Ints) -> list[Event]:
    plan, pages = pool.plan, pool.pages
    tickets, ledger = pages.tickets(places), pages.ledger(places).entries
    ids, keys, awake = pages.texts(IDS, places), pages.texts(KEYS, places), tickets.awake()
    experts, times = plan.expert_names[tickets.layout.experts], pages.texts(TIMES, places)
    asked = np.broadcast_to(tickets.asked_for_advice, awake.shape)
    features = {
        row: run.take(slice(at, at + 1))
        for rows, run in (pages.features(places) if pool.head.feature_bytes else ())
        for at, row in enumerate(rows.tolist())
    }
    shares = _distribution(pool, tickets)
    notes = Notes(pool, places) if pool.head.past.revised else None
    return [
        Event(
            ids[row],
            time,
            keys[row],
            Stage(stage).name.lower(),
            answers(plan, Tickets(tickets.rows[[row]], tickets.layout, asked[[row]])),
            experts[awake[row]],
            tickets.rows["advice"][row, awake[row]],
            tickets.rows["weights"][row, awake[row]],
            *plan.task.one_shown(outcome),
            features.get(row),
            times[row],
            *plan.task.shown(np.array(notes.of(int(places[row])).earlier if notes else [])),
            plan.task.option_names[: shares.shape[1]][shares[row] > 0],
            shares[row, shares[row] > 0],
        )
        for row, (stage, time, outcome, *_) in enumerate(ledger.tolist())
    ]


def _distribution(pool: Pool, tickets: Tickets) -> Floats:
    """A bandit's parts. An arm that joined later had no share."""
    parts = tickets.rows["parts"].astype(np.float64)
    if pool.plan.task.serves_again:
        return parts[:, :0]
    return np.where(np.isnan(parts[:, :1]), np.nan, np.nan_to_num(parts))


def review(pool: Pool, cursor: int, limit: int) -> ReviewPage:
    limit, span = limit or 100, pool.asked.span
    if limit > limits.REVIEW:
        raise InvalidInput(f"limit: at most {limits.REVIEW:,}")
    limit = min(limit, pool.at_once(_REVIEW_BYTES))
    start = max(cursor, span.first)
    places = pool.asked.peek(start, 4 * limits.REVIEW)
    rows = np.flatnonzero(pool.pages.pending(places))[:limit] if len(places) else places
    page, size, end = [], 0, start + len(places)
    for row, found in zip(
        rows.tolist(), events(pool, places[rows]) if len(rows) else (), strict=True
    ):
        page.append(found)
        size += _size(found)
        if len(page) == limit or size > _REVIEW_BYTES:
            end = start + row + 1
            break
    return ReviewPage(page, end if end < span.next else 0)


def _size(event: Event) -> int:
    """In bytes, roughly."""
    blocks = event.features.blocks if event.features else ()
    texts = [
        *event.experts,
        *(event.prediction.classes or ()),
        *(n for b in blocks for n in b.names),
    ]
    features = event.features.row_bytes() if event.features else 0
    return event.advice.nbytes + features + sum(map(len, texts)) + 16 * len(texts)


def list_events(pool: Pool, cursor: int, advice: bool = False) -> EventPage:
    plan, pages, last = pool.plan, pool.pages, pool.head.tickets.next
    first = pages.first_kept(
        range(min(max(cursor, pool.head.oldest_page), last), last)[:_SKIPPED], remembered=True
    )
    count = min(_PAGES, max(1, pool.at_once(limits.MESSAGE // 4) // SLOTS))
    end = min(first + count, last)
    places, ledger = pages.scan(range(first, end))
    kept = ledger["stage"] != Stage.FORGOTTEN
    if advice and plan.task.retractions_wait:  # an export would show a draw with no click
        kept &= ledger["stage"] != Stage.RETRACTED
    places, ledger, cursor = places[kept], ledger[kept], end if end < last else 0
    if not len(places):
        return EventPage(cursor)
    # Held outcomes stay hidden: they are the successes, which come before the silences.
    outcomes = np.where(ledger["stage"] >= Stage.RESOLVED, ledger["outcome"], np.nan)
    tickets = pages.tickets(places)
    page = EventPage(
        cursor,
        pages.texts(IDS, places),
        ledger["time"],
        pages.texts(KEYS, places),
        answers(plan, tickets),
        *plan.task.shown(outcomes),
        pages.texts(TIMES, places),
        tickets.rows["learned_before"],
        ledger["learned_as"],
        ledger["learned_time"],
    )
    if not advice:
        return page
    experts = [plan.settings.experts[number] for number in tickets.layout.experts]
    given, weights = tickets.rows["advice"], tickets.rows["weights"]
    if plan.task.learns_features:
        runs = pages.features(places) if pool.head.feature_bytes else []
        featured = [Featured(pick(page.ids, rows), run) for rows, run in runs]
        page = page._replace(distribution=_distribution(pool, tickets), features=featured)
    return page._replace(
        experts=experts, advice=given, weights=weights, horizons=tickets.rows["horizon"]
    )
