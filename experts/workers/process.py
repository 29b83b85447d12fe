"""A worker, as its parent sees it."""

import asyncio
import pickle
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from experts.protocol import ModelError
from experts.workers import messages
from experts.workers.launching import launch

MEMORY = 2 << 30  # bytes for one worker


class Stopped(ModelError):
    """The worker has gone: it crashed, or passed a limit."""


class Killed(Stopped):
    """It was ended from outside, so the model may be blameless."""


class Worker(asyncio.Protocol):
    """It takes one call at a time, to a method of `serving.Calls`."""

    def __init__(self, stopper: socket.socket, memory: int) -> None:
        self._stopper, self._memory = stopper, memory
        self._received = bytearray()
        self._reply: asyncio.Future[Any] | None = None  # of the call under way
        self._transport: asyncio.WriteTransport | None = None
        self.alive = True

    @classmethod
    async def start(cls, kind: str, memory: int = MEMORY, in_background: bool = False) -> "Worker":
        """The first of a kind waits for its library to be imported."""
        try:
            channel, stopper = launch(kind)
        except OSError as error:
            raise Killed(f"its process could not be started: {error}") from None
        worker = cls(stopper, memory)
        try:
            await asyncio.get_running_loop().create_connection(lambda: worker, sock=channel)
            await worker.call(60, "begin", sys.path, memory, in_background)
        except BaseException:
            worker.stop()
            raise
        return worker

    async def call(self, seconds: float, name: str, *arguments: Any) -> Any:
        """A worker that is late, or whose call is cancelled, is stopped."""
        loop = asyncio.get_running_loop()
        self._reply = reply = loop.create_future()
        timer = loop.call_later(seconds, self._answer, Stopped(f"no answer in {seconds:g} s"))
        try:
            if self.alive and self._transport:
                self._transport.write(messages.frame((name, arguments)))
            answer = (self.alive and await reply) or await self._cause_of_death()
        except BaseException:
            self.alive = False
            raise
        finally:
            timer.cancel()
            self._reply = None
            if not self.alive:
                self.stop()
        if not isinstance(answer, Stopped):
            error, value = pickle.loads(answer)
            if error is None:
                return value
            if error is not MemoryError:
                raise error(value)
            answer = Stopped(f"it needed over {self._memory >> 20:,} MB of memory")
        self.stop()
        raise answer

    def stop(self) -> None:
        self.alive = False
        if self._transport:
            self._transport.abort()
        with suppress(OSError):  # closing is not enough while a forked child has a copy
            self._stopper.shutdown(socket.SHUT_WR)
        if self._reply:  # that call may be reading the exit code, and stops it again
            self._answer(None)
        else:
            self._stopper.close()

    async def _cause_of_death(self) -> Stopped:
        code = 0
        with suppress(OSError, ValueError):  # the fork server has gone too
            self._stopper.setblocking(False)
            code = int(await asyncio.get_running_loop().sock_recv(self._stopper, 16))
            if -code == signal.SIGPROF:
                return Stopped("it used up its time for learning")
            if -code not in (signal.SIGKILL, signal.SIGTERM):
                how = signal.strsignal(-code) if code < 0 else f"status {code}"
                return Stopped(f"its process crashed ({how})")
        return Killed("its process was killed")

    def _answer(self, answer: bytearray | Stopped | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(answer)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._received += data
        size = len(received := self._received) - messages.LENGTH.size
        if size >= 0 and (size,) == messages.LENGTH.unpack_from(received):
            del received[: messages.LENGTH.size]
            self._received = bytearray()
            self._answer(received)

    def connection_lost(self, _: Exception | None) -> None:
        self._transport = None
        self.stop()
