"""Bidirectional streams: many requests under way at once, replies in order, memory bounded."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from onlinesvc import wire
from onlinesvc.errors import Error
from onlinesvc.v1 import service_pb2 as pb

Reply = TypeVar("Reply", pb.PredictResponse, pb.FeedbackResponse)

# Past either, the server stops reading, and HTTP/2's flow control holds the sender back.
WINDOW_REQUESTS = 256
WINDOW_BYTES = 4 << 20


async def pipelined(
    requests: AsyncIterator[wire.Batch],
    submit: Callable[[wire.Batch], "asyncio.Future[Reply]"],
    reply_type: type[Reply],
) -> AsyncIterator[Reply]:
    window: asyncio.Queue[tuple[asyncio.Future[Reply], int] | None] = asyncio.Queue()
    room = asyncio.Event()
    held = 0

    async def read() -> None:
        nonlocal held
        try:
            async for request in requests:
                try:
                    future = submit(request)
                except Error as error:
                    future = asyncio.get_running_loop().create_future()
                    future.set_exception(error)
                size = max(request.ByteSize(), WINDOW_BYTES // WINDOW_REQUESTS)
                window.put_nowait((future, size))
                held += size
                while held >= WINDOW_BYTES:
                    room.clear()
                    await room.wait()
        finally:
            window.put_nowait(None)

    reader = asyncio.create_task(read())
    try:
        while entry := await window.get():
            try:
                reply = await entry[0]
            except Error as error:
                reply = reply_type(failure=wire.failure_of(error))
            yield reply
            held -= entry[1]
            room.set()
        await reader
    finally:
        reader.cancel()
        while not window.empty():
            if (entry := window.get_nowait()) and not entry[0].cancel():
                entry[0].exception()  # nobody is left to tell
