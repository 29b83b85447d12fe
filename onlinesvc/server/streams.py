"""Bidirectional streams: many requests under way at once, replies in order, memory bounded."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, Generic, NamedTuple, TypeVar

from onlinesvc import wire
from onlinesvc.errors import Error, Unavailable
from onlinesvc.v1 import service_pb2 as pb

Reply = TypeVar("Reply", pb.PredictResponse, pb.FeedbackResponse)

# Past either, the server stops reading, and HTTP/2's flow control holds the sender back.
WINDOW_REQUESTS = 256
WINDOW_BYTES = 4 << 20


class _Slot(NamedTuple, Generic[Reply]):
    future: "asyncio.Future[Reply]"
    pool: str
    events: int
    size: int  # bytes that the request, and then its reply, may hold


async def pipelined(
    requests: AsyncIterator[wire.Request],
    submit: Callable[[wire.Request], "asyncio.Future[Reply]"],
    reply_type: type[Reply],
    stopping: asyncio.Event | None = None,
) -> AsyncIterator[Reply]:
    """Once `stopping` is set, what has been read is answered, and then the stream ends."""
    window: asyncio.Queue[_Slot[Reply] | None] = asyncio.Queue()
    room = asyncio.Event()
    held = 0
    # A reply can be far larger than its request, so a pool's first fills the window alone.
    reply_bytes: dict[str, float] = {}  # for an event, by pool

    async def read() -> None:
        nonlocal held
        async for request in requests:
            future = submitted(submit, request)
            events = max(1, wire.events(request))
            expected = int(events * reply_bytes.get(request.pool, WINDOW_BYTES))
            size = max(request.ByteSize(), expected, WINDOW_BYTES // WINDOW_REQUESTS)
            window.put_nowait(_Slot(future, request.pool, events, size))
            held += size
            while held >= WINDOW_BYTES:
                room.clear()
                await room.wait()

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: window.put_nowait(None))
    stop = asyncio.create_task((stopping or asyncio.Event()).wait())
    stop.add_done_callback(lambda _: reader.cancel())
    try:
        while slot := await window.get():
            try:
                reply = await slot.future
                each = reply.ByteSize() / slot.events
                reply_bytes[slot.pool] = max(each, reply_bytes.get(slot.pool, 0))
            except Error as error:
                reply = reply_type(failure=wire.failure_of(error))
            yield reply
            held -= slot.size
            room.set()
        if reader.cancelled():
            raise Unavailable("the server is stopping; send what has no reply on a new stream")
        await reader
    finally:
        stop.cancel()
        reader.cancel()
        while not window.empty():
            if slot := window.get_nowait():
                withdraw(slot.future)


def submitted(
    submit: Callable[[Any], "asyncio.Future[Any]"], request: Any
) -> "asyncio.Future[Any]":
    """A request that is refused at once gets a future too."""
    try:
        return submit(request)
    except Error as error:
        future = asyncio.get_running_loop().create_future()
        future.set_exception(error.with_traceback(None))  # its frames would keep the request alive
        return future


def withdraw(future: "asyncio.Future[Any]") -> None:
    """Its caller has gone."""
    if not future.cancel():
        future.exception()  # or asyncio would log that nobody was told
