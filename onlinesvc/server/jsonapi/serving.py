"""Binding the routes to aiohttp: who may call, what is counted, and where the work is done."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from functools import cache, cached_property, partial
from time import perf_counter

import msgspec
from aiohttp import web

from onlinesvc import names
from onlinesvc.errors import Error, NotFound, hint
from onlinesvc.server.failures import explained
from onlinesvc.server.grants import Grant, caller, role_for
from onlinesvc.server.jsonapi import openapi
from onlinesvc.server.jsonapi.bodies import Bodies, read_body, read_query
from onlinesvc.server.jsonapi.failures import Unacceptable, refusal
from onlinesvc.server.jsonapi.link import InnerClient
from onlinesvc.server.jsonapi.routes import ROUTES, Asked, Route
from onlinesvc.server.metrics import Meter
from onlinesvc.server.service import Service

_LARGE = 16 << 10  # bytes. A larger body is read on a thread, so that it holds up no lone call
_decoder = cache(msgspec.json.Decoder)


class Api:
    def __init__(
        self, service: Service, meter: Meter, check: Callable[[web.Request], Grant]
    ) -> None:
        self._service, self._meter, self._check = service, meter, check
        self._bodies, self._workers = Bodies(), ThreadPoolExecutor(16, "json")

    @cached_property
    def _client(self) -> InnerClient:
        return InnerClient(self._service, self._meter)

    def routes(self) -> list[web.RouteDef]:
        by_path: dict[str, dict[str, Route]] = {}
        for route in ROUTES:
            by_path.setdefault(route.path.replace("}", ":[^/]+}"), {})[route.verb] = route
        return [
            *(web.route("*", path, partial(self._handle, its)) for path, its in by_path.items()),
            web.route("*", "/v1/{rest:(?s:.*)}", partial(self._handle, {})),
        ]

    def serves(self, request: web.Request) -> bool:
        resource = request.match_info.route.resource
        return resource is not None and resource.canonical.startswith("/v1/")

    async def close(self) -> None:
        """A worker that outlived the event loop would wait on it for ever."""
        self._client.link.closed = True
        await asyncio.to_thread(self._workers.shutdown, cancel_futures=True)

    async def _handle(self, by_verb: dict[str, Route], request: web.Request) -> web.Response:
        route = by_verb.get(request.method)
        started, status = perf_counter(), "CANCELLED"  # unless it ends in another way
        try:
            caller.set(grant := self._check(request))
            body = await self._call(route, request, grant) if route else _other(by_verb, request)
            status = "OK"
            return web.Response(body=body, content_type="application/json")
        except Exception as unknown:
            error: Error = explained(unknown)
            status = error.status
            return refusal(error)
        finally:
            if route:
                self._meter.calls[route.method].finish(status, started)

    async def _call(self, route: Route, request: web.Request, grant: Grant) -> bytes:
        grant.check_role(role_for(route.method))
        if name := request.match_info.get("pool", ""):
            grant.check_pool(name)
        query, client = read_query(request, route.query), self._client
        async with self._bodies.reading(request) if route.body else nullcontext(None) as body:

            async def serve() -> bytes:
                given = None if body is None else read_body(body, _decoder(route.body))
                return msgspec.json.encode(await route.serve(Asked(client, name, given, query)))

            if not route.long and len(body or b"") < _LARGE:
                return await serve()
            elsewhere = self._workers.submit(copy_context().run, lambda: asyncio.run(serve()))
            return await asyncio.wrap_future(elsewhere)


def _other(by_verb: dict[str, Route], request: web.Request) -> bytes:
    if (request.method, request.path) == ("GET", openapi.PATH):
        return openapi.description()
    if allowed := ", ".join(by_verb) or "GET" * (request.path == openapi.PATH):
        raise Unacceptable(405, f"this route takes {allowed}", {"Allow": allowed})
    last = request.path.rpartition("/")[2][:40]
    guess = hint(last, {route.path.rpartition("/")[2] for route in ROUTES} - {last, "{pool}"})
    raise NotFound(f"there is no route {names.quoted(request.path)}{guess}; see {openapi.PATH}")
