"""Each route, and the call that it makes. A docstring is its route's summary in OpenAPI."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from onlinesvc import limits
from onlinesvc.api.declared import Declared
from onlinesvc.client.reports import Stats
from onlinesvc.client.rows import message, new_ids
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import text
from onlinesvc.server.jsonapi import rows, shapes
from onlinesvc.server.jsonapi.link import InnerClient
from onlinesvc.v1 import service_pb2 as pb

POOL = "/v1/pools/{pool}"


class Asked(NamedTuple):
    client: InnerClient
    pool: str
    body: Any
    query: Any

    @property
    def is_batch(self) -> bool:
        return isinstance(self.body, list)

    @property
    def rows(self) -> list[Any]:
        return self.body if isinstance(self.body, list) else [self.body]


Serve = Callable[[Asked], Awaitable[Any]]


class Route(NamedTuple):
    serve: Serve
    verb: str
    path: str
    method: str  # of gRPC, whose role it needs and under which it is counted
    answer: Any
    body: Any = None
    query: Any = None
    long: bool = False  # however small its body


ROUTES: list[Route] = []


def _route(*details: Any, **more: Any) -> Callable[[Serve], Serve]:
    def register(serve: Serve) -> Serve:
        ROUTES.append(Route(serve, *details, **more))
        return serve

    return register


def _rows(kind: Any) -> Any:
    """One, or a batch."""
    return kind | Annotated[list[kind], Meta(min_length=1, max_length=limits.EVENTS)]


_RECEIPTS = _rows(shapes.Receipt)


@_route("POST", f"{POOL}/predict", "Predict", _rows(shapes.Prediction), _rows(shapes.Predict))
async def predict(asked: Asked) -> Any:
    """Blend the experts' advice."""
    pool, given = await asked.client.handle(asked.pool), asked.body
    if not asked.is_batch:
        rows.check_size("advice", 1, len(given.advice or ()), pool.depth)
        where = {"key": given.key, "at": given.at, "horizon": given.horizon}
        made = await pool.predict(given.id, given.advice, features=rows.features(given), **where)
        return rows.prediction(made)
    batch = await pool.predict_many(
        rows.complete(given, "id") or new_ids(len(given)),
        keys=rows.column(given, "key"),
        at=rows.column(given, "at"),
        horizons=rows.column(given, "horizon", 0),
        **rows.tables(pool, given),
    )
    return list(map(rows.prediction, batch))


@_route("POST", f"{POOL}/choose", "Predict", _rows(shapes.Choice), _rows(shapes.Choose))
async def choose(asked: Asked) -> Any:
    """Draw an arm."""
    pool, given = await asked.client.handle(asked.pool), asked.rows
    batch = await pool.choose_many(
        rows.complete(given, "id") or new_ids(len(given)),
        eligible=rows.eligible(pool, given),
        keys=rows.column(given, "key"),
        current=rows.column(given, "current"),
        **rows.tables(pool, given),
    )
    return list(map(rows.choice, batch)) if asked.is_batch else rows.choice(batch[0])


@_route("POST", f"{POOL}/feedback", "Feedback", _RECEIPTS, _rows(shapes.Feedback), shapes.Log)
async def feedback(asked: Asked) -> Any:
    """Report or revise outcomes, by id."""
    pool, given, log = await asked.client.handle(asked.pool), asked.rows, asked.query
    if log.offset and not log.source:
        raise InvalidInput("offset: give the source that it is in")
    receipts = await pool.feedback_many(
        [row.id for row in given],
        [row.outcome for row in given],
        revise=rows.shared(given, "revise"),
        happened=rows.complete(given, "happened"),
        source=log.source,
        offset=log.offset,
    )
    return rows.receipts(receipts, asked.is_batch)


