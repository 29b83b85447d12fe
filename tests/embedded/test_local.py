import inspect
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onlinesvc
from onlinesvc import Status, wire
from onlinesvc.api.calls import CALLS
from onlinesvc.embedded.link import LocalLink


def test_it_has_every_method_of_a_client_and_every_call_but_the_streams():
    assert issubclass(onlinesvc.local, onlinesvc.Client)
    calls = {*CALLS, *dict(inspect.getmembers(LocalLink))}
    streams = {"StreamPredict", "StreamFeedback", "Bundle"}
    assert {m.name for m in wire.SERVICE.methods} - calls == streams


@pytest.mark.parametrize("classes", [[], ["no", "yes"]])
def test_it_gives_the_numbers_of_a_server(svc, name, classes):
    random = np.random.default_rng(0)
    advice, outcomes = random.random((200, 3)), random.integers(2, size=200)
    found = []
    with onlinesvc.local() as here:
        for client in (here, svc):
            pool = client.create_pool(name, experts=["a", "b", "c"], classes=classes)
            for rows in np.arange(200).reshape(-1, 20):
                pool.predict_many(rows, advice[rows], keys=rows % 3)
                pool.feedback_many(rows, np.take(classes or [0, 1], outcomes[rows]))
            found.append((pool.stats().weights, pool.stats(1).loss, pool.event(150).served[2:]))
    assert found[0] == found[1]


def test_memory_is_private_and_a_store_keeps_state(tmp_path):
    for url, kept in (("memory://", []), (f"sqlite:///{tmp_path}/pools.db", ["p"])):
        with onlinesvc.local(url) as svc:
            pool = svc.create_pool("p", experts=["a"])
            pool.predict("e", [1])
            pool.writer().send("e", 2)
        with pytest.raises(onlinesvc.Refused, match="closed"):
            pool.stats()
        with onlinesvc.local(url) as svc:
            assert svc.list_pools() == kept
            assert [svc.pool(name).stats().resolved for name in kept] == [1] * len(kept)


def test_waits_end_with_no_server_even_after_a_restart(tmp_path):
    url = f"sqlite:///{tmp_path}/pools.db"
    with onlinesvc.local(url) as svc:
        pool = svc.create_pool("p", arms=["a"], unanswered=0, wait=0.05)
        pool.choose("first")
        time.sleep(0.06)
        assert pool.stats().resolved == 1
        pool.choose("second")
    time.sleep(0.06)
    with onlinesvc.local(url) as svc:
        assert svc.pool("p").feedback("second", 1).status is Status.LATE
        assert svc.pool("p").stats().resolved == 2


def test_threads_share_it_and_it_shares_a_store_with_a_server(svc, shared_store, name):
    served = svc.create_pool(name, experts=["a"])
    with onlinesvc.local(shared_store) as here, ThreadPoolExecutor(4) as threads:
        pools = [served, here.pool(name)]

        def play(number):
            pools[number % 2].predict(number, [1])
            return pools[number // 2 % 2].feedback(number, 1).status

        assert set(threads.map(play, range(100))) == {Status.APPLIED}
        assert pools[1].stats().resolved == 100


def test_it_keeps_and_hosts_models():
    with onlinesvc.local() as svc:
        model = svc.push_model({"kind": "river", "model": "linear_model.LinearRegression"}, "line")
        pool = svc.create_pool("p", experts={"line": model})
        pool.observe(range(300), None, np.full(300, 2.0), features={"x": np.ones(300)})
        assert pool.predict(features={"x": 1}).value == pytest.approx(2, abs=0.1)
        assert b"LinearRegression" in svc.download_model(model)
        with pytest.raises(onlinesvc.Refused, match="in use"):
            svc.delete_model(model)
        svc.delete_pool("p")
        svc.delete_model(model)
        assert svc.list_models() == []
