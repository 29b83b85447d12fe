"""The bidirectional gRPC streams."""

import asyncio
import itertools
import time

import grpc
import pytest

from onlinesvc.errors import Unavailable
from onlinesvc.server import streams
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.redis_servers import wait_until


@pytest.fixture
def stub(svc):
    with grpc.insecure_channel(svc.address) as channel:
        yield OnlineServiceStub(channel)


def event(pool, id_, advice=1.0):
    return pb.PredictRequest(pool=pool, ids=[str(id_)], experts=["a"], advice=[advice])


def test_replies_come_in_order_across_pools_and_a_refusal_stops_nothing(svc, stub, name):
    names = [svc.create_pool(f"{name}-{n}", experts=["a"]).name for n in range(3)]
    requests = [event(names[n % 3], n, n) for n in range(900)]
    requests[0].pool, requests[20].pool, requests[30].advice[0] = "nowhere", "", float("inf")
    requests[40].ClearField("ids")
    replies = list(stub.StreamPredict(iter(requests)))
    failed = {n: r.failure.status for n, r in enumerate(replies) if r.HasField("failure")}
    assert failed == {0: "NOT_FOUND"} | dict.fromkeys([20, 30, 40], "INVALID_ARGUMENT")
    values = [value for reply in replies for value in reply.values]
    assert values == pytest.approx([n for n in range(900) if n not in failed])


def test_outcomes_on_a_stream_are_taken_in_its_order(svc, stub, name):
    svc.create_pool(name, experts=["a"]).predict_many(range(100), [[0]] * 100)
    requests = [
        pb.FeedbackRequest(pool=name, ids=[str(n)], **outcome)
        for n in range(100)
        for outcome in ({"labels": ["x"]}, {"values": [1]}, {"labels": ["1"]}, {"values": [2]})
    ]
    statuses = [reply.statuses[0] for reply in stub.StreamFeedback(iter(requests))]
    assert statuses == [pb.INVALID, pb.APPLIED, pb.DUPLICATE, pb.CONFLICT] * 100


def test_a_sender_that_never_reads_is_held_back(svc, name):
    pool = svc.create_pool(name, experts=["a"], classes=range(1000))
    sent = itertools.count()

    def endless():  # each request is 2,560 bytes of ids, and each reply 80 KB
        ids = [f"{number:0256}" for number in range(10)]
        for _ in sent:
            yield pb.PredictRequest(pool=name, ids=ids, experts=["a"], votes=["0"] * 10)

    def settled():
        before = repr(sent)
        time.sleep(0.4)
        return repr(sent) == before and pool.stats().predicted

    with grpc.insecure_channel(svc.address) as channel:
        replies = OnlineServiceStub(channel).StreamPredict(endless())
        wait_until(settled, "flow control to stop the sender")
        assert next(sent) * 2_560 < 64 << 20
        assert len(next(replies).labels) == 10
        replies.cancel()
    assert pool.predict("after", {"a": "1"}).label == "1"


class Feed:
    """Endless requests for `pipelined`, and the futures that it is given for them."""

    def __init__(self, reply_values=1, answer=True):
        self.futures, self._answer = [], answer
        self._reply = pb.PredictResponse(values=[0.5] * reply_values)

    async def requests(self):
        while True:
            yield event("p", "e")

    def submit(self, _):
        self.futures.append(asyncio.get_running_loop().create_future())
        if self._answer or len(self.futures) == 1:
            self.futures[-1].set_result(self._reply)
        return self.futures[-1]

    async def after_two_replies_are_asked_for(self, stopping=None):
        replies = streams.pipelined(self.requests(), self.submit, pb.PredictResponse, stopping)
        await anext(replies)
        second = asyncio.ensure_future(anext(replies))
        await asyncio.sleep(0.01)
        return replies, second


@pytest.mark.parametrize(("values", "most"), [(1, streams.WINDOW_REQUESTS), (140_000, 4)])
def test_unread_replies_are_bounded_in_number_and_in_bytes(values, most):
    async def test():
        feed = Feed(values)
        replies, _ = await feed.after_two_replies_are_asked_for()
        assert len(feed.futures) == 1 + most
        await replies.aclose()

    asyncio.run(test())


def test_a_stream_that_breaks_withdraws_its_requests():
    async def test():
        feed = Feed(answer=False)
        _, second = await feed.after_two_replies_are_asked_for()
        second.cancel()
        await asyncio.sleep(0.01)
        assert {future.cancelled() for future in feed.futures[1:]} == {True}
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(test())


def test_a_stopping_server_answers_all_that_it_has_read_and_then_ends_the_stream():
    async def test():
        feed, stopping = Feed(), asyncio.Event()
        replies, _ = await feed.after_two_replies_are_asked_for(stopping)
        stopping.set()
        await asyncio.sleep(0.01)
        for _ in feed.futures[2:]:
            await anext(replies)
        with pytest.raises(Unavailable):
            await anext(replies)

    asyncio.run(test())