@_route("POST", f"{POOL}/actuals", "Feedback", _RECEIPTS, _rows(shapes.Actual))
async def actuals(asked: Asked) -> Any:
    """Report or revise outcomes, by series and time."""
    pool, given = await asked.client.handle(asked.pool), asked.rows
    receipts = await pool.actuals(
        at=[row.at for row in given],
        outcomes=[row.outcome for row in given],
        keys=rows.column(given, "key"),
        revise=rows.shared(given, "revise"),
        happened=rows.complete(given, "happened"),
    )
    return rows.receipts(receipts, asked.is_batch)


@_route("POST", f"{POOL}/retract", "Feedback", _RECEIPTS, _rows(shapes.Retract))
async def retract(asked: Asked) -> Any:
    """Unlearn events, by id or by series and time."""
    pool, given = await asked.client.handle(asked.pool), asked.rows
    ids, at = rows.complete(given, "id"), rows.complete(given, "at")
    keys = rows.column(given, "key")
    if bool(ids) == bool(at) or (ids and keys):
        raise InvalidInput("give `id`, or `at` and any `key`")
    return rows.receipts(await pool.retract(ids, at=at, keys=keys), asked.is_batch)


@_route("POST", f"{POOL}/retract-span", "Feedback", shapes.Counts, shapes.Span, long=True)
async def retract_span(asked: Asked) -> Any:
    """Unlearn the events in a span of time."""
    pool = await asked.client.handle(asked.pool)
    return rows.counts(await pool.retract(**msgspec.structs.asdict(asked.body)))


@_route("POST", f"{POOL}/revise-span", "Feedback", shapes.Counts, shapes.SpanRevision, long=True)
async def revise_span(asked: Asked) -> Any:
    """Give the events in a span of time one outcome."""
    pool = await asked.client.handle(asked.pool)
    return rows.counts(await pool.revise(**msgspec.structs.asdict(asked.body)))


@_route("POST", f"{POOL}/settle", "Settle", shapes.Done)
async def settle(asked: Asked) -> Any:
    """Wait until the corrections so far have been learned."""
    await (await asked.client.handle(asked.pool)).settle()
    return shapes.Done()


@_route("GET", f"{POOL}/stats", "GetStats", Stats, query=shapes.OfKey)
async def stats(asked: Asked) -> Any:
    """Weights, losses, regrets and counts."""
    return await (await asked.client.handle(asked.pool)).stats(asked.query.key)


@_route("GET", "/v1/pools", "ListPools", shapes.Names)
async def list_pools(asked: Asked) -> Any:
    """Name the pools."""
    return shapes.Names(await asked.client.list_pools())


@_route("GET", POOL, "GetPool", Declared)
async def get_pool(asked: Asked) -> Any:
    """A pool's settings."""
    return Declared.of((await asked.client.pool(asked.pool)).settings)


@_route("PUT", POOL, "CreatePool", Declared, Declared)
async def create_pool(asked: Asked) -> Any:
    """Create a pool. If it exists with these settings, any role may, and nothing changes."""
    pool = await asked.client.create_pool(asked.pool, **asked.body.arguments())
    return Declared.of(pool.settings)


@_route("PATCH", POOL, "UpdatePool", Declared, shapes.Change)
async def update_pool(asked: Asked) -> Any:
    """Change a pool's settings, and add or retire experts and arms."""
    changes = msgspec.to_builtins(asked.body)
    joining = [one if isinstance(one, dict) else {"name": one} for one in changes["add_experts"]]
    changes["add_experts"] = [one | {"name": text(one["name"])} for one in joining]
    changes |= {field: list(map(text, changes[field])) for field in ("add_arms", "retire")}
    request = message(pb.UpdatePoolRequest, pool=asked.pool, **changes)
    return Declared.of(await asked.client.link.call("UpdatePool", request))


@_route("DELETE", POOL, "DeletePool", shapes.Done)
async def delete_pool(asked: Asked) -> Any:
    """Delete a pool, with all that it has learned."""
    await asked.client.delete_pool(asked.pool)
    return shapes.Done()
