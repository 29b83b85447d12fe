"""Several servers on one store."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import onlinesvc
from onlinesvc import Status
from onlinesvc.engine import changing
from onlinesvc.engine.settings import Update
from onlinesvc.engine.transactions import Transactions
from onlinesvc.store import turns
from onlinesvc.store.urls import open_store
from tests.redis_servers import wait_until
from tests.servers import ProcessServer, ThreadServer

HEDGE = {"experts": ["a", "b"], "rule": "hedge", "params": {"eta": 0.001}}


@pytest.fixture(scope="module")
def clients(svc, shared_store, tmp_path_factory):
    """Of a server in this process, and of one in another."""
    with (
        ProcessServer(tmp_path_factory.mktemp("replica"), shared_store) as server,
        onlinesvc.connect(server.address) as other,
    ):
        yield svc, other


def test_an_outcome_sent_at_once_to_another_server_finds_its_prediction(clients, name):
    one, other = (client.create_pool(name, **HEDGE) for client in clients)

    def send(event):
        one.predict(event, {"a": 0, "b": 1})
        return other.feedback(event, 0.0).status

    with ThreadPoolExecutor(25) as threads:
        assert list(threads.map(send, range(1000))) == [Status.APPLIED] * 1000


def test_two_servers_never_overwrite_each_other(clients, name):
    def send(client):
        pool = client.create_pool(name, **HEDGE)
        for _ in range(50):
            pool.feedback_many(pool.predict_many(None, [[0, 1]] * 10).ids, [0] * 10)

    with ThreadPoolExecutor() as threads:
        list(threads.map(send, clients))
    for client in clients:
        stats = client.pool(name).stats()
        assert (stats.resolved, stats.duplicates) == (1000, 0)
        assert stats.weights["a"] == pytest.approx(0.731059, abs=1e-6)


def test_work_that_outlasts_a_turn_gets_on_beside_a_fast_server(
    svc, shared_store, name, monkeypatch
):
    monkeypatch.setattr(turns, "LENGTH", 0.2)
    fast = svc.create_pool(name, **HEDGE)
    done = threading.Event()

    def hurry():
        count = 0
        while not done.is_set():
            count += bool(fast.predict(advice=[0, 1]))
        return count

    def slowly(pool):
        time.sleep(0.5)
        changing.update(pool, Update(memory=12_345))

    with ThreadPoolExecutor() as threads, closing(open_store(shared_store)) as store:
        hurried = threads.submit(hurry)
        try:
            wait_until(lambda: fast.stats().predicted, "the fast server to start")
            Transactions(store, name).run(slowly)
        finally:
            done.set()
    assert fast.stats().predicted == hurried.result()
    assert svc.pool(name).settings.memory == 12_345


def test_the_same_outcome_sent_to_both_servers_at_once_is_applied_once(clients, name):
    pools = [client.create_pool(name, **HEDGE) for client in clients]
    pools[0].predict_many(range(50), [[0, 1]] * 50)
    with ThreadPoolExecutor() as threads:
        for event in range(50):
            receipts = [threads.submit(pool.feedback, event, 0) for pool in pools]
            assert {r.result().status for r in receipts} == {Status.APPLIED, Status.DUPLICATE}


def test_silence_is_learned_once_although_both_servers_watch_the_clock(clients, name):
    pools = [client.create_pool(name, **HEDGE, unanswered=0, wait=0.1) for client in clients]
    for turn in range(40):
        pools[turn % 2].predict_many(None, [[0, 1]] * 25)
    wait_until(lambda: not pools[0].stats().pending, "every wait to end")
    stats = pools[1].stats()
    assert (stats.resolved, stats.expired) == (1000, 1000)
    assert stats.weights["a"] == pytest.approx(0.731059, abs=1e-6)


def test_a_pool_made_anew_through_one_server_is_new_to_the_other(clients, name):
    stale = clients[0].create_pool(name, **HEDGE)
    stale.predict("e", [0, 1])
    clients[1].delete_pool(name)
    clients[1].create_pool(name, **HEDGE)
    assert stale.predict("e", [2, 2]).value == 2
    clients[1].delete_pool(name)
    with pytest.raises(onlinesvc.NotFound):
        stale.predict("e", [2, 2])


def test_calls_go_round_two_addresses_and_carry_on_when_one_stops(tmp_path):
    """The servers have different stores here, so that an answer tells which one gave it."""
    with ThreadServer(f"sqlite:///{tmp_path}/a.db") as stays, ExitStack() as stack:
        stops = stack.enter_context(ThreadServer(f"sqlite:///{tmp_path}/b.db"))
        for server, name in ((stays, "stays"), (stops, "stops")):
            with onlinesvc.connect(server.address) as client:
                client.create_pool(name, experts=["a"])
        with onlinesvc.connect([stops.address, stays.address]) as client:
            wait_until(lambda: client.list_pools() != client.list_pools(), "both to connect")
            assert [client.list_pools() for _ in range(20)].count(["stays"]) == 10
            stack.close()
            assert [client.list_pools() for _ in range(20)] == [["stays"]] * 20
