"""Whether the server is ready, kept in step with its store."""

import asyncio
import logging
from typing import Any

from grpc_health.v1 import health, health_pb2

from onlinesvc import wire
from onlinesvc.errors import Error
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.store.contract import Fault

log = logging.getLogger(__name__)
CAUSE_TRAILER = "onlinesvc-cause"
_SURVEY_SECONDS = 1.0


class Health(health.aio.HealthServicer):
    def __init__(self, pools: Pools, meter: Meter) -> None:
        super().__init__()
        self._pools, self._meter = pools, meter

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Any) -> Any:
        """The standard reply has no field for a cause."""
        if self._meter.store_fault:
            context.set_trailing_metadata(((CAUSE_TRAILER, self._meter.store_fault),))
        return await super().Check(request, context)

    async def follow(self) -> None:
        """Survey the store for ever."""
        while True:
            await asyncio.sleep(_SURVEY_SECONDS)
            await self.survey()

    async def survey(self) -> None:
        up, unexpected = True, None
        try:
            await self._pools.survey()
            fault = await asyncio.to_thread(self._pools.store.probe)
        except Error as error:
            up, fault = False, Fault("the store is down", str(error))
        except Exception as error:
            up, fault, unexpected = False, Fault("the store is down", "an unexpected error"), error
        before = self._meter.store_fault
        self._meter.store_up, self._meter.store_fault = up, fault.cause if fault else None
        if fault and fault.cause != before:
            log.error("%s: %s", *fault, exc_info=unexpected)
        elif before and not fault:
            log.info("the store is back")
        status = health_pb2.HealthCheckResponse
        for service in ("", wire.SERVICE.full_name):
            await self.set(service, status.NOT_SERVING if fault else status.SERVING)
