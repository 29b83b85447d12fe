"""The dashboard's page, and what it reads."""

import asyncio
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from onlinesvc.analysis import charts
from onlinesvc.engine import lookup, ranking, relearning
from onlinesvc.engine.pool import NoPool, Pool
from onlinesvc.errors import InvalidInput, NotFound, Unavailable
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.server.web import views
from onlinesvc.server.web.events import event_view
from onlinesvc.server.web.gauges import Gauges
from onlinesvc.server.web.guard import Guard
from onlinesvc.server.web.overview import Overview

T = TypeVar("T")
PAGE = 50  # pools


class Dashboard:
    def __init__(self, pools: Pools, meter: Meter, guard: Guard) -> None:
        self._pools, self._meter, self._guard = pools, meter, guard
        self._overview = Overview(pools)
        self._searching = asyncio.Lock()  # for keys: one stretch at a time, however many ask
        meter.registry.register(Gauges(pools, self._overview))

    def routes(self) -> dict[str, Handler]:
        static = resources.files(__package__).joinpath("static")
        files = {file.name: file.read_text("utf-8") for file in static.iterdir()}
        scripts = {name: text for name, text in files.items() if name.endswith(".js")}
        scripts["charts.js"] = charts.script()
        return {
            "/api/pools": self._list,
            "/api/pool": self._pool,
            "/api/event": self._event,
            "/api/keys": self._keys,
            "/": _fixed(files["index.html"], "text/html"),
            "/dashboard.css": _fixed(charts.stylesheet() + files["dashboard.css"], "text/css"),
            **{f"/{name}": _fixed(text, "text/javascript") for name, text in scripts.items()},
        }

    async def before_scrape(self) -> None:
        if self._meter.store_up:
            await self._overview.advance()

    def close(self) -> None:
        self._overview.close()

    async def _list(self, request: web.Request) -> web.Response:
        if not self._meter.store_up:
            raise Unavailable("the store is down")
        wanted, page = request.query.get("find", "").strip().casefold(), _whole(request, "page")
        await self._overview.advance()
        known, rows = filter(self._guard.visible(request), self._pools.known), self._overview.rows
        found = sorted(name for name in known if wanted in name.casefold())

        def is_sound(name: str) -> bool:
            return not ((row := rows.get(name)) and row.faults)

        found.sort(key=is_sound)
        pages = max(1, -(-len(found) // PAGE))
        page = min(max(page, 1), pages)
        shown = await self._overview.read(found[(page - 1) * PAGE : page * PAGE])
        return _json(
            {
                "rows": [views.row_view(row) for row in sorted(shown, key=lambda r: not r.faults)],
                "total": len(found),
                "faulty": len(found) - sum(map(is_sound, found)),
                "unread": sum(name not in rows for name in found),
                "page": page,
                "pages": pages,
            }
        )

    async def _pool(self, request: web.Request) -> web.Response:
        reading = await self._look_up(request, "key", views.read)
        for row in await self._overview.read([name := _name(request)]):
            return _json(await asyncio.to_thread(views.pool_view, reading, row))
        raise NoPool(name)

    async def _event(self, request: web.Request) -> web.Response:
        found = await self._look_up(request, "event", lambda p, id_: (p.plan, lookup.event(p, id_)))
        return _json(event_view(*found))

    async def _keys(self, request: web.Request) -> web.Response:
        name, query, start = _name(request), request.query, _whole(request, "start")
        search = await self._pools.read(name, ranking.Search)
        records = relearning.Draft(relearning.reader(self._pools.store, name))
        wanted = query.get("find", "").strip(), start, query.get("order") == "change"
        async with self._searching:
            found = await asyncio.to_thread(search.run, records, *wanted)
        return _json(found._asdict() | {"rows": [row._asdict() for row in found.rows]})

    async def _look_up(self, request: web.Request, field: str, read: Callable[[Pool, str], T]) -> T:
        """What is pasted often has spaces around it, but an id may have them too."""
        text = request.query.get(field, "")

        def tolerant(pool: Pool) -> T:
            try:
                return read(pool, text)
            except (NotFound, InvalidInput):
                if text == text.strip():
                    raise
                return read(pool, text.strip())

        return await self._pools.read(_name(request), tolerant)


def _name(request: web.Request) -> str:
    """The guard has checked that the request may see this pool."""
    return request.query.get("pool", "")


def _whole(request: web.Request, field: str) -> int:
    text = request.query.get(field) or "0"
    if not text.isdecimal() or len(text) > 9:
        raise InvalidInput(f"{field}: it must be a whole number")
    return int(text)


def _json(value: Any) -> web.Response:
    return web.Response(body=charts.as_json(value), content_type="application/json")


def _fixed(text: str, content_type: str) -> Handler:
    async def handler(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return handler
