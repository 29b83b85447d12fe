"""The RPCs, under their names in the proto. They raise our own errors, and know nothing of gRPC.

A caller's role has been checked. Which pools and models it may name is checked here.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from onlinesvc.api.calls import CALLS, Call
from onlinesvc.api.library import check_size
from onlinesvc.engine.pool import SPACE, Pool
from onlinesvc.errors import NotFound, Refused
from onlinesvc.server import bundles
from onlinesvc.server.grants import Grant, Role, caller
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.server.streams import pipelined
from onlinesvc.v1 import service_pb2 as pb


class Service:
    def __init__(self, pools: Pools, meter: Meter) -> None:
        self._meter = meter
        self.pools, self._registry, self._library = pools, pools.registry, pools.registry.library
        self._pushing = asyncio.Semaphore(2)  # each holds a whole model in memory
        self._enlisting = ThreadPoolExecutor(1, "enlisting")  # and so does this
        self.changes = 0  # to any pool's settings, through this server

    def __getattr__(self, method: str) -> Callable[[Any], Awaitable[Any]]:
        """An RPC that is only a transaction."""
        return partial(self._submit, CALLS[method])

    def _submit(self, call: Call, request: Any) -> "asyncio.Future[Any]":
        name, size = _allowed(call.pool(request)), request.ByteSize()
        return self.pools.submit(name, lambda pool: call.serve(pool, request), size, call.writes)

    async def _configure(self, experts: Any, work: Callable[[], pb.Pool]) -> pb.Pool:
        workers = self._enlisting if any(expert.model for expert in experts) else None
        with _naming_no_others():
            pool = await asyncio.get_running_loop().run_in_executor(workers, work)
        self.changes += 1
        return pool

    async def CreatePool(self, request: pb.Pool) -> pb.Pool:
        _allowed(request.name)
        permit = partial(_may_enlist, caller.get(), request.experts)
        create = partial(self._registry.create, request, permit)
        pool = await self._configure(request.experts, create)
        self.pools.known.add(pool.name)
        return pool

    async def ListPools(self, _: pb.Empty) -> pb.PoolNames:
        return pb.PoolNames(pools=sorted(filter(caller.get().covers, await self.pools.list())))

    async def UpdatePool(self, request: pb.UpdatePoolRequest) -> pb.Pool:
        _allowed(request.pool)
        _may_enlist(caller.get(), request.add_experts)
        loop = asyncio.get_running_loop()

        def commit(name: str, work: Callable[[Pool], Any]) -> Any:
            return asyncio.run_coroutine_threadsafe(self.pools.write(name, work), loop).result()

        update = partial(self._registry.update, request, commit)
        return await self._configure(request.add_experts, update)

    async def Settle(self, request: pb.PoolName) -> pb.Empty:
        await self.pools.relearner.settle(_allowed(request.pool))
        return pb.Empty()

    async def Preview(self, request: pb.UpdatePoolRequest) -> pb.PreviewResponse:
        _allowed(request.pool)
        relearner = self.pools.relearner
        return await relearner.run(partial(self._registry.preview, request, relearner.pause))

    async def DeletePool(self, request: pb.PoolName) -> pb.Empty:
        await asyncio.to_thread(self._registry.delete, _allowed(request.pool))
        self.changes += 1
        self.pools.known.discard(request.pool)
        return pb.Empty()

    def _enqueue(self, request: pb.PredictRequest | pb.FeedbackRequest) -> "asyncio.Future[Any]":
        return self.pools.submit(_allowed(request.pool), request, request.ByteSize())

    Predict = Feedback = _enqueue

    def Bundle(self, request: pb.BundleRequest) -> AsyncIterator[pb.BundleResponse]:
        return bundles.answer(request, self._enqueue, self._meter)

    def StreamPredict(
        self, requests: AsyncIterator[pb.PredictRequest]
    ) -> AsyncIterator[pb.PredictResponse]:
        return pipelined(requests, self.Predict, pb.PredictResponse, self.pools.stopping)

    def StreamFeedback(
        self, requests: AsyncIterator[pb.FeedbackRequest]
    ) -> AsyncIterator[pb.FeedbackResponse]:
        return pipelined(requests, self.Feedback, pb.FeedbackResponse, self.pools.stopping)

    async def GetStats(self, request: pb.StatsRequest) -> pb.Stats:
        stats: pb.Stats = await self._submit(CALLS["GetStats"], request)
        if inbox := self.pools.inbox:
            space = SPACE + request.pool
            stats.backlog, oldest = await asyncio.to_thread(inbox.backlog, space)
            if oldest is not None:
                stats.lag = (await asyncio.to_thread(self.pools.store.read, space)).now - oldest
        return stats

    async def PushModel(self, chunks: AsyncIterator[pb.ModelChunk]) -> pb.Model:
        async with self._pushing:
            name, data = "", bytearray()
            async for chunk in chunks:
                name = name or chunk.name
                caller.get().check_model(name)
                data += chunk.data
                check_size(data)
            return await asyncio.to_thread(self._library.keep, name, bytes(data))

    async def ListModels(self, _: pb.Empty) -> pb.Models:
        return pb.Models(models=await asyncio.to_thread(self._models, caller.get()))

    def _models(self, grant: Grant) -> list[pb.Model]:
        """With those that the caller's pools host, whose features it needs to know."""
        plans = self._registry.hosting_plans() if grant.patterns else []
        hosted = {model for plan in plans if grant.covers(plan.name) for model in plan.models}
        return [
            model
            for model in self._library.models()
            if grant.covers(model.reference.partition("@")[0]) or model.reference in hosted
        ]

    async def DownloadModel(self, request: pb.ModelName) -> AsyncIterator[pb.ModelChunk]:
        caller.get().check_model(request.model)
        chunks = self._library.chunks(request.model)
        with _naming_no_others():
            while data := await asyncio.to_thread(next, chunks, b""):
                yield pb.ModelChunk(data=data)

    async def DeleteModel(self, request: pb.ModelName) -> pb.Empty:
        caller.get().check_model(request.model)
        with _naming_no_others():
            await asyncio.to_thread(self._registry.delete_model, request.model)
        return pb.Empty()


def _allowed(pool: str) -> str:
    caller.get().check_pool(pool)
    return pool


def _may_enlist(grant: Grant, experts: Iterable[pb.Expert]) -> None:
    """To host a model is to read it, one prediction at a time."""
    grant.check_role(Role.ADMIN)
    for expert in experts:
        if expert.model:
            grant.check_model(expert.model)


@contextmanager
def _naming_no_others() -> Iterator[None]:
    """An error about a model may name a similar one, or the pool that hosts it."""
    limited = bool(caller.get().patterns)
    try:
        yield
    except (NotFound, Refused) as error:
        if limited:
            said = re.sub(r' \(did you mean ".*"\?\)$', "", str(error))
            error.args = (re.sub(r'in use in pool ".*";', "in use;", said),)
        raise
