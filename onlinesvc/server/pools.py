"""All the pools of a store, as the event loop sees them: a lane for each one in use."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from onlinesvc.api.registry import Registry
from onlinesvc.engine import upkeep
from onlinesvc.engine.advising import save_state
from onlinesvc.engine.crews import Hosting
from onlinesvc.engine.pool import SPACE, NoPool, Pool
from onlinesvc.engine.trainers import Save
from onlinesvc.engine.trimming import trim_caches
from onlinesvc.errors import Error, Unavailable
from onlinesvc.server.groups import Groups
from onlinesvc.server.jobs import Batch, Job, Work
from onlinesvc.server.lane import Budget, Lane
from onlinesvc.server.relearner import Relearner
from onlinesvc.store.contract import Store

T = TypeVar("T")
log = logging.getLogger(__name__)

_CALL_BYTES = 16 << 10  # what a waiting call holds besides its request
_EXPIRY_STEP = 0.02  # seconds; events that fall due this close together share a commit
_LOADERS = 4  # pools whose models are loaded at once


class Pools:
    def __init__(self, store: Store, hosting: Hosting | None = None) -> None:
        self.registry = Registry(store, hosting)
        self._runner = self.registry.runner
        self.store, self.inbox = store, self.registry.inbox
        self.known: set[str] = set()  # as of the last survey, with this server's changes since
        self.stopping = asyncio.Event()  # streams then answer what they have read, and end
        self.relearner = Relearner(store, self.read, self.write, self._settle_learners)
        self._budget = Budget()
        self._groups = Groups(store)
        self._lanes: dict[str, Lane] = {}
        self._alarms: dict[str, tuple[float, asyncio.TimerHandle]] = {}
        self._expiring: set[str] = set()
        self._closing = False

    @property
    def queued(self) -> int:
        """Bytes held for calls that have no answer yet."""
        return self._budget.held

    def submit(
        self, name: str, task: Batch | Work, size: int = 0, writes: bool = True
    ) -> "asyncio.Future[Any]":
        if self._closing:
            raise Unavailable("the server is stopping; try again")
        size += _CALL_BYTES
        self._budget.check(self._lanes[name].held if name in self._lanes else 0, size)
        future = asyncio.get_running_loop().create_future()
        self._lane(name).submit(Job(task, size, future, writes))
        return future

    def _lane(self, name: str) -> Lane:
        if name not in self._lanes:
            transactions = self.registry.transactions(name)
            stepped = partial(self._stepped, name)
            self._lanes[name] = Lane(
                transactions, self._runner, self._groups, self._budget, stepped
            )
        return self._lanes[name]

    async def write(self, name: str, work: Callable[[Pool], T], size: int = 0) -> T:
        result: T = await self.submit(name, work, size)
        return result

    async def read(self, name: str, work: Callable[[Pool], T]) -> T:
        result: T = await self.submit(name, work, writes=False)
        return result

    async def start_experts(self) -> None:
        """Load every pool's hosted experts, so that no caller waits for that."""
        self._runner.serve(self._save_learner)
        plans = iter(await asyncio.to_thread(self.registry.hosting_plans))

        async def load() -> None:
            for plan in plans:
                await self._runner.warm(plan)

        await asyncio.gather(*(load() for _ in range(_LOADERS)))

    async def _save_learner(self, name: str, save: Save) -> None:
        try:
            await self.write(name, partial(save_state, save))
        except Error as error:  # the lessons are still there
            log.warning("saving a learner put off: %s", error, extra={"pool": name})

    async def _settle_learners(self, name: str) -> None:
        plan, journals = await self.read(name, lambda pool: (pool.plan, pool.hosted.journals()))
        if journals:
            await self._runner.settle(plan, journals)
            learned = {plan.columns[at]: journal for at, journal in journals.items()}
            await self.write(name, lambda pool: pool.hosted.promise(learned))

    async def list(self) -> dict[str, float | None]:
        """Each pool's name, and when it is due."""
        pools = await asyncio.to_thread(self.registry.due_times)
        self.known = set(pools)
        return pools

    async def survey(self) -> None:
        """Take on the expiry that other servers, or an earlier run of this one, left."""
        pools = await self.list()
        now = (await asyncio.to_thread(self.store.read, SPACE)).now
        for name, due in pools.items():
            if due is not None:
                self._set_alarm(name, time.monotonic() + due - now)
        self._trim()

    def _trim(self) -> None:
        trim_caches([lane.transactions for lane in self._lanes.values()])
        for name, lane in list(self._lanes.items()):
            if name not in self.known and not lane.tasks:
                del self._lanes[name]
        for name in self._alarms.keys() - self.known:
            self._alarms.pop(name)[1].cancel()
        self._runner.sweep(self.known | self._lanes.keys())

    def _stepped(self, name: str) -> None:
        if not (lane := self._lanes.get(name)):
            return
        its = lane.transactions
        if its.seen and not self._closing:
            self._runner.note(*its.seen)
        self.relearner.note(name, its.stale)
        if its.due_at is not None:
            self._set_alarm(name, its.due_at)
        its.stale, its.due_at = False, None
        if not (lane.tasks or its.seen or its.cache.version):
            del self._lanes[name]  # no such pool, or no store: any name can get this far

    def _set_alarm(self, name: str, at: float) -> None:
        if name in self._alarms:
            if self._alarms[name][0] <= at + _EXPIRY_STEP:
                return
            self._alarms[name][1].cancel()
        delay = max(at - time.monotonic(), _EXPIRY_STEP)
        self._alarms[name] = at, asyncio.get_running_loop().call_later(delay, self._ring, name)

    def _ring(self, name: str) -> None:
        """Expiry goes first and is never shed, or overload would also fill the store."""
        del self._alarms[name]
        if not self._closing and name not in self._expiring:
            self._expiring.add(name)
            expiry = asyncio.get_running_loop().create_future()
            expiry.add_done_callback(partial(self._expired, name))
            self._lane(name).submit(
                Job(partial(upkeep.expire, inbox=self.inbox), 0, expiry), first=True
            )

    def _expired(self, name: str, expiry: "asyncio.Future[None]") -> None:
        self._expiring.discard(name)
        error = expiry.exception()
        if error and not isinstance(error, NoPool):  # the next survey sets the alarm again
            unexpected = None if isinstance(error, Error) else error
            log.warning("expiry put off: %s", error, extra={"pool": name}, exc_info=unexpected)

    async def close(self) -> None:
        """Finish what is queued."""
        self._closing = self._groups.stopping = True
        await self.relearner.close()
        lanes = list(self._lanes.values())
        while tasks := [task for lane in lanes for task in lane.tasks]:
            await asyncio.wait(tasks)
        for late in [late for lane in lanes for late in lane.adviser.lagging]:
            late.cancel()
        self._runner.close()
        await asyncio.sleep(0)  # for the workers' sockets to close
        self._groups.close()
