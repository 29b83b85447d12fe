"""Learning corrections in the background, at a pace that leaves the server to its callers."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from onlinesvc.engine import relearning
from onlinesvc.engine.pool import NoPool, Pool
from onlinesvc.errors import Error, Unavailable
from onlinesvc.store.contract import Store

T = TypeVar("T")
Submit = Callable[[str, Callable[[Pool], Any]], Awaitable[Any]]
log = logging.getLogger(__name__)

_REST = 9  # times as long as a pass took, unless someone waits for the next
_GATHER = 0.2  # seconds for more corrections to come
_AFTER_FAILURE = 5.0
_SLICE = 0.004  # seconds of work, after which callers get the interpreter for as long


class Relearner:
    def __init__(
        self, store: Store, read: Submit, write: Submit, learners: Callable[[str], Awaitable[None]]
    ) -> None:
        """`learners` waits for a pool's hosted learners."""
        self._learners = learners
        self._store, self._read, self._write = store, read, write
        self._workers = ThreadPoolExecutor(2, "relearn")
        self._passes: dict[str, tuple[asyncio.Task[Exception | None], asyncio.Event]] = {}
        self._rested: dict[str, float] = {}  # when each pool may go again
        self._closing = False
        self._called = self._paused = 0.0

    def note(self, name: str, stale: bool) -> None:
        """A pool has just had a transaction."""
        self._called = time.monotonic()
        if stale and name not in self._passes and not self._closing:
            hurry = asyncio.Event()
            self._passes[name] = asyncio.create_task(self._pass(name, hurry)), hurry

    async def settle(self, name: str) -> None:
        goal = (past := await self._read(name, lambda pool: pool.head.past)).corrections
        while past.stale and past.relearned < goal:
            self.note(name, stale=True)
            self._check_open()
            task, hurry = self._passes[name]
            hurry.set()
            if error := await asyncio.shield(task):
                raise error
            past = await self._read(name, lambda pool: pool.head.past)
        await self._learners(name)

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._workers, work)

    def pause(self) -> None:
        """Called by the work between its reads."""
        self._check_open()
        if (now := time.monotonic()) > self._paused + _SLICE:
            if now < self._called + 0.1:
                time.sleep(min(now - self._paused, 10 * _SLICE))
            self._paused = time.monotonic()

    def _check_open(self) -> None:
        if self._closing:
            raise Unavailable("the server is stopping; try again")

    async def _pass(self, name: str, hurry: asyncio.Event) -> Exception | None:
        loop = asyncio.get_running_loop()

        async def write(work: Callable[[Pool], Any]) -> Any:
            return await self._write(name, work)

        def commit(work: Callable[[Pool], Any]) -> Any:
            return asyncio.run_coroutine_threadsafe(write(work), loop).result()

        try:
            with suppress(TimeoutError):
                rest = self._rested.pop(name, 0) - time.monotonic()
                await asyncio.wait_for(hurry.wait(), max(rest, _GATHER))
            begun, source = time.monotonic(), relearning.reader(self._store, name, self.pause)
            await self.run(lambda: relearning.relearn(source, commit))
            self._rested[name] = (now := time.monotonic()) + _REST * (now - begun)
        except Exception as error:
            if not (isinstance(error, NoPool) or self._closing):
                self._rested[name] = time.monotonic() + _AFTER_FAILURE
                fault = None if isinstance(error, Error) else error
                log.warning("relearning put off: %s", error, extra={"pool": name}, exc_info=fault)
            return error
        finally:
            del self._passes[name]
        return None

    async def close(self) -> None:
        """What is left is taken up by another server, or at the next start."""
        self._closing = True
        for _, hurry in self._passes.values():
            hurry.set()
        await asyncio.gather(*(task for task, _ in self._passes.values()))
        self._workers.shutdown(wait=False)
