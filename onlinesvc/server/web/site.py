"""The routes of the HTTP port."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from onlinesvc.addresses import Address
from onlinesvc.errors import Error, Unauthenticated, Unavailable
from onlinesvc.server.grants import caller
from onlinesvc.server.jsonapi.failures import CODES
from onlinesvc.server.jsonapi.serving import Api
from onlinesvc.server.metrics import Meter
from onlinesvc.server.service import Service
from onlinesvc.server.web.dashboard import Dashboard
from onlinesvc.server.web.guard import CHALLENGE, HEADERS, OPEN, Guard


class Site:
    def __init__(self, service: Service, meter: Meter, guard: Guard) -> None:
        pools = service.pools
        self._pools, self._meter, self._guard = pools, meter, guard
        self._dashboard = Dashboard(pools, meter, guard)
        self._api = Api(service, meter, guard.check)
        ProcessCollector(registry=meter.registry)

    @asynccontextmanager
    async def listening(self, address: Address, tls: ssl.SSLContext | None) -> AsyncIterator[str]:
        """Serve until the block ends. Yields the URL."""
        app = web.Application(middlewares=[self._guarded])
        app.add_routes(web.get(path, handler) for path, handler in self.routes().items())
        app.add_routes(self._api.routes())
        app.on_response_prepare.append(_add_headers)
        # No access log: a query holds a caller's ids and keys.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=4, handler_cancellation=True)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, *address, ssl_context=tls).start()
            except OSError:
                raise Unavailable(
                    f"cannot serve HTTP on {address}: the port is in use, or the address is wrong. "
                    "Choose another with --http, or none with --http off"
                ) from None
            scheme = "https" if tls else "http"
            yield f"{scheme}://{address._replace(port=runner.addresses[0][1])}"
        finally:
            await runner.cleanup()
            self._dashboard.close()
            await self._api.close()

    def routes(self) -> dict[str, Handler]:
        return {
            "/healthz": self._live,
            "/readyz": self._ready,
            "/metrics": self._metrics,
            **self._dashboard.routes(),
        }

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in OPEN and not self._api.serves(request):  # it checks for itself
                caller.set(self._guard.check(request))
            return await handler(request)
        except Error as error:
            headers = CHALLENGE if isinstance(error, Unauthenticated) else None
            return web.Response(
                status=CODES.get(error.status, 500), text=str(error), headers=headers
            )

    async def _live(self, _: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def _ready(self, request: web.Request) -> web.Response:
        if self._pools.stopping.is_set():
            raise Unavailable("the server is stopping")
        if self._meter.store_fault:
            raise Unavailable(self._meter.store_fault)
        return await self._live(request)

    async def _metrics(self, _: web.Request) -> web.Response:
        await self._dashboard.before_scrape()
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        grant, registry = caller.get(), self._meter.registry
        shown = _OfPools(registry, grant.covers) if grant.patterns else registry
        return web.Response(body=await asyncio.to_thread(generate_latest, shown), headers=headers)


@dataclass
class _OfPools:
    """The samples about some pools. Those about the whole server would tell of the others."""

    everything: Collector
    visible: Callable[[str], bool]

    def collect(self) -> Iterator[Metric]:
        for metric in map(copy, self.everything.collect()):
            about_pools = (sample for sample in metric.samples if "pool" in sample.labels)
            metric.samples = [one for one in about_pools if self.visible(one.labels["pool"])]
            if metric.samples:
                yield metric


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS | {"Server": "onlinesvc"})
    response.headers.setdefault("Cache-Control", "no-store")
