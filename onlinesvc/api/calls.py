"""The calls that are one transaction on one pool."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.api.messages import outcomes, request, write
from onlinesvc.engine import backfill, intake, lookup, observe, serving, statistics
from onlinesvc.engine.pool import Pool
from onlinesvc.v1 import service_pb2 as pb

_DETAILS = attrgetter(*intake.Report._fields[4:])


class Call(NamedTuple):
    serve: Callable[[Pool, Any], Any]  # from the request to the reply
    writes: bool = False
    pool: Callable[[Any], str] = lambda message: str(message.pool)


def predict(pool: Pool, message: pb.PredictRequest) -> pb.PredictResponse:
    return write(pb.PredictResponse(), serving.predict(pool, request(message)))


def give_feedback(pool: Pool, message: pb.FeedbackRequest) -> pb.FeedbackResponse:
    named = message.ids[:], message.at[:], message.keys[:]
    report = intake.Report(*named, outcomes(message), *_DETAILS(message))
    return write(pb.FeedbackResponse(), intake.receive(pool, report))


def _observe(pool: Pool, message: pb.ObserveRequest) -> pb.ObserveResponse:
    rows = request(message.events), outcomes(message), np.array(message.rounds, np.int64)
    load = observe.Load(*rows, message.source, message.offset, message.mark)
    return write(pb.ObserveResponse(), observe.observe(pool, load))


def _backfill(pool: Pool, message: pb.PredictRequest) -> pb.BackfillResponse:
    return write(pb.BackfillResponse(), backfill.backfill(pool, request(message)))


def _reading(reply: Callable[[], Any], look: Callable[[Pool, Any], Any]) -> Call:
    return Call(lambda pool, message: write(reply(), look(pool, message)))


CALLS = {
    "Predict": Call(predict, writes=True),
    "Feedback": Call(give_feedback, writes=True),
    "Observe": Call(_observe, writes=True, pool=lambda message: str(message.events.pool)),
    "Backfill": Call(_backfill, writes=True),
    "GetPool": _reading(pb.Pool, lambda pool, _: pool.plan.config.shown()),
    "GetPosition": _reading(pb.Position, lambda pool, it: observe.position(pool, it.source)),
    "GetStats": _reading(pb.Stats, lambda pool, it: statistics.stats(pool, it.key)),
    "GetEvent": _reading(pb.Event, lambda pool, it: lookup.event(pool, it.id)),
    "ListEvents": _reading(pb.EventPage, lambda p, it: lookup.list_events(p, it.cursor, it.advice)),
    "Review": _reading(pb.ReviewPage, lambda pool, it: lookup.review(pool, it.cursor, it.limit)),
}
