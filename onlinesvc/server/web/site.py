"""The routes of the HTTP port."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import resources
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from onlinesvc.addresses import Address
from onlinesvc.analysis import charts
from onlinesvc.engine import history, lookup, statistics
from onlinesvc.engine.pool import Pool
from onlinesvc.errors import Error, InvalidInput, Unauthenticated, Unavailable
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.server.web import views
from onlinesvc.server.web.guard import CHALLENGE, HEADERS, Guard
from onlinesvc.server.web.overview import Overview
from onlinesvc.server.web.recent import recent

PAGE = 50  # pools
_CODES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
}


class Site:
    def __init__(self, pools: Pools, meter: Meter, guard: Guard) -> None:
        self._pools, self._meter, self._guard = pools, meter, guard
        self._overview = Overview(pools)
        meter.registry.register(self._overview)
        ProcessCollector(registry=meter.registry)

    @asynccontextmanager
    async def listening(self, address: Address, tls: ssl.SSLContext | None) -> AsyncIterator[str]:
        """Serve until the block ends. Yields the URL."""
        app = web.Application(middlewares=[self._guarded])
        app.add_routes(web.get(path, handler) for path, handler in self.routes().items())
        app.on_response_prepare.append(_add_headers)
        # No access log: a query holds a caller's ids and keys.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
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
            self._overview.close()

    def routes(self) -> dict[str, Handler]:
        return {
            "/healthz": self._live,
            "/readyz": self._ready,
            "/metrics": self._metrics,
            "/api/pools": self._list,
            "/api/pool": self._pool,
            "/api/event": self._event,
            "/": _fixed(_static("index.html"), "text/html"),
            "/dashboard.css": _fixed(charts.stylesheet() + _static("dashboard.css"), "text/css"),
            "/dashboard.js": _fixed(_static("dashboard.js"), "text/javascript"),
            "/views.js": _fixed(_static("views.js"), "text/javascript"),
            "/elements.js": _fixed(_static("elements.js"), "text/javascript"),
            "/plotly.js": _plotly,
        }

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._guard.check(request)
            return await handler(request)
        except Error as error:
            headers = CHALLENGE if isinstance(error, Unauthenticated) else None
            return web.Response(
                status=_CODES.get(error.status, 500), text=str(error), headers=headers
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
        if self._meter.store_up:
            await self._overview.advance()
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(self._meter.registry), headers=headers)

    async def _list(self, request: web.Request) -> web.Response:
        if not self._meter.store_up:
            raise Unavailable("the store is down")
        wanted, page = request.query.get("find", "").casefold(), request.query.get("page", "1")
        if not page.isdecimal() or len(page) > 9:
            raise InvalidInput("page: it must be a whole number")
        found = sorted(name for name in self._pools.known if wanted in name.casefold())
        pages = max(1, -(-len(found) // PAGE))
        number = min(max(int(page), 1), pages)
        rows = await self._overview.rows(found[(number - 1) * PAGE : number * PAGE])
        return _json({"rows": rows, "total": len(found), "page": number, "pages": pages})

    async def _pool(self, request: web.Request) -> web.Response:
        name, key = request.query.get("pool", ""), request.query.get("key", "")

        def read(pool: Pool) -> Any:  # the pool's calls wait for this, so it only copies
            stats, points = statistics.stats(pool, key), [] if key else history.points(pool)
            return pool.plan, stats, points, recent(pool, key) if pool.plan.task.levels else None

        view = await asyncio.to_thread(views.pool_view, *await self._pools.read(name, read))
        return _json(view | {"overview": await self._overview.rows([name])})

    async def _event(self, request: web.Request) -> web.Response:
        name, id_ = request.query.get("pool", ""), request.query.get("event", "")
        found = await self._pools.read(name, lambda pool: (pool.plan, lookup.event(pool, id_)))
        return _json(views.event_view(*found))


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS | {"Server": "onlinesvc"})
    response.headers.setdefault("Cache-Control", "no-store")


def _json(value: Any) -> web.Response:
    body = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)  # NaN becomes null
    return web.Response(body=body, content_type="application/json")


def _static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


def _fixed(text: str, content_type: str) -> Handler:
    async def handler(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return handler


async def _plotly(_: web.Request) -> web.Response:
    """Nearly 5 MB, so the browser keeps it and the server does not."""
    source = await asyncio.to_thread(charts.script)
    headers = {"Cache-Control": "private, max-age=86400"}
    return web.Response(text=source, content_type="text/javascript", headers=headers)
