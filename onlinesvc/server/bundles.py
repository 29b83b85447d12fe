"""Answering a bundle: small requests for many pools, each as soon as it completes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from time import perf_counter
from typing import Any

from onlinesvc import wire
from onlinesvc.errors import InvalidInput
from onlinesvc.server.failures import explained
from onlinesvc.server.metrics import Meter
from onlinesvc.server.streams import submitted, withdraw
from onlinesvc.v1 import service_pb2 as pb

# A bundle and its replies are held until its slowest request ends, outside the queues' budget.
EVENTS, BYTES = 1_000, 4 << 20
_RESPONSE_BYTES = 1 << 20  # past this, further replies go in the next response

Reply = asyncio.Future[Any]


async def answer(
    bundle: pb.BundleRequest, submit: Callable[[Any], Reply], meter: Meter
) -> AsyncIterator[pb.BundleResponse]:
    """Each request is metered as the `Predict` or `Feedback` that it stands for."""
    started, requests, predictions = perf_counter(), _requests(bundle), len(bundle.predict)
    predict, feedback = meter.calls["Predict"], meter.calls["Feedback"]
    unanswered: dict[Reply, int] = {}  # with the position of each
    done: list[Reply] = []
    stirred = asyncio.Event()

    def note(future: Reply) -> None:
        done.append(future)
        stirred.set()

    try:
        for position, request in enumerate(requests):
            future = submitted(submit, request)
            unanswered[future] = position
            future.add_done_callback(note)
        while unanswered:
            if not done:
                stirred.clear()
                await stirred.wait()
            done.sort(key=unanswered.__getitem__, reverse=True)
            response, size = pb.BundleResponse(), 0
            while done and size < _RESPONSE_BYTES:
                position = unanswered.pop(future := done.pop())
                response.positions.append(position)
                replies: Any = response.predict if position < predictions else response.feedback
                if error := future.exception():
                    failure = wire.failure_of(explained(error))
                    reply, status = replies.add(failure=failure), failure.status
                else:
                    reply, status = future.result(), "OK"
                    replies.append(reply)
                    meter.reply(reply)
                (predict if position < predictions else feedback).finish(status, started)
                size += reply.ByteSize()
            yield response
    finally:
        for future, position in unanswered.items():
            withdraw(future)
            (predict if position < predictions else feedback).finish("CANCELLED", started)


def _requests(bundle: pb.BundleRequest) -> list[Any]:
    if len(bundle.predict) + len(bundle.feedback) <= EVENTS and bundle.ByteSize() <= BYTES:
        requests: list[Any] = [*bundle.predict, *bundle.feedback]
        if sum(map(wire.events, requests)) <= EVENTS:
            return requests
    raise InvalidInput(
        f"a bundle holds at most {EVENTS:,} events and {BYTES >> 20} MB; send larger requests "
        "by themselves"
    )
