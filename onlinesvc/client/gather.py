"""Joining the single calls that many threads or tasks make to one pool into batches."""

import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, NamedTuple

from onlinesvc import wire
from onlinesvc.client.modes import Future, Mode, Running, settle
from onlinesvc.errors import Error, Overloaded, Timeout, Unavailable

_MOST = 1_000  # events in one gathered batch


class Caller(NamedTuple):
    request: Any
    deadline: float
    future: Future


class Gatherer:
    """A lone call goes at once. Those that come while it is under way go next, together."""

    def __init__(
        self,
        mode: Mode,
        send: Callable[[Any, float], Awaitable[Any]],
        read: Callable[[Any, Any], Any],
    ) -> None:
        self._mode, self._send, self._read = mode, send, read
        self._lock = threading.Lock()
        self._sender: Running | None = None
        self._callers: list[Caller] = []

    async def call(self, request: Any, deadline: float) -> Any:
        future = None
        with self._lock:
            if self._sender and self._sender():
                future = self._mode.future()
                self._callers.append(Caller(request, deadline, future))
            else:
                self._sender = lambda: True
        if future is not None:
            return await self._mode.wait(future, deadline - time.monotonic())
        try:
            return self._read(request.ids, [await self._send(request, deadline)])[0]
        finally:
            with self._lock:
                self._sender = None
                if any(not caller.future.done() for caller in self._callers):
                    self._sender = self._mode.spawn(self._drain())
                else:
                    self._callers.clear()

    async def _drain(self) -> None:
        while True:
            with self._lock:
                callers, self._callers = self._callers[:_MOST], self._callers[_MOST:]
                if not callers:
                    self._sender = None
                    return
            alike: dict[Hashable, list[Caller]] = defaultdict(list)
            for caller in callers:
                if not caller.future.done():
                    alike[wire.layout(caller.request)].append(caller)
            for group in alike.values():
                await self._answer(group)
            await self._mode.sleep(0)  # those just answered may have a next call ready

    async def _answer(self, callers: list[Caller]) -> None:
        answers: Sequence[Any]
        try:
            request = wire.join([caller.request for caller in callers])
            reply = await self._send(request, max(caller.deadline for caller in callers))
            answers = list(self._read(request.ids, [reply]))
        except Exception as error:
            passing = isinstance(error, Unavailable | Overloaded | Timeout)
            if len(callers) > 1 and isinstance(error, Error) and not passing:
                # A refused batch changed nothing. Halve it until the culprit is alone.
                await self._answer(callers[: len(callers) // 2])
                await self._answer(callers[len(callers) // 2 :])
                return
            answers = [error] * len(callers)
        settle([caller.future for caller in callers], answers)
