"""Running transactions on threads. Small ones of many pools share a thread and a round trip."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from onlinesvc.engine.hosted import Unadvised
from onlinesvc.engine.transactions import Transaction, run_together
from onlinesvc.errors import Error
from onlinesvc.store.contract import Store

_THREADS = 16
_GROUPS = 2  # under way: one computes while the other waits for the store
_MOST = 64  # transactions in a group, so that replies leave while later ones are worked out
_SLOW = 0.05  # seconds after which a group no longer makes others wait


class Groups:
    """A transaction goes at once if it can, and those that come meanwhile go next, together."""

    def __init__(self, store: Store) -> None:
        self._store, self._threads = store, ThreadPoolExecutor(_THREADS, "commit")
        self._waiting: list[tuple[Transaction, asyncio.Future[Any]]] = []
        self._running: set[asyncio.Future[list[Any]]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def alone(self, transaction: Transaction, writes: bool) -> "asyncio.Future[Any]":
        """Its result, or its error."""
        return asyncio.get_running_loop().run_in_executor(
            self._threads, _alone, transaction, writes
        )

    def join(self, transaction: Transaction) -> "asyncio.Future[Any]":
        """Its result, or its error, which may be `RunAlone`."""
        loop = asyncio.get_running_loop()
        self._waiting.append((transaction, future := loop.create_future()))
        if len(self._waiting) == 1:
            loop.call_soon(self._start)  # after the other lanes that have just been woken
        return future

    def close(self) -> None:
        self._threads.shutdown()

    def _start(self) -> None:
        loop = asyncio.get_running_loop()
        if self._timer and len(self._running) < _GROUPS:
            self._timer.cancel()
            self._timer = None
        while self._waiting and len(self._running) < _GROUPS:
            transactions, futures = zip(*self._waiting[:_MOST], strict=True)
            del self._waiting[:_MOST]
            self._running.add(
                running := loop.run_in_executor(self._threads, self._run, transactions)
            )
            running.add_done_callback(partial(self._finish, futures))
        if self._waiting and not self._timer:
            self._timer = loop.call_later(_SLOW, self._pass_by)

    def _pass_by(self) -> None:
        self._running.clear()
        self._start()

    def _run(self, transactions: tuple[Transaction, ...]) -> list[Any]:
        if len(transactions) == 1:
            return [_alone(transactions[0], True)]
        return list(map(_unframed, run_together(self._store, transactions)))

    def _finish(
        self, futures: "tuple[asyncio.Future[Any], ...]", running: "asyncio.Future[list[Any]]"
    ) -> None:
        self._running.discard(running)
        error = running.exception()
        for future, result in zip(
            futures, [error] * len(futures) if error else running.result(), strict=True
        ):
            future.set_result(result)
        if self._waiting:
            self._start()


def _alone(transaction: Transaction, writes: bool) -> Any:
    try:
        return transaction.pool.run_advised(transaction.work, writes, transaction.fetched)
    except Exception as error:
        return _unframed(error)


def _unframed(result: Any) -> Any:
    if isinstance(result, Error | Unadvised):  # its frames would keep the requests alive
        result.__traceback__ = result.__context__ = result.__cause__ = None
    return result
