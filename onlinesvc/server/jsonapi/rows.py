"""Between rows of JSON and the client's arguments and results."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, cast

from onlinesvc import limits
from onlinesvc.client import results
from onlinesvc.client.pool import AsyncPool
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import text
from onlinesvc.server.jsonapi import shapes
from onlinesvc.server.jsonapi.link import WholePool

Events = Sequence[shapes.Predict] | Sequence[shapes.Choose]


def column(rows: Sequence[Any], field: str, absent: Any = None) -> list[Any] | None:
    """None if no row has the field."""
    values = [getattr(row, field) for row in rows]
    if not (lacking := values.count(None)):
        return values
    return None if lacking == len(rows) else [absent if it is None else it for it in values]


def complete(rows: Sequence[Any], field: str) -> list[Any] | None:
    values = column(rows, field)
    if values and None in values:
        raise InvalidInput(f"{field}: row {values.index(None)} has none; give it in all or in none")
    return values


def shared(rows: Sequence[Any], field: str) -> Any:
    if len({getattr(row, field) for row in rows}) > 1:
        raise InvalidInput(f"{field}: give the same in every row, or send them apart")
    return getattr(rows[0], field)


def features(row: shapes.Predict | shapes.Choose) -> dict[str, Any] | None:
    if not row.features:
        return None
    return {
        name: value.base64 if isinstance(value, shapes.Image) else value
        for name, value in row.features.items()
    }


def tables(pool: WholePool, rows: Events) -> dict[str, Any]:
    """The advice and the features, each as a dict of columns."""
    advice, given = [row.advice or {} for row in rows], [features(row) or {} for row in rows]
    experts, widths = dict.fromkeys(chain.from_iterable(advice)), dict[str, int]()
    for name, value in chain.from_iterable(map(dict.items, given)):
        widths[name] = max(widths.get(name, 1), len(value) if isinstance(value, list) else 1)
    check_size("advice", len(rows), len(experts), pool.depth)
    check_size("features", len(rows), sum(widths.values()))
    return {"advice": _columns(advice, experts), "features": _columns(given, widths)}


def _columns(rows: Sequence[dict[str, Any]], names: Iterable[str]) -> dict[str, list[Any]] | None:
    return {name: [row.get(name) for row in rows] for name in names} or None


def check_size(what: str, rows: int, columns: int, depth: int = 1) -> None:
    """Rows that name different things make a table far larger than their JSON."""
    if columns > (most := max(limits.EXPERTS, limits.FEATURES, limits.OPTIONS)):
        raise InvalidInput(f"{what}: {columns:,} are named, and the limit is {most:,}")
    if rows > (limit := limits.events_per_request(columns, depth)):
        raise InvalidInput(f"{what}: {rows:,} events in one request; the limit here is {limit:,}")


def eligible(pool: AsyncPool, rows: Sequence[shapes.Choose]) -> list[list[str]] | None:
    if (given := column(rows, "eligible", pool.arms)) is None:
        return None
    each = [list(map(text, arms)) for arms in given]
    check_size("eligible", len(rows), len(set(chain.from_iterable(each))))
    return each


def prediction(made: results.Prediction) -> shapes.Prediction:
    return shapes.Prediction(
        made.id,
        None if math.isnan(made.value) else made.value,
        made.label or None,
        made.probabilities or None,
        made.asleep or None,
        made.failed or None,
        made.unsure,
        made.review,
        made.quantiles or None,
        made.intervals or None,
    )


def choice(made: results.Choice) -> shapes.Choice:
    return shapes.Choice(made.id, made.arm, made.probability)


def receipts(given: results.Receipts, batch: bool) -> shapes.Receipt | list[shapes.Receipt]:
    """A lone outcome that is invalid is an error, so that a caller cannot overlook it."""
    if not batch and given[0].status is results.Status.INVALID:
        raise InvalidInput(given[0].cause)
    made = [shapes.Receipt(cast(shapes.Status, one.status.name), one.cause) for one in given]
    return made if batch else made[0]


def counts(given: results.Receipts) -> shapes.Counts:
    return shapes.Counts({status.name: count for status, count in given.counts.items()})
