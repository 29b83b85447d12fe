"""A request's events as arrays in the pool's order."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from onlinesvc import identity, limits, names
from onlinesvc.core.types import Events, Floats, Ints
from onlinesvc.engine.dtypes import checked_dtypes
from onlinesvc.engine.features import KINDS, Block, Features
from onlinesvc.engine.hashing import Words
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Request
from onlinesvc.errors import InvalidEvent, InvalidInput


class Batch(NamedTuple):
    ids: list[str]  # as they were sent
    indexed: list[str]  # as the index spells them
    keys: list[str]  # empty if no event has one
    times: list[str]  # likewise
    events: Events
    features: Features
    fingerprints: Words

    def take(self, rows: Ints) -> "Batch":
        if len(rows) == len(self.ids):
            return self
        return Batch(
            pick(self.ids, rows),
            pick(self.indexed, rows),
            self.keys and pick(self.keys, rows),
            self.times and pick(self.times, rows),
            Events._make(None if part is None else part[rows] for part in self.events),
            self.features.take(rows),
            self.fingerprints[rows],
        )


def pick(texts: Sequence[str], rows: Ints) -> list[str]:
    return list(map(texts.__getitem__, rows.tolist()))


def check_size(events: int, limit: int = limits.EVENTS) -> None:
    if not events:
        raise InvalidInput("ids: the request has no events")
    if events > limit:
        raise InvalidInput(f"ids: {events:,} events in one request; the limit here is {limit:,}")


class errors_named:
    """Puts the event's id and the expert's name into an error that has only their positions.

    A class, since `contextmanager` costs several times as much.
    """

    def __init__(self, ids: Sequence[str], experts: Sequence[str] = ()) -> None:
        self._ids, self._experts = ids, experts

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, InvalidEvent):
            where = f"event {names.quoted(self._ids[error.row])}"
            if error.expert is not None:
                where += f", advice of {names.quoted(self._experts[error.expert])}"
            raise InvalidInput(f"{where}: {error.reason}") from None


def read_batch(plan: Plan, request: Request) -> Batch:
    ids = request.ids
    named = max(plan.shape.experts, len(request.experts))
    check_size(len(ids), limits.events_per_request(named, plan.shape.options))
    names.check("ids", ids, limits.ID)
    if (indexed := plan.indexed(ids)) is not ids:
        names.check("ids", indexed, 2 * limits.ID)
    reader = Reader(request, plan.name)
    with errors_named(ids, request.experts):
        keys, times = _texts(reader, "keys", "key"), _texts(reader, "at", "time")
        advice, eligible = _advice(plan, reader), plan.task.eligible(reader)
        horizons, current = _horizons(request), plan.task.current(reader, eligible)
        events = Events(advice, eligible, horizons, current=current)
        return Batch(ids, indexed, keys, times, events, _features(reader), reader.fingerprints)


def _texts(reader: Reader, field: str, kind: str) -> list[str]:
    if not (given := getattr(reader.request, field)):
        return []
    texts = list(given)
    if field == "at":  # a retry may spell a time in another way
        reader.request = reader.request._replace(at=identity.canonical(texts))
    reader.table(field, object, [kind])
    for row, fault in names.faults(texts, limits.ID, allow_empty=True).items():
        raise InvalidEvent(row, f"the {kind} {fault}")
    return texts if any(texts) else []


def _horizons(request: Request) -> Ints | None:
    """They are not in the fingerprint: a client works them out from the rest of its batch."""
    if not len(request.horizons):
        return None
    if len(request.horizons) != len(request.ids):
        raise InvalidEvent(0, f"horizons has {len(request.horizons)} entries, not one an event")
    return np.minimum(np.asarray(request.horizons, np.int64), np.iinfo(np.uint16).max)


def _advice(plan: Plan, reader: Reader) -> Floats:
    """That of retired experts is ignored."""
    request = reader.request
    experts, shape = request.experts, (reader.count, *plan.advice_shape(plan.shape.experts))
    if not any((experts, request.advice, request.votes, request.scores, request.options)):
        return np.full(shape, np.nan)
    if experts == plan.column_names and plan.all_serve:
        return np.array(plan.task.advice(reader))
    columns = plan.column_of[reader.numbers("experts", "expert", experts, plan.experts)]
    advice = np.full(shape, np.nan)
    advice[:, columns[columns >= 0]] = plan.task.advice(reader)[:, columns >= 0]
    return advice


@lru_cache(maxsize=64)
def _check_names(features: tuple[str, ...]) -> None:
    names.check("features", features)


def _features(reader: Reader) -> Features:
    request, blocks, named = reader.request, [], list[str]()
    for kind, (heading, dtype) in KINDS.items():
        if (columns := getattr(request, heading)) or getattr(request, kind):
            if len(named := [*named, *columns]) > limits.FEATURES:
                raise InvalidInput(f"features: the limit is {limits.FEATURES:,}")
            values = reader.table(kind, dtype, columns)
            if dtype is float and np.count_nonzero(np.isinf(values)):
                row, column = np.argwhere(np.isinf(values))[0]
                raise InvalidEvent(row, f"feature {names.quoted(columns[column])} is infinite")
            blocks.append(Block(kind, list(columns), values))
    if named:
        _check_names(tuple(named))
    return Features(blocks, checked_dtypes(request, blocks))
