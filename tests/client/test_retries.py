"""Deadlines, and calls that are tried again."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import onlinesvc
from tests.faults import Proxy, is_grpc_reply
from tests.redis_servers import free_port
from tests.servers import ThreadServer


@pytest.fixture
def proxy(address):
    with Proxy(address.split(":")[1], is_grpc_reply) as proxy:
        yield proxy


def test_a_call_waits_for_a_server_that_is_starting(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with onlinesvc.connect(address) as client, ThreadPoolExecutor() as threads:
        with pytest.raises(onlinesvc.Unavailable, match=address):
            onlinesvc.connect(address, timeout=1).list_pools()
        waiting = threads.submit(client.list_pools)
        with ThreadServer(f"sqlite:///{tmp_path}/pools.db", listen=address):
            assert waiting.result() == []


def test_a_server_that_says_nothing_costs_only_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with onlinesvc.connect(address, timeout=0.1) as client, pytest.raises(onlinesvc.Timeout):
            client.list_pools()


def test_every_change_is_made_once_when_its_reply_is_lost(proxy):
    def cut(call, *arguments, **named):
        proxy.armed = True
        return call(*arguments, **named)

    with onlinesvc.connect(proxy.address) as client:
        pool = cut(client.create_pool, "p", experts=["a", "b"])
        cut(pool.add, "c")
        cut(pool.retire, "b")
        ids = cut(pool.predict_many, None, [[0, 1]] * 5).ids
        cut(pool.feedback_many, ids, [1] * 5)
        cut(pool.observe, None, [[0, 1]] * 3, [1] * 3)
        stats = pool.stats()
    assert (proxy.cuts, pool.experts, stats.predicted, stats.resolved) == (6, ["a", "c"], 8, 8)


def test_gathered_tasks_are_each_served_once_when_a_reply_is_lost(proxy):
    async def test():
        async with onlinesvc.connect_async(proxy.address) as client:
            pool = await client.create_pool("p", experts=["a"])
            first, *rest = [asyncio.create_task(pool.predict(advice=[n])) for n in range(50)]
            await first
            proxy.armed = True
            values = [result.value for result in await asyncio.gather(*rest)]
            return values, (await pool.stats()).predicted

    assert asyncio.run(test()) == (pytest.approx(range(1, 50)), 50)
    assert proxy.cuts == 1


def test_a_closed_client_says_so(address):
    with onlinesvc.connect(address) as client:
        pool = client.create_pool("p", experts=["a"])
    with pytest.raises(onlinesvc.Refused, match="closed"):
        pool.predict("e", [1])


def test_an_infinite_timeout_never_passes(address):
    with onlinesvc.connect(address, timeout=float("inf")) as client:
        assert client.create_pool("p", experts=["a"]).predict("e", [1]).value == 1
