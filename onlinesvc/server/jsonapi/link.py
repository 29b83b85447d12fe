"""The Python client, making its calls directly on the service."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from onlinesvc import limits
from onlinesvc.client.modes import Awaiting, Tasks
from onlinesvc.client.pool import AsyncPool
from onlinesvc.client.rows import Rows
from onlinesvc.client.service import BaseClient
from onlinesvc.errors import InvalidInput, Unavailable
from onlinesvc.server.metrics import Meter
from onlinesvc.server.service import Service

_FRESH_SECONDS = 1.0  # for which another server's change to a pool may go unnoticed


class ServiceLink:
    """It stands in for the client's `Link`, on the server's event loop or on another."""

    def __init__(self, service: Service, meter: Meter) -> None:
        self.mode, self._service, self._meter = Tasks(), service, meter
        self._loop, self.closed = asyncio.get_running_loop(), False

    async def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        if self.closed:
            raise Unavailable("the server is stopping; try again")
        if asyncio.get_running_loop() is not self._loop:
            call = asyncio.run_coroutine_threadsafe(self.call(method, request), self._loop)
            return await asyncio.wrap_future(call)
        if (size := request.ByteSize()) > limits.MESSAGE:
            raise InvalidInput(f"as a table it takes {size >> 20} MB; send fewer rows at once")
        reply = await getattr(self._service, method)(request)
        self._meter.reply(reply)
        return reply

    async def gathered(
        self, method: str, request: Any, read: Callable[[Any, Any], Any], timeout: float | None
    ) -> Any:
        return read(request.ids, [await self.call(method, request)])[0]


class WholePool(AsyncPool):
    @property
    def depth(self) -> int:
        """How many numbers one expert's advice has."""
        return self._roster.depth

    def _cuts(self, rows: Rows, rounds: Any = None) -> list[slice]:
        """A batch is one request, so that one which is refused changes nothing."""
        return [slice(None)]


class InnerClient(BaseClient[WholePool], Awaiting):
    _pool = WholePool

    def __init__(self, service: Service, meter: Meter) -> None:
        self.link = ServiceLink(service, meter)
        self._link = self.link  # type: ignore[assignment]
        self._service = service
        self._handles: dict[str, WholePool] = {}
        self._as_of = 0, 0.0

    async def handle(self, name: str) -> WholePool:
        """Reading a pool's settings for each request would cost as much as a prediction."""
        as_of = self._service.changes, time.monotonic() // _FRESH_SECONDS
        if as_of != self._as_of:
            self._handles, self._as_of = {}, as_of
        handles = self._handles
        if (pool := handles.get(name)) is None:
            pool = await self.pool(name)
            # Levels are not named in a request, so the engine would not notice outdated ones.
            if not pool.settings.quantiles:
                handles[name] = pool
        return pool
