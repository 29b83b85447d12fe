"""Running transactions on threads. Small ones of many pools share a thread and a round trip."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from onlinesvc.engine.hosted import Unadvised
from onlinesvc.engine.transactions import Transaction, Transactions
from onlinesvc.errors import Error, Unavailable
from onlinesvc.store.contract import Store

_THREADS = 16
_GROUPS = 2  # under way: one computes while the other waits for the store
_MOST = 64  # transactions in a group, so that replies leave while later ones are worked out
_SLOW = 0.05  # seconds after which a group no longer makes others wait

Group = Sequence[tuple[Transaction, "asyncio.Future[Any]"]]


class Groups:
    """A transaction goes at once if it can, and those that come meanwhile go next, together.

    An error is given as the result.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._threads = store, ThreadPoolExecutor(_THREADS, "commit")
        self._waiting: list[tuple[Transaction, asyncio.Future[Any]]] = []
        self._running: set[int] = set()  # the ids of groups
        self._timer: asyncio.TimerHandle | None = None
        self.stopping = False
        self._outage: Unavailable | None = None  # met while stopping: the rest do not wait again

    def alone(self, transaction: Transaction, writes: bool) -> "asyncio.Future[Any]":
        future = asyncio.get_running_loop().create_future()
        self._threads.submit(self._run, [(transaction, future)], writes)
        return future

    def join(self, transaction: Transaction) -> "asyncio.Future[Any]":
        """Its result may be `RunAlone`."""
        loop = asyncio.get_running_loop()
        self._waiting.append((transaction, future := loop.create_future()))
        if len(self._waiting) == 1:
            loop.call_soon(self._start)  # after the other lanes that have just been woken
        return future

    def close(self) -> None:
        self._threads.shutdown()

    def _start(self) -> None:
        if self._timer and len(self._running) < _GROUPS:
            self._timer.cancel()
            self._timer = None
        while self._waiting and len(self._running) < _GROUPS:
            group, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
            self._running.add(id(group))
            self._threads.submit(self._run, group)
        if self._waiting and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_SLOW, self._overtake)

    def _overtake(self) -> None:
        self._running.clear()
        self._start()

    def _run(self, group: Group, writes: bool = True) -> None:
        (pool, work, fetched), future = group[0]
        results: list[Any]
        try:
            if self._outage:
                results = [self._outage] * len(group)
            elif len(group) == 1:
                results = [pool.run_advised(work, writes, fetched)]
            else:
                results = Transactions.run_together(self._store, [one for one, _ in group])
        except Exception as error:
            results = [error] * len(group)
        for result in results:
            if self.stopping and isinstance(result, Unavailable):
                self._outage = result
            if isinstance(result, Error | Unadvised):  # its frames would keep the requests alive
                result.__traceback__ = result.__context__ = result.__cause__ = None
        future.get_loop().call_soon_threadsafe(self._finish, group, results)

    def _finish(self, group: Group, results: list[Any]) -> None:
        self._running.discard(id(group))
        for (_, future), result in zip(group, results, strict=True):
            if not future.cancelled():
                future.set_result(result)
        if self._waiting:
            self._start()
