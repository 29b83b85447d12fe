"""Single calls to many pools, which travel in bundles."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc.client import bundles
from onlinesvc.client.channel import Connection
from onlinesvc.errors import Overloaded, Unavailable
from onlinesvc.server import bundles as served
from onlinesvc.server.metrics import Meter
from onlinesvc.server.pools import Pools
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.faults import Proxy, is_grpc_reply
from tests.redis_servers import wait_until
from tests.servers import ThreadServer

NAMES = [f"p{number}" for number in range(24)]


@pytest.fixture(scope="module")
def server():
    with ThreadServer("memory://") as server, onlinesvc.connect(server.address) as client:
        for name in NAMES:
            client.create_pool(name, experts=["a"], rule="hedge")
        yield server


@pytest.fixture
def methods(monkeypatch):
    """How many calls of each method the clients have made."""
    counts, start = Counter(), Connection.start

    def counted(self, method, *rest):
        counts[method] += 1
        return start(self, method, *rest)

    monkeypatch.setattr(Connection, "start", counted)
    return counts


@pytest.fixture
def troubles(monkeypatch):
    """By pool: what the server does with a request, in place of its work."""
    by_pool, submit = {}, Pools.submit

    def troubled(self, name, task, *rest, **named):
        if isinstance(task, pb.PredictRequest) and name in by_pool:
            return by_pool[name]()
        return submit(self, name, task, *rest, **named)

    monkeypatch.setattr(Pools, "submit", troubled)
    return by_pool


def with_pools(address, test):
    async def run():
        async with onlinesvc.connect_async(address) as client:
            return await test([await client.pool(name) for name in NAMES])

    return asyncio.run(run())


def test_a_lone_call_is_a_plain_one(server, methods):
    with onlinesvc.connect(server.address) as client:
        for name in NAMES:
            pool = client.pool(name)
            pool.feedback(pool.predict(None, [1]).id, 1.0)
    assert methods == dict.fromkeys(["GetPool", "Predict", "Feedback"], len(NAMES))


def test_each_task_gets_its_own_answer_or_error(server, methods):
    async def play(pool, number):
        served = await pool.predict(None, [number if number % 10 else float("inf")])
        return served.value, (await pool.feedback(served.id, 1.0)).status.name

    async def test(pools):
        calls = [play(pools[number % len(pools)], number) for number in range(100)]
        return await asyncio.gather(*calls, return_exceptions=True)

    for number, result in enumerate(with_pools(server.address, test)):
        if number % 10:
            assert result == (pytest.approx(number), "APPLIED")
        else:
            assert isinstance(result, onlinesvc.InvalidInput)
    assert methods["Bundle"]


def test_a_slow_pool_holds_up_no_thread_but_its_own(server, methods, troubles):
    def hang():
        held.append(asyncio.get_running_loop().create_future())
        return held[-1]

    held = []
    troubles |= dict.fromkeys(NAMES[::2], hang)
    with onlinesvc.connect(server.address) as client, ThreadPoolExecutor(len(NAMES)) as threads:
        pools = [client.pool(name) for name in NAMES]
        calls = [threads.submit(pool.predict, None, [at]) for at, pool in enumerate(pools)]
        assert [call.result().value for call in calls[1::2]] == list(range(1, len(NAMES), 2))
        wait_until(lambda: len(held) == len(NAMES) // 2, "the slow requests")
        assert not any(call.done() for call in calls[::2])
        for future in held:
            future.get_loop().call_soon_threadsafe(
                future.set_result, pb.PredictResponse(values=[7])
            )
        assert {call.result().value for call in calls[::2]} == {7}
    assert methods["Bundle"]


def test_a_request_has_its_own_deadline_and_is_then_withdrawn(server, troubles, monkeypatch):
    def hang():
        held.append(asyncio.get_running_loop().create_future())
        return held[-1]

    async def test(pools):
        hasty = pools[0].predict(None, [1], timeout=0.5)
        results = await asyncio.gather(hasty, pools[1].predict(None, [2]), return_exceptions=True)
        await asyncio.to_thread(wait_until, lambda: held[0].cancelled(), "the withdrawal", 10)
        return results

    held, troubles["p0"] = [], hang
    monkeypatch.setattr(bundles, "_FEW", 0)
    late, answered = with_pools(server.address, test)
    assert isinstance(late, onlinesvc.Timeout)
    assert answered.value == 2


def test_a_request_that_is_shed_is_sent_again_and_one_that_breaks_harms_no_other(
    server, troubles, monkeypatch
):
    def shed():
        del troubles["p0"]
        raise Overloaded("full")

    def broken():
        (future := asyncio.get_running_loop().create_future()).set_exception(KeyError("secret"))
        return future

    async def test(pools):
        calls = [pool.predict(None, [3]) for pool in pools[:3]]
        return await asyncio.gather(*calls, return_exceptions=True)

    troubles |= {"p0": shed, "p1": broken}
    monkeypatch.setattr(bundles, "_FEW", 0)
    again, failed, plain = with_pools(server.address, test)
    assert (again.value, plain.value, type(failed)) == (3, 3, onlinesvc.Error)
    assert "secret" not in str(failed)


def test_a_pool_that_is_down_makes_no_other_fall_back(server, troubles):
    def down():
        raise Unavailable("its shard is down")

    async def test(pools):
        lost, answers = asyncio.create_task(pools[0].predict(None, [1], fallback=9.0)), []
        while not lost.done():
            calls = [pool.predict(None, [1], fallback=9.0) for pool in pools[1:3]]
            answers += await asyncio.gather(*calls)
        return await lost, [*answers, await pools[1].predict(None, [1], fallback=9.0)]

    troubles["p0"] = down
    lost, others = with_pools(server.address, test)
    assert (lost.value, lost.fallback) == (9, True)
    assert not any(answer.fallback for answer in others)


def test_each_request_is_served_once_when_a_bundles_reply_is_lost(server, monkeypatch):
    async def test(pools):
        before = [(await pool.stats()).predicted for pool in pools]
        proxy.armed = True
        answers = await asyncio.gather(*(pool.predict(None, [5]) for pool in pools))
        after = [(await pool.stats()).predicted - 1 for pool in pools]
        assert ({answer.value for answer in answers}, after) == ({5}, before)

    monkeypatch.setattr(bundles, "_FEW", 0)
    with Proxy(server.address.split(":")[1], is_grpc_reply) as proxy:
        with_pools(proxy.address, test)
    assert proxy.cuts == 1


@pytest.mark.parametrize(
    "requests",
    [
        [pb.PredictRequest()] * 1_001,
        [pb.PredictRequest(ids=["e"] * 1_001)],
        [pb.PredictRequest(blobs=[bytes(4 << 20)])],
    ],
)
def test_a_bundle_past_a_limit_is_refused(server, requests):
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as caught:
        list(OnlineServiceStub(channel).Bundle(pb.BundleRequest(predict=requests)))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@given(*[st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 1, 800_000])), max_size=6)] * 2)
def test_every_request_is_answered_once_and_metered_whatever_its_turn(predictions, outcomes):
    """Each request says after how many turns it ends, and how long its reply is; 0 fails."""

    async def serve(request):
        turns, length = plans[int(request.pool)]
        for _ in range(turns):
            await asyncio.sleep(0)
        if not length:
            raise Overloaded(request.pool)
        if isinstance(request, pb.PredictRequest):
            return pb.PredictResponse(failed=[request.pool], classes=["c" * length])
        return pb.FeedbackResponse(causes=[request.pool])

    async def test():
        answering = served.answer(bundle, lambda one: asyncio.create_task(serve(one)), meter)
        return [response async for response in answering]

    plans, bundle, meter = predictions + outcomes, pb.BundleRequest(), Meter()
    for at in range(len(plans)):
        (bundle.predict if at < len(predictions) else bundle.feedback).add(pool=str(at))
    found = []
    for response in asyncio.run(test()):
        assert response.ByteSize() < 2 << 20
        said = [one.failed or [one.failure.message] for one in response.predict]
        said += [one.causes or [one.failure.message] for one in response.feedback]
        assert [int(pool) for [pool] in said] == response.positions
        found += response.positions
    assert sorted(found) == list(range(len(plans)))
    for method, some in {"Predict": predictions, "Feedback": outcomes}.items():
        counted = meter.registry.get_sample_value(
            "onlinesvc_calls_total", {"method": method, "status": "OK"}
        )
        assert counted == sum(length > 0 for _, length in some)
