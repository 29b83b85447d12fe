"""Feedback that other programs append to a pool's Redis stream."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from onlinesvc import limits
from onlinesvc.api.calls import CALLS, give_feedback
from onlinesvc.client import corrections
from onlinesvc.client.export import event_pages
from onlinesvc.engine import upkeep
from onlinesvc.engine.pool import SPACE, Pool
from onlinesvc.errors import Error, InvalidInput
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.store.inbox import Entry, Inbox
from onlinesvc.v1 import service_pb2 as pb

Form = tuple[bytes, tuple[bytes, ...]]  # "revise", "retract" or nothing, and an entry's fields
log = logging.getLogger(__name__)
_FIRST_BATCH, _BATCH = 200, 5_000  # entries
_BATCH_BYTES = 4 << 20  # entries may have other fields, of any size
_BY_ID, _BY_TIME = (b"id", b"outcome"), (b"at", b"key", b"outcome")
_FIELDS = {b"id": "ids", b"at": "at", b"key": "keys", b"outcome": "labels"}  # in a request
_PAUSE = 0.1  # seconds between looks
_PAUSE_AFTER_FAILURE = 1.0
_AT_ONCE = 16  # pools
_OF_SPAN = {b"since", b"until", b"by"}


class SpanCorrection(NamedTuple):
    within: Callable[[pb.EventPage], list[str]]
    outcome: list[str]  # one, or none to retract
    time: float


async def ingest(pools: Pools, inbox: Inbox, meter: Meter) -> None:
    """Drain every pool's stream, for ever."""
    draining: dict[str, asyncio.Task[None]] = {}
    turns = asyncio.Semaphore(_AT_ONCE)
    async with asyncio.TaskGroup() as tasks:
        while True:
            draining = {space: task for space, task in draining.items() if not task.done()}
            idle = [space for name in pools.known if (space := SPACE + name) not in draining]
            try:
                ready = await asyncio.to_thread(inbox.ready, idle, _PAUSE) if idle else []
            except Error:
                ready = []  # the survey reports a store that is down
            for space in ready:
                draining[space] = tasks.create_task(_drain(pools, inbox, meter, space, turns))
            await asyncio.sleep(0 if ready else _PAUSE)


