"""Reading a request's events into arrays in the pool's order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc import limits, names, wire
from onlinesvc.core.learner import Bools, Events, Floats, Ints
from onlinesvc.engine.features import Block, Features
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.scramble import Words, fingerprints
from onlinesvc.errors import InvalidEvent, InvalidInput
from onlinesvc.v1 import service_pb2 as pb


class Batch(NamedTuple):
    ids: list[str]
    keys: list[str]  # empty if no event has one
    events: Events
    features: Features
    fingerprints: Words

    def take(self, rows: Ints) -> "Batch":
        if len(rows) == len(self.ids):
            return self
        advice, eligible = self.events
        return Batch(
            pick(self.ids, rows),
            self.keys and pick(self.keys, rows),
            Events(advice[rows], None if eligible is None else eligible[rows]),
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


@contextmanager
def naming(plan: Plan, ids: Sequence[str]) -> Iterator[None]:
    """Put the event's id and the expert's name into an error that has only their numbers."""
    try:
        yield
    except InvalidEvent as error:
        where = f"event {names.quoted(ids[error.row])}"
        if error.expert is not None:
            where += f", advice of {names.quoted(plan.expert_names[error.expert])}"
        raise InvalidInput(f"{where}: {error.reason}") from None


def read_batch(plan: Plan, request: pb.PredictRequest) -> Batch:
    check_size(len(request.ids), limits.events_per_request(*plan.shape))
    ids = request.ids[:]
    names.check("ids", ids, limits.ID)
    reader = _Reader(plan, request)
    with naming(plan, ids):
        keys, events = reader.keys(), Events(reader.advice(), reader.eligible())
        return Batch(ids, keys, events, reader.features(), reader.fingerprints)


class _Reader:
    def __init__(self, plan: Plan, request: pb.PredictRequest) -> None:
        self.plan, self.request = plan, request
        self.count = len(request.ids)
        self.fingerprints: Words = np.zeros(self.count, np.uint64)

    def matrix(
        self, field: str, dtype: type, columns: Sequence[str], options: Sequence[str] = ()
    ) -> NDArray[Any]:
        """A flat field as events x columns, noted in the fingerprints."""
        shape = (self.count, len(columns), len(options))[: 3 if options else 2]
        given = getattr(self.request, field)
        if len(given) != self.count * len(columns) * (len(options) or 1):
            wanted = " x ".join(map(str, shape))
            raise InvalidEvent(0, f"{field} has {len(given)} entries, where {wanted} are needed")
        values: NDArray[Any] = np.asarray(given[:] if dtype is object else given, dtype)
        values = values.reshape(shape)
        noted = np.where(values, 1.0, np.nan) if dtype is bool else values
        self.fingerprints += fingerprints(field, noted, columns, options)
        return values

    def numbers(self, field: str, kind: str, given: list[str], known: Mapping[str, int]) -> Ints:
        try:
            numbers = list(map(known.__getitem__, given))
        except KeyError as error:
            cause = names.unknown(kind, error.args[0], known, self.plan.name)
            raise InvalidEvent(0, f"{field}: {cause}") from None
        if len(set(numbers)) < len(numbers):
            names.check(field, given)
        return np.array(numbers, np.int64)

    def keys(self) -> list[str]:
        keys = self.request.keys[:]
        if not keys:
            return []
        self.matrix("keys", object, ["key"])
        for row, fault in names.faults(keys, limits.ID, allow_empty=True).items():
            raise InvalidEvent(row, f"the key {fault}")
        return keys if any(keys) else []

    def advice(self) -> Floats:
        plan, request = self.plan, self.request
        experts = request.experts[:]
        columns = self.numbers("experts", "expert", experts, plan.experts)
        if plan.task == "regression":
            for field in ("votes", "scores", "options"):
                if getattr(request, field):
                    raise InvalidEvent(
                        0, f"{field}: this pool predicts numbers, and has no classes"
                    )
            given = (
                self.matrix("advice", float, experts)
                if experts or request.advice
                else np.empty((1, 0))
            )
        else:
            given = self.distributions(experts, columns)
        if experts == plan.in_order:
            advice = np.array(given)
        else:
            advice = np.full((self.count, *plan.advice_shape(plan.shape)), np.nan)
            advice[:, columns] = given
        if not plan.serving.all():
            advice[:, ~plan.serving] = np.nan
        return advice

    def distributions(self, experts: list[str], columns: Ints) -> Floats:
        """Probabilities, votes and scores, all as events x experts x options."""
        request = self.request
        forms = [
            read(experts)
            for field, read in (
                (request.advice, self.probabilities),
                (request.votes, self.votes),
                (request.scores, self.scores),
            )
            if field
        ]
        if not forms:
            return np.full((self.count, len(experts), self.plan.shape.options), np.nan)
        merged = forms[0]
        for form in forms[1:]:
            given = ~np.isnan(form[..., 0])
            for row, column in np.argwhere(given & ~np.isnan(merged).all(axis=2))[:1]:
                reason = "it is in more than one of advice, votes and scores"
                raise InvalidEvent(row, reason, columns[column])
            merged[given] = form[given]
        return merged

    def probabilities(self, experts: list[str]) -> Floats:
        plan = self.plan
        options = self.request.options[:] or plan.option_names[plan.offered].tolist()
        order = self.numbers("options", plan.option_kind, options, plan.options)
        given = self.matrix("advice", float, experts, options)
        full = np.zeros((self.count, len(experts), plan.shape.options))
        full[..., order] = given
        if len(order) < plan.shape.options:
            full[np.isnan(given).all(axis=2)] = np.nan
        return full

    def votes(self, experts: list[str]) -> Floats:
        plan = self.plan
        votes = self.matrix("votes", object, experts)
        chosen = np.array(list(map(plan.options.get, votes.flat)), float).reshape(votes.shape)
        for row, column in np.argwhere(np.isnan(chosen) & votes.astype(bool))[:1]:
            cause = names.unknown(plan.option_kind, votes[row, column], plan.options, plan.name)
            raise InvalidEvent(row, cause, plan.experts[experts[column]])
        one_hot = chosen[..., None] == np.arange(plan.shape.options)
        return np.where(np.isnan(chosen)[..., None], np.nan, one_hot)

    def scores(self, experts: list[str]) -> Floats:
        if len(self.plan.pool.classes) != 2:
            reason = "scores: one number is enough only with two classes; send one for each"
            raise InvalidEvent(0, reason)
        second = self.matrix("scores", float, experts)
        return np.stack([1 - second, second], axis=2)

    def features(self) -> Features:
        request, blocks, named = self.request, [], list[str]()
        for field, heading, dtype in wire.FEATURE_KINDS:
            if (columns := getattr(request, heading)[:]) or getattr(request, field):
                if len(named := named + columns) > limits.FEATURES:
                    raise InvalidInput(f"features: the limit is {limits.FEATURES:,}")
                values = self.matrix(field, dtype, columns)
                if dtype is float and np.isinf(values).any():
                    row, column = np.argwhere(np.isinf(values))[0]
                    raise InvalidEvent(row, f"feature {names.quoted(columns[column])} is infinite")
                blocks.append(Block(field, heading, columns, values))
        if named:
            names.check("features", named)
        return Features(blocks)

    def eligible(self) -> Bools | None:
        plan, request = self.plan, self.request
        arms = request.eligible[:]
        if not plan.arms:
            if arms or request.eligible_mask:
                raise InvalidEvent(0, "eligible: only a bandit pool has arms")
            return None
        if not arms and not request.eligible_mask:
            return np.broadcast_to(plan.offered, (self.count, plan.shape.options))
        columns = self.numbers("eligible", "arm", arms, plan.arms)
        eligible = np.zeros((self.count, plan.shape.options), bool)
        if request.eligible_mask:
            eligible[:, columns] = self.matrix("eligible_mask", bool, arms)
        else:
            eligible[:, columns] = True
            self.fingerprints += fingerprints("eligible_mask", np.ones((1, len(arms))), arms)
        eligible &= plan.offered
        return eligible
