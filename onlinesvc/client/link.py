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
from onlinesvc.client.bundles import Bundler
from onlinesvc.client.channel import METHODS, Connection, Target
from onlinesvc.client.gather import Gatherer
from onlinesvc.client.modes import Background, Mode
from onlinesvc.client.outage import PATIENCE, Hurry, Limit, Monitor
from onlinesvc.client.standby import Standby
from onlinesvc.client.writer import Writers
from onlinesvc.v1 import service_pb2 as pb

_GUESSES = {
    "Connection refused": " (is `onlinesvc serve` running?)",
    "Socket closed": " (it stopped, or it needs tls=True or ONLINESVC_TLS)",
}
_STREAMED = {method.name for method in METHODS if method.server_streaming}
_BRIEFLY = 0.1  # seconds for which a caller with a fallback tries again


class _Process(NamedTuple):
    """Channels, locks and threads do not survive `fork`, so each process makes its own."""

    connection: Connection
    loops: WeakKeyDictionary[object, tuple[Bundler, dict[tuple[str, str, bool], Gatherer]]]
    monitor: Monitor


class Link:
    def __init__(self, target: Target, mode: Mode, timeout: float) -> None:
        self.target, self.mode, self._timeout = target, mode, timeout
        self._processes: dict[int, _Process] = {}
        self._closed = False
        self.writers = Writers()
        self.standbys: dict[str, Standby] = {}

    def _here(self) -> _Process:
        if self._closed:
            raise errors.Refused("the client is closed")
        if (pid := os.getpid()) not in self._processes:
            connection = Connection(self.target, self.mode.grpc, self._timeout)
            monitor = Monitor(partial(self.call_by, mode=Background()), self.standbys)
            self._processes.setdefault(pid, _Process(connection, WeakKeyDictionary(), monitor))
        return self._processes[pid]

    def deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    def hurry(self, timeout: float | None) -> Hurry:
        return Hurry.within(self._timeout if timeout is None else timeout)

    def wake(self) -> None:
        """A standby has work for the background."""
        self._here().monitor.wake()

    async def call(self, method: str, request: Any, timeout: Limit = None) -> Any:
        if isinstance(timeout, Hurry):
            with self._here().monitor.guard(timeout):
                return await self.call_by(method, request, timeout.deadline, hurried=True)
        return await self.call_by(method, request, self.deadline(timeout))

    async def call_by(
        self,
        method: str,
        request: Any,
        deadline: float,
        hurried: bool = False,
        mode: Mode | None = None,
        bundler: Bundler | None = None,
    ) -> Any:
        """Every call is safe to repeat, so passing failures are tried again until the deadline."""
        pause, ages = 0.01, request.ages[:] if method == "Feedback" else []
        mode, begun, last_try = mode or self.mode, time.monotonic(), deadline
        while True:
            here = self._here()
            try:
                if bundler:
                    reply = await bundler.call(method, request, deadline)
                else:
                    finish = mode.collect if method in _STREAMED else mode.finish
                    reply = await finish(here.connection.start(method, request, deadline))
                here.monitor.heard = time.monotonic()
                return reply
            except grpc.RpcError as failure:
                error = self._translate(failure)
            except (errors.Unavailable, errors.Overloaded) as failure:
                error = failure
            if hurried:
                last_try = min(last_try, time.monotonic() + _BRIEFLY)
            if not wire.failure_of(error).retry or time.monotonic() + pause >= last_try:
                raise error
            await mode.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 0.5)
            if ages:
                waited = time.monotonic() - begun
                request.ages[:] = [age + waited for age in ages]

    async def gathered(
        self, method: str, request: Any, read: Callable[[Any, Any], Any], timeout: Limit
    ) -> Any:
        """Send one event, together with others' if calls are under way. Returns its answer."""
        here, loop = self._here(), self.mode.loop()
        bundler, gatherers = here.loops.get(loop) or here.loops.setdefault(
            loop, (Bundler(self.mode, here.connection.start), {})
        )
        key = (method, request.pool, hurried := isinstance(timeout, Hurry))
        if key not in gatherers:
            send = partial(self.call_by, method, hurried=hurried, bundler=bundler)
            gatherers.setdefault(key, Gatherer(self.mode, send, read))
        if isinstance(timeout, Hurry):
            with here.monitor.guard(timeout):
                return await gatherers[key].call(request, timeout.deadline)
        return await gatherers[key].call(request, self.deadline(timeout))

    def _translate(self, failure: Any) -> errors.Error:
        status, details = failure.code().name, failure.details()
        retry = any(name == wire.RETRY_TRAILER for name, _ in failure.trailing_metadata() or ())
        if not retry and status in ("UNAVAILABLE", "CANCELLED"):  # a server that stops cancels
            guess = "".join(text for sign, text in _GUESSES.items() if sign in details)
            return errors.Unavailable(f"cannot reach {self.target}{guess}: {details}")
        return wire.error_of(pb.Failure(status=status, message=details, retry=retry))

    async def close(self) -> None:
        try:
            if not self._closed and (process := self._processes.get(os.getpid())):
                await process.monitor.leave(partial(self.call, timeout=PATIENCE))
            await self.writers.close()
        finally:
            if process := self._processes.get(os.getpid()):
                process.monitor.stop()
            self._closed = True
            if process:
                process.connection.close()