async def _drain(
    pools: Pools, inbox: Inbox, meter: Meter, space: str, turns: asyncio.Semaphore
) -> None:
    name = space.removeprefix(SPACE)

    async def consume(entries: Sequence[Entry]) -> None:
        dead = await _apply(pools, meter, name, entries)
        await asyncio.to_thread(inbox.finish, space, entries, dead)

    try:
        async with turns:
            entries = await asyncio.to_thread(inbox.take, space, _FIRST_BATCH)
        while entries:
            size = sum(map(len, chain.from_iterable(entry.fields.values() for entry in entries)))
            count = min(_BATCH, 1 + len(entries) * _BATCH_BYTES // (1 + size))
            async with turns:  # Redis reads the next entries while these are learned
                more = asyncio.to_thread(inbox.take, space, count)
                entries, _ = await asyncio.gather(more, consume(entries))
    except Exception as error:
        unexpected = not isinstance(error, Error)
        log.warning("stream put off: %s", error, extra={"pool": name}, exc_info=unexpected)
        await asyncio.sleep(_PAUSE_AFTER_FAILURE)


async def _apply(pools: Pools, meter: Meter, name: str, entries: Sequence[Entry]) -> dict[str, str]:
    """Commit the outcomes. Returns the cause for each entry that cannot be used."""
    dead: dict[str, str] = {}
    forms: dict[Form, list[tuple[Entry, list[str], float]]] = {}
    spans: list[tuple[Entry, SpanCorrection]] = []
    for entry in entries:
        try:
            if b"since" in entry.fields and not entry.fields.keys() & {b"id", b"at"}:
                spans.append((entry, _read_span(entry)))
                continue
            form, texts, time = _read(entry)
        except KeyError as error:
            dead[entry.id] = f'the entry has no field "{error.args[0].decode()}"'
        except UnicodeDecodeError:
            dead[entry.id] = "its fields must be UTF-8 text"
        except InvalidInput as error:
            dead[entry.id] = str(error)
        else:
            forms.setdefault(form, []).append((entry, texts, time))
    for form in sorted(forms):  # first outcomes go before corrections
        (action, fields), (usable, rows, times) = form, zip(*forms[form], strict=True)
        columns: Any = dict(
            zip(map(_FIELDS.__getitem__, fields), zip(*rows, strict=True), strict=True)
        )
        request = pb.FeedbackRequest(pool=name, times=times, **columns)
        request.revise, request.retract = action == b"revise", action == b"retract"
        dead |= await _commit(pools, meter, request, usable)
    for entry, span in spans:
        dead |= await _correct_span(pools, meter, name, entry, span)
    return dead


def _read_span(entry: Entry) -> SpanCorrection:
    texts = {field: entry.fields[field].decode() for field in entry.fields.keys() & _OF_SPAN}
    within = corrections.span(texts[b"since"], texts.get(b"until"), texts.get(b"by", "learned"))
    (action, _), (_, *outcome), time = _read(entry._replace(fields=entry.fields | {b"id": b""}))
    if not action:
        raise InvalidInput("since: a span of time needs revise 1 or retract 1")
    return SpanCorrection(within, outcome, time)


async def _correct_span(
    pools: Pools, meter: Meter, name: str, entry: Entry, span: SpanCorrection
) -> dict[str, str]:
    """A page at a time. Each revision has the entry's time, so another try changes nothing."""
    dead: dict[str, str] = {}

    def call(method: str, request: Any) -> Awaitable[Any]:
        return pools.read(name, lambda pool: CALLS[method].serve(pool, request))

    async for page in event_pages(call, name):
        if ids := span.within(page):
            request = pb.FeedbackRequest(pool=name, ids=ids, times=[span.time] * len(ids))
            request.revise, request.retract = True, not span.outcome
            request.labels.extend(span.outcome * len(ids))
            dead |= await _commit(pools, meter, request, [entry] * len(ids))
    return dead


def _read(entry: Entry) -> tuple[Form, list[str], float]:
    fields, time = entry.fields, entry.time
    named: tuple[bytes, ...] = _BY_ID
    if b"at" in fields and b"id" not in fields:
        named, fields = _BY_TIME, {b"key": b""} | fields
    action = b""
    if b"revise" in fields or b"retract" in fields:
        action = next((one for one in (b"retract", b"revise") if _is_set(fields, one)), b"")
        named = named[:-1] if action == b"retract" else named
        time += min(int(entry.id.partition("-")[2]), 999) * 1e-6  # its turn in that millisecond
    if b"happened" in fields:
        time = _time(fields[b"happened"], time)
    texts = [fields[field].decode() for field in named]
    if max(map(len, texts)) > limits.ID:  # a request that no queue takes would never go
        raise InvalidInput(f"its fields may each have at most {limits.ID} characters")
    return (action, named), texts, time


def _is_set(fields: Mapping[bytes, bytes], name: bytes) -> bool:
    if (value := fields.get(name, b"0").lower()) not in (b"0", b"1", b"false", b"true"):
        raise InvalidInput(f"{name.decode()}: give 1 or 0")
    return value in (b"1", b"true")


def _time(stated: bytes, appended: float) -> float:
    with suppress(ValueError):
        if 0 <= float(stated) <= appended + 60:
            return float(stated)
    raise InvalidInput("happened: give a past time, in seconds since 1970")


def _learn(request: pb.FeedbackRequest, pool: Pool) -> pb.FeedbackResponse:
    """Expiry waits for the stream, so once it is due a full store must take the outcomes too."""
    pool.records.frees_room |= (due := upkeep.due(pool)) is not None and due <= pool.now
    return give_feedback(pool, request)


async def _commit(
    pools: Pools, meter: Meter, request: pb.FeedbackRequest, usable: Sequence[Entry]
) -> dict[str, str]:
    dead = {}
    work = partial(_learn, request)
    reply = await pools.write(request.pool, work, request.ByteSize())
    meter.reply(reply)
    statuses = np.asarray(reply.statuses)
    for row in np.flatnonzero(statuses == pb.CONFLICT).tolist():
        dead[usable[row].id] = "the event has another outcome already, which stands"
    return dead | {one.id: why for one, why in zip(usable, reply.causes, strict=False) if why}
