"""Calling the server, with deadlines and retries."""

import os
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import grpc

from onlinesvc import errors, wire
from onlinesvc.client.channel import Connection, Target
from onlinesvc.client.gather import Gatherer
from onlinesvc.client.modes import Mode
from onlinesvc.client.writer import Writers

_ERRORS = {kind.status: kind for kind in errors.Error.__subclasses__()}
_GUESSES = {
    "Connection refused": " (is `onlinesvc serve` running?)",
    "Socket closed": " (it stopped, or it needs tls=True or ONLINESVC_TLS)",
}
_STREAMED = {method.name for method in wire.SERVICE.methods if method.server_streaming}


class _Process(NamedTuple):
    """Channels, locks and threads do not survive `fork`, so each process makes its own."""

    connection: Connection
    gatherers: WeakKeyDictionary[object, dict[tuple[str, str], Gatherer]]  # by event loop


class Link:
    def __init__(self, target: Target, mode: Mode, timeout: float) -> None:
        self.target, self.mode, self._timeout = target, mode, timeout
        self._processes: dict[int, _Process] = {}
        self._closed = False
        self.writers = Writers()

    def _here(self) -> _Process:
        if self._closed:
            raise errors.Refused("the client is closed")
        if (pid := os.getpid()) not in self._processes:
            connection = Connection(self.target, self.mode.grpc, self._timeout)
            self._processes.setdefault(pid, _Process(connection, WeakKeyDictionary()))
        return self._processes[pid]

    def deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    async def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        return await self.call_by(method, request, self.deadline(timeout))

    async def call_by(self, method: str, request: Any, deadline: float) -> Any:
        """Every call is safe to repeat, so passing failures are tried again until the deadline."""
        pause, ages = 0.01, getattr(request, "ages", [])[:]
        begun = time.monotonic()
        while True:
            connection = self._here().connection
            try:
                sent = iter(request) if isinstance(request, list) else request
                call = connection.start(method, sent, deadline, self.target.metadata)
                if method in _STREAMED:
                    return [one async for one in call] if hasattr(call, "read") else list(call)
                return await self.mode.finish(call)
            except grpc.RpcError as failure:
                error = self._translate(failure)
            except errors.Unavailable as failure:
                error = failure
            if not wire.failure_of(error).retry or time.monotonic() + pause >= deadline:
                raise error
            await self.mode.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 0.5)
            if ages:
                waited = time.monotonic() - begun
                request.ages[:] = [age + waited for age in ages]

    async def gathered(
        self, method: str, request: Any, read: Callable[[Any, Any], Any], timeout: float | None
    ) -> Any:
        """Send one event, together with others' if a call is under way. Returns its answer."""
        gatherers = self._here().gatherers.setdefault(self.mode.loop(), {})
        key = (method, request.pool)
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
        try:
            await self.writers.close()
        finally:
            self._closed = True
            if process := self._processes.get(os.getpid()):
                process.connection.close()
