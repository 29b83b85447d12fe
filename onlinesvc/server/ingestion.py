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
_LONGEST = 2 * limits.ID  # characters in an id and an outcome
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
    request, dead, usable = pb.FeedbackRequest(pool=name), {}, []
    ids, outcomes = [], []
    for entry in entries:
        try:
            id_, outcome = entry.fields[b"id"].decode(), entry.fields[b"outcome"].decode()
        except KeyError as error:
            dead[entry.id] = f'the entry has no field "{error.args[0].decode()}"'
        except UnicodeDecodeError:
            dead[entry.id] = "id and outcome must be UTF-8 text"
        else:
            if len(id_) + len(outcome) > _LONGEST:  # a request that no queue takes would never go
                dead[entry.id] = f"id and outcome may each have at most {limits.ID} characters"
                continue
            ids.append(id_)
            outcomes.append(outcome)
            usable.append(entry)
    if not usable:
        return dead
    request.ids.extend(ids)
    request.labels.extend(outcomes)
    arrived = np.array([entry.time for entry in usable])
    work = partial(give_feedback, message=request, arrived=arrived)
    reply = await pools.write(name, work, request.ByteSize())
    meter.reply(reply)
    statuses = np.asarray(reply.statuses)
    for row in np.flatnonzero(statuses == pb.CONFLICT).tolist():
        dead[usable[row].id] = "the event has another outcome already, which stands"
    for row in np.flatnonzero(statuses == pb.INVALID).tolist():
        dead[usable[row].id] = reply.causes[row]
    return dead
