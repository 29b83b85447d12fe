"""The RPCs, under their names in the proto. They raise our own errors, and know nothing of gRPC."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from onlinesvc.engine import lookup, observe, settings
from onlinesvc.engine.pool import SPACE, NoPool
from onlinesvc.server.pools import Pools
from onlinesvc.server.streams import pipelined
from onlinesvc.v1 import service_pb2 as pb


class Service:
    def __init__(self, pools: Pools) -> None:
        self.pools, self._library = pools, pools.library

    async def CreatePool(self, request: pb.Pool) -> pb.Pool:
        unpinned = list(request.experts)
        if any(expert.model for expert in unpinned):
            with suppress(NoPool):
                config = await self.pools.read(request.name, lambda pool: pool.plan.config)
                unpinned = settings.pin_as_before(request, config)
        return await self._library.enlist(unpinned, request, partial(self.pools.create, request))

    async def GetPool(self, request: pb.PoolName) -> pb.Pool:
        return await self.pools.read(request.pool, lambda pool: pool.plan.pool)

    async def ListPools(self, _: pb.Empty) -> pb.PoolNames:
        return pb.PoolNames(pools=sorted(await self.pools.list()))

    async def UpdatePool(self, request: pb.UpdatePoolRequest) -> pb.Pool:
        present = await self.GetPool(pb.PoolName(pool=request.pool))
        update = partial(self.pools.write, request.pool, lambda pool: pool.update(request))
        return await self._library.enlist(request.add_experts, present, update)

    async def DeletePool(self, request: pb.PoolName) -> pb.Empty:
        await self.pools.delete(request.pool)
        return pb.Empty()

    def Predict(self, request: pb.PredictRequest) -> "asyncio.Future[pb.PredictResponse]":
        return self.pools.submit(request.pool, request, request.ByteSize())

    def Feedback(self, request: pb.FeedbackRequest) -> "asyncio.Future[pb.FeedbackResponse]":
        return self.pools.submit(request.pool, request, request.ByteSize())

    async def Observe(self, request: pb.ObserveRequest) -> pb.ObserveResponse:
        return await self.pools.write(
            request.events.pool, lambda pool: observe.observe(pool, request), request.ByteSize()
        )

    async def GetPosition(self, request: pb.PositionRequest) -> pb.Position:
        return await self.pools.read(request.pool, lambda p: observe.position(p, request.source))

    def StreamPredict(
        self, requests: AsyncIterator[pb.PredictRequest]
    ) -> AsyncIterator[pb.PredictResponse]:
        return pipelined(requests, self.Predict, pb.PredictResponse, self.pools.stopping)

    def StreamFeedback(
        self, requests: AsyncIterator[pb.FeedbackRequest]
    ) -> AsyncIterator[pb.FeedbackResponse]:
        return pipelined(requests, self.Feedback, pb.FeedbackResponse, self.pools.stopping)

    async def GetStats(self, request: pb.StatsRequest) -> pb.Stats:
        stats = await self.pools.read(request.pool, lambda pool: lookup.stats(pool, request.key))
        if inbox := self.pools.inbox:
            space = SPACE + request.pool
            stats.backlog, oldest = await asyncio.to_thread(inbox.backlog, space)
            if oldest is not None:
                stats.lag = (await asyncio.to_thread(self.pools.store.read, space)).now - oldest
        return stats

    async def GetEvent(self, request: pb.EventRequest) -> pb.Event:
        return await self.pools.read(request.pool, lambda pool: lookup.event(pool, request.id))

    async def ListEvents(self, request: pb.ListEventsRequest) -> pb.EventPage:
        return await self.pools.read(request.pool, lambda p: lookup.list_events(p, request.cursor))

    async def Review(self, request: pb.ReviewRequest) -> pb.ReviewPage:
        return await self.pools.read(request.pool, lambda pool: lookup.review(pool, request))

    async def PushModel(self, chunks: AsyncIterator[pb.ModelChunk]) -> pb.Model:
        return await self._library.push(chunks)

    async def ListModels(self, _: pb.Empty) -> pb.Models:
        return pb.Models(models=await asyncio.to_thread(self._library.models))

    async def DownloadModel(self, request: pb.ModelName) -> AsyncIterator[pb.ModelChunk]:
        chunks = self._library.chunks(request.model)
        while data := await asyncio.to_thread(next, chunks, b""):
            yield pb.ModelChunk(data=data)

    async def DeleteModel(self, request: pb.ModelName) -> pb.Empty:
        await asyncio.to_thread(self._library.delete, request.model)
        return pb.Empty()
