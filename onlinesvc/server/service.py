"""The RPCs, under their names in the proto. They raise our own errors, and know nothing of gRPC."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from onlinesvc.api.calls import CALLS, Call
from onlinesvc.api.library import check_size
from onlinesvc.engine.pool import SPACE, Pool
from onlinesvc.server.pools import Pools
from onlinesvc.server.streams import pipelined
from onlinesvc.v1 import service_pb2 as pb


class Service:
    def __init__(self, pools: Pools) -> None:
        self.pools, self._registry, self._library = pools, pools.registry, pools.registry.library
        self._pushing = asyncio.Semaphore(2)  # each holds a whole model in memory
        self._enlisting = ThreadPoolExecutor(1, "enlisting")  # and so does this

    def __getattr__(self, method: str) -> Callable[[Any], Awaitable[Any]]:
        """An RPC that is only a transaction."""
        return partial(self._submit, CALLS[method])

    def _submit(self, call: Call, request: Any) -> "asyncio.Future[Any]":
        name, size = call.pool(request), request.ByteSize()
        return self.pools.submit(name, lambda pool: call.serve(pool, request), size, call.writes)

    async def _configure(self, experts: Any, work: Callable[[], pb.Pool]) -> pb.Pool:
        workers = self._enlisting if any(expert.model for expert in experts) else None
        return await asyncio.get_running_loop().run_in_executor(workers, work)

    async def CreatePool(self, request: pb.Pool) -> pb.Pool:
        pool = await self._configure(request.experts, partial(self._registry.create, request))
        self.pools.known.add(pool.name)
        return pool

    async def ListPools(self, _: pb.Empty) -> pb.PoolNames:
        return pb.PoolNames(pools=sorted(await self.pools.list()))

    async def UpdatePool(self, request: pb.UpdatePoolRequest) -> pb.Pool:
        loop = asyncio.get_running_loop()

        def commit(name: str, work: Callable[[Pool], Any]) -> Any:
            return asyncio.run_coroutine_threadsafe(self.pools.write(name, work), loop).result()

        update = partial(self._registry.update, request, commit)
        return await self._configure(request.add_experts, update)

    async def Settle(self, request: pb.PoolName) -> pb.Empty:
        await self.pools.relearner.settle(request.pool)
        return pb.Empty()

    async def Preview(self, request: pb.UpdatePoolRequest) -> pb.PreviewResponse:
        relearner = self.pools.relearner
        return await relearner.run(partial(self._registry.preview, request, relearner.pause))

    async def DeletePool(self, request: pb.PoolName) -> pb.Empty:
        await asyncio.to_thread(self._registry.delete, request.pool)
        self.pools.known.discard(request.pool)
        return pb.Empty()

    def Predict(self, request: pb.PredictRequest) -> "asyncio.Future[pb.PredictResponse]":
        return self.pools.submit(request.pool, request, request.ByteSize())

    def Feedback(self, request: pb.FeedbackRequest) -> "asyncio.Future[pb.FeedbackResponse]":
        return self.pools.submit(request.pool, request, request.ByteSize())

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
                data += chunk.data
                check_size(data)
            return await asyncio.to_thread(self._library.keep, name, bytes(data))

    async def ListModels(self, _: pb.Empty) -> pb.Models:
        return pb.Models(models=await asyncio.to_thread(self._library.models))

    async def DownloadModel(self, request: pb.ModelName) -> AsyncIterator[pb.ModelChunk]:
        chunks = self._library.chunks(request.model)
        while data := await asyncio.to_thread(next, chunks, b""):
            yield pb.ModelChunk(data=data)

    async def DeleteModel(self, request: pb.ModelName) -> pb.Empty:
        await asyncio.to_thread(self._registry.delete_model, request.model)
        return pb.Empty()
