"""Calling the server, with deadlines and retries."""

import os
import random
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any
from weakref import WeakSet

import grpc

from onlinesvc import errors, wire
from onlinesvc.client.channel import Target
from onlinesvc.client.gather import Gatherer
from onlinesvc.client.modes import Mode
from onlinesvc.client.writer import BaseWriter
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub

_ERRORS = {kind.status: kind for kind in errors.Error.__subclasses__()}
_GUESSES = {
    "Connection refused": " (is `onlinesvc serve` running?)",
    "Socket closed": " (it stopped, or it needs tls=True or ONLINESVC_TLS)",
}
_STREAMED = {method.name for method in wire.SERVICE.methods if method.server_streaming}


class _Process:
    """Channels, locks and threads do not survive `fork`, so each process makes its own."""

    def __init__(self, target: Target, mode: Mode) -> None:
        self.pid = os.getpid()
        self.channel = target.open(mode.grpc)
        self.stub = OnlineServiceStub(self.channel)  # type: ignore[no-untyped-call]
        self.gatherers: dict[tuple[str, str], Gatherer] = {}


class Link:
    def __init__(self, target: Target, mode: Mode, timeout: float) -> None:
        self.target, self.mode, self._timeout = target, mode, timeout
        self._process: _Process | None = None
        self._closed = False
        self.writers: WeakSet[BaseWriter] = WeakSet()  # one with work left is held by its sender

    def _here(self) -> _Process:
        if self._closed:
            raise errors.Refused("the client is closed")
        if self._process is None or self._process.pid != os.getpid():
            self._process = _Process(self.target, self.mode)
        return self._process

    def deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    async def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        return await self.call_by(method, request, self.deadline(timeout))

    async def call_by(self, method: str, request: Any, deadline: float) -> Any:
        """Every call is safe to repeat, so passing failures are tried again until the deadline."""
        pause = 0.01
        while True:
            send = getattr(self._here().stub, method)
            try:
                left = deadline - time.monotonic()
                sent = iter(request) if isinstance(request, list) else request
                call = send(sent, timeout=left, metadata=self.target.metadata)
                if method in _STREAMED:
                    return [one async for one in call] if hasattr(call, "read") else list(call)
                return await self.mode.finish(call)
            except grpc.RpcError as failure:
                error = self._translate(failure)
            if not wire.failure_of(error).retry or time.monotonic() + pause >= deadline:
                raise error
            await self.mode.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 0.5)

    async def gathered(
        self, method: str, request: Any, read: Callable[[Any, Any], Any], timeout: float | None
    ) -> Any:
        """Send one event, together with others' if a call is under way. Returns its answer."""
        gatherers, key = self._here().gatherers, (method, request.pool)
        if key not in gatherers:
            gatherers.setdefault(key, Gatherer(self.mode, partial(self.call_by, method), read))
        return await gatherers[key].call(request, self.deadline(timeout))

    def _translate(self, failure: Any) -> errors.Error:
        status, details = failure.code().name, failure.details()
        if any(name == wire.RETRY_TRAILER for name, _ in failure.trailing_metadata() or ()):
            return (errors.Unavailable if status == "UNAVAILABLE" else errors.Overloaded)(details)
        if status in ("UNAVAILABLE", "CANCELLED"):  # a server that stops cancels what is left
            guess = "".join(text for sign, text in _GUESSES.items() if sign in details)
            return errors.Unavailable(f"cannot reach {self.target}{guess}: {details}")
        return _ERRORS.get(status, errors.Error)(details)

    async def close(self) -> None:
        async with AsyncExitStack() as stack:  # each step runs, even if one before it fails
            stack.push_async_callback(self._hang_up)
            for writer in list(self.writers):
                stack.push_async_callback(writer._flush)

    async def _hang_up(self) -> None:
        self._closed = True
        if self._process and self._process.pid == os.getpid():
            await self.mode.finish(self._process.channel.close())
