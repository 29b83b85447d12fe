"""The calls that are one transaction on one pool."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.api.messages import outcomes, request, write
from onlinesvc.core.types import Floats
from onlinesvc.engine import feedback, lookup, observe, serving, statistics
from onlinesvc.engine.actuals import actuals
from onlinesvc.engine.pool import Pool
from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb


class Call(NamedTuple):
    serve: Callable[[Pool, Any], Any]  # from the request to the reply
    writes: bool = False
    pool: Callable[[Any], str] = lambda message: str(message.pool)


def predict(pool: Pool, message: pb.PredictRequest) -> pb.PredictResponse:
    return write(pb.PredictResponse(), serving.predict(pool, request(message)))


def give_feedback(
    pool: Pool, message: pb.FeedbackRequest, arrived: Floats | None = None
) -> pb.FeedbackResponse:
    if message.ids and (message.at or message.keys):
        raise InvalidInput("give the ids of the events, or their times and keys, not both")
    if message.at:
        receipts = actuals(pool, message.at[:], message.keys[:], outcomes(message), arrived)
    else:
        receipts = feedback.feedback(pool, message.ids[:], outcomes(message), arrived)
    return write(pb.FeedbackResponse(), receipts)


def _observe(pool: Pool, message: pb.ObserveRequest) -> pb.ObserveResponse:
    rows = request(message.events), outcomes(message), np.array(message.rounds, np.int64)
    load = observe.Load(*rows, message.source, message.offset, message.mark)
    return write(pb.ObserveResponse(), observe.observe(pool, load))


def _reading(reply: Callable[[], Any], look: Callable[[Pool, Any], Any]) -> Call:
    return Call(lambda pool, message: write(reply(), look(pool, message)))


CALLS = {
    "Predict": Call(predict, writes=True),
    "Feedback": Call(give_feedback, writes=True),
    "Observe": Call(_observe, writes=True, pool=lambda message: str(message.events.pool)),
    "GetPool": _reading(pb.Pool, lambda pool, _: pool.plan.settings),
    "GetPosition": _reading(pb.Position, lambda pool, it: observe.position(pool, it.source)),
    "GetStats": _reading(pb.Stats, lambda pool, it: statistics.stats(pool, it.key)),
    "GetEvent": _reading(pb.Event, lambda pool, it: lookup.event(pool, it.id)),
    "ListEvents": _reading(pb.EventPage, lambda p, it: lookup.list_events(p, it.cursor, it.advice)),
    "Review": _reading(pb.ReviewPage, lambda pool, it: lookup.review(pool, it.cursor, it.limit)),
}
