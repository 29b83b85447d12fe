"""Outcomes count exactly once, whatever is killed or cut off."""

import pytest

import onlinesvc
from onlinesvc import Status
from tests import faults
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer


@pytest.mark.parametrize("route", faults.ROUTES)
def test_nothing_is_lost_or_counted_twice_among_kills_and_cut_replies(tmp_path, route):
    found = faults.run(
        tmp_path, route, events=12_000, batch=100, legs=3, revisions=3 * (route != "streams")
    )
    assert found.failures == []
    assert len(+found.faults) == {"sqlite": 3, "redis": 5, "streams": 4}[route]
    assert found.stats.duplicates > 1_000


@pytest.mark.parametrize("cut", ["server", "redis"])
def test_a_call_whose_reply_is_cut_off_after_the_commit_counts_once(tmp_path, cut):
    with (
        RedisServer(tmp_path) as redis,
        faults.Proxy(redis.port, faults.is_commit_reply) as behind,
        ThreadServer(f"redis://{behind.address}") as server,
        faults.Proxy(server.address.split(":")[1], faults.is_grpc_reply) as before,
        onlinesvc.connect(before.address) as client,
    ):
        proxy = before if cut == "server" else behind
        pool = client.create_pool("p", experts=["a", "b"], rule="hedge", params={"eta": 1})
        proxy.armed = True
        made = pool.predict(advice=[0, 1])
        proxy.armed = True
        assert pool.feedback(made.id, 0).status == Status.DUPLICATE  # the first try was committed
        stats = pool.stats()
        assert (proxy.cuts, made.value, stats.predicted, stats.resolved) == (2, 0.5, 1, 1)
        assert stats.weights["a"] == pytest.approx(0.731059, abs=1e-6)
