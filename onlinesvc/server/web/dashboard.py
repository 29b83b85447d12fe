"""The dashboard's page, and what it reads."""

import asyncio
from importlib import resources
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from onlinesvc.analysis import charts
from onlinesvc.engine import history, lookup, statistics
from onlinesvc.engine.pool import Pool
from onlinesvc.errors import InvalidInput, Unavailable
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.server.web import views
from onlinesvc.server.web.guard import Guard
from onlinesvc.server.web.overview import Overview
from onlinesvc.server.web.recent import recent

PAGE = 50  # pools


class Dashboard:
    def __init__(self, pools: Pools, meter: Meter, guard: Guard) -> None:
        self._pools, self._meter, self._guard = pools, meter, guard
        self._overview = Overview(pools)
        meter.registry.register(self._overview)

    def routes(self) -> dict[str, Handler]:
        return {
            "/api/pools": self._list,
            "/api/pool": self._pool,
            "/api/event": self._event,
            "/": _fixed(_static("index.html"), "text/html"),
            "/dashboard.css": _fixed(charts.stylesheet() + _static("dashboard.css"), "text/css"),
            "/dashboard.js": _fixed(_static("dashboard.js"), "text/javascript"),
            "/views.js": _fixed(_static("views.js"), "text/javascript"),
            "/elements.js": _fixed(_static("elements.js"), "text/javascript"),
            "/charts.js": _fixed(charts.script(), "text/javascript"),
        }

    async def before_scrape(self) -> None:
        if self._meter.store_up:
            await self._overview.advance()

    def close(self) -> None:
        self._overview.close()

    async def _list(self, request: web.Request) -> web.Response:
        if not self._meter.store_up:
            raise Unavailable("the store is down")
        wanted, page = request.query.get("find", "").casefold(), request.query.get("page", "1")
        if not page.isdecimal() or len(page) > 9:
            raise InvalidInput("page: it must be a whole number")
        known = filter(self._guard.visible(request), self._pools.known)
        found = sorted(name for name in known if wanted in name.casefold())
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


def _json(value: Any) -> web.Response:
    return web.Response(body=charts.as_json(value), content_type="application/json")


def _static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text("utf-8")


def _fixed(text: str, content_type: str) -> Handler:
    async def handler(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return handler
