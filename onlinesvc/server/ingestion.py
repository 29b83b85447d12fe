"""Feedback that other programs append to a pool's Redis stream."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from onlinesvc import limits
from onlinesvc.api.calls import give_feedback
from onlinesvc.engine.pool import SPACE
from onlinesvc.errors import Error
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.store.inbox import Entry, Inbox
from onlinesvc.v1 import service_pb2 as pb

log = logging.getLogger(__name__)
_FIRST_BATCH, _BATCH = 200, 5_000  # entries
_BATCH_BYTES = 4 << 20  # entries may have other fields, of any size
_BY_ID, _BY_TIME = (b"id", b"outcome"), (b"at", b"key", b"outcome")
_FIELDS = {b"id": "ids", b"at": "at", b"key": "keys", b"outcome": "labels"}  # in a request
_PAUSE = 0.1  # seconds between looks
_PAUSE_AFTER_FAILURE = 1.0
_AT_ONCE = 16  # pools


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

    async def settle(entries: Sequence[Entry]) -> None:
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
                entries, _ = await asyncio.gather(more, settle(entries))
    except Exception as error:
        unexpected = not isinstance(error, Error)
        log.warning("stream put off: %s", error, extra={"pool": name}, exc_info=unexpected)
        await asyncio.sleep(_PAUSE_AFTER_FAILURE)


async def _apply(pools: Pools, meter: Meter, name: str, entries: Sequence[Entry]) -> dict[str, str]:
    """Commit the outcomes. Returns the cause for each entry that cannot be used."""
    dead: dict[str, str] = {}
    forms: dict[tuple[bytes, ...], list[tuple[Entry, list[str]]]] = {_BY_ID: [], _BY_TIME: []}
    for entry in entries:
        form: tuple[bytes, ...] = (
            _BY_TIME if b"at" in entry.fields and b"id" not in entry.fields else _BY_ID
        )
        fields = {b"key": b""} | entry.fields if form is _BY_TIME else entry.fields
        try:
            texts = [fields[field].decode() for field in form]
        except KeyError as error:
            dead[entry.id] = f'the entry has no field "{error.args[0].decode()}"'
        except UnicodeDecodeError:
            dead[entry.id] = "its fields must be UTF-8 text"
        else:
            if max(map(len, texts)) > limits.ID:  # a request that no queue takes would never go
                dead[entry.id] = f"its fields may each have at most {limits.ID} characters"
            else:
                forms[form].append((entry, texts))
    for form, read in forms.items():
        if read:
            usable, rows = zip(*read, strict=True)
            columns = dict(
                zip(map(_FIELDS.__getitem__, form), zip(*rows, strict=True), strict=True)
            )
            dead |= await _commit(pools, meter, pb.FeedbackRequest(pool=name, **columns), usable)
    return dead


async def _commit(
    pools: Pools, meter: Meter, request: pb.FeedbackRequest, usable: Sequence[Entry]
) -> dict[str, str]:
    dead = {}
    arrived = np.array([entry.time for entry in usable])
    work = partial(give_feedback, message=request, arrived=arrived)
    reply = await pools.write(request.pool, work, request.ByteSize())
    meter.reply(reply)
    statuses = np.asarray(reply.statuses)
    for row in np.flatnonzero(statuses == pb.CONFLICT).tolist():
        dead[usable[row].id] = "the event has another outcome already, which stands"
    for row in np.flatnonzero(statuses == pb.INVALID).tolist():
        dead[usable[row].id] = reply.causes[row]
    return dead
