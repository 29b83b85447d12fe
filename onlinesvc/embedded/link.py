"""Making the client's calls directly on a store."""

import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from onlinesvc.api.calls import CALLS
from onlinesvc.api.registry import Registry
from onlinesvc.client.modes import Threads
from onlinesvc.client.writer import Writers
from onlinesvc.engine import relearning, upkeep
from onlinesvc.engine.advising import save_state
from onlinesvc.engine.crews import Hosting
from onlinesvc.engine.pool import NoPool, Pool
from onlinesvc.engine.transactions import Transactions
from onlinesvc.engine.trimming import trim_caches
from onlinesvc.errors import Error, Refused
from onlinesvc.store.urls import open_store
from onlinesvc.v1 import service_pb2 as pb


class LocalLink:
    """It stands in for the client's `Link`. With no timers, upkeep is done when a pool is used."""

    def __init__(self, store: str, hosting: Hosting) -> None:
        self.mode, self.writers = Threads(), Writers()
        self._registry = Registry(open_store(store), hosting)
        self._runner = runner = self._registry.runner
        self._stop_workers = weakref.finalize(self, runner.soon, runner.close)
        self._pools: dict[str, Transactions] = {}
        self._lock = threading.RLock()
        self._closed, self._trimmed = False, 0.0

    async def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        with self._lock:
            if self._closed:
                raise Refused("the client is closed")
            if call := CALLS.get(method):
                return self._run(
                    call.pool(request),
                    lambda p: call.serve(p, request),
                    call.writes,
                    settled=method not in ("Feedback", "Backfill"),
                )
            return getattr(self, method)(request)

    async def gathered(
        self, method: str, request: Any, read: Callable[[Any, Any], Any], timeout: float | None
    ) -> Any:
        return read(request.ids, [await self.call(method, request)])[0]

    async def close(self) -> None:
        try:
            await self.writers.close()
        finally:
            with self._lock:
                if not self._closed:
                    self._closed = True
                    self._stop_workers()
                    self._registry.store.close()

    def _run(
        self, name: str, work: Callable[[Pool], Any], writes: bool = True, settled: bool = False
    ) -> Any:
        if name not in self._pools:
            self._pools[name] = self._registry.transactions(name)
        transactions, begun = self._pools[name], time.monotonic()
        try:
            if not writes or transactions.cache.version is None:  # another process may have written
                transactions.run(lambda pool: None, writes=False)
            while transactions.due_at is not None and transactions.due_at <= begun:
                before = transactions.cache.version
                transactions.run(partial(upkeep.expire, inbox=self._registry.inbox))
                if transactions.cache.version == before:
                    break
            while settled and transactions.stale:
                relearning.relearn(relearning.reader(self._registry.store, name), transactions.run)
                transactions.run(lambda pool: None, writes=False)
            result = transactions.run(work, writes)
            with suppress(Error):  # the call is committed, and its lessons are kept
                self._learn(transactions)
            return result
        except NoPool:
            del self._pools[name]
            raise
        finally:
            if begun > self._trimmed + 1:
                self._trimmed = begun
                trim_caches(self._pools.values())
                self._runner.soon(self._runner.sweep)

    def _learn(self, transactions: Transactions) -> None:
        """Learners learn before the call returns, so that results repeat."""
        seen, runner = transactions.seen, self._runner
        if seen and not runner.is_settled(*seen):
            runner.wait(runner.settle(*seen))
        while runner.unsaved:
            (name, _), save = runner.unsaved.popitem()
            if name in self._pools:
                self._pools[name].run(partial(save_state, save))

    def CreatePool(self, request: pb.Pool) -> pb.Pool:
        return self._registry.create(request)

    def UpdatePool(self, request: pb.UpdatePoolRequest) -> pb.Pool:
        return self._registry.update(request, self._run)

    def Settle(self, request: pb.PoolName) -> None:
        self._run(request.pool, lambda pool: None, writes=False, settled=True)
        self._learn(self._pools[request.pool])

    def Preview(self, request: pb.UpdatePoolRequest) -> pb.PreviewResponse:
        return self._registry.preview(request)

    def ListPools(self, _: pb.Empty) -> pb.PoolNames:
        return pb.PoolNames(pools=sorted(self._registry.due_times()))

    def DeletePool(self, request: pb.PoolName) -> None:
        self._registry.delete(request.pool)
        self._pools.pop(request.pool, None)

    def PushModel(self, chunks: list[pb.ModelChunk]) -> pb.Model:
        return self._registry.library.keep(chunks[0].name, b"".join(one.data for one in chunks))

    def ListModels(self, _: pb.Empty) -> pb.Models:
        return pb.Models(models=self._registry.library.models())

    def DownloadModel(self, request: pb.ModelName) -> list[pb.ModelChunk]:
        return [pb.ModelChunk(data=data) for data in self._registry.library.chunks(request.model)]

    def DeleteModel(self, request: pb.ModelName) -> None:
        self._registry.delete_model(request.model)
