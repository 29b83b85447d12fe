import asyncio
from collections import Counter

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc.engine.pool import SPACE
from onlinesvc.server import run
from onlinesvc.server.metrics import Meter
from onlinesvc.server.web import overview
from onlinesvc.store.redis.keys import keys
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.pages import scrape
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ThreadServer


@pytest.fixture
def server(tmp_path):
    with (
        ThreadServer(f"sqlite:///{tmp_path}/pools.db", http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as server.client,
    ):
        yield server


def by_pool(found, gauge):
    return {key[1]: value for key, value in found.items() if key[0] == f"pool_{gauge}"}


def test_calls_events_and_receipts_are_counted(server):
    pool = server.client.create_pool("p", experts=["a"])
    ids = [f"e{n}" for n in range(100)]
    pool.predict_many(ids, np.ones((100, 1)))
    pool.feedback_many([*ids, "unknown"], [1.0] * 99 + [np.nan, 1.0])
    pool.feedback("e0", 1.0)
    pool.feedback("e0", 2.0)
    pool.observe(["h1", "h2"], np.ones((2, 1)), [1.0, 1.0])
    server.client.create_pool("b", arms=["x", "y"], unanswered="ignore").choose_many(7)
    with pytest.raises(onlinesvc.NotFound):
        server.client.pool("missing")
    expected = {
        ("calls_total", "Predict", "OK"): 2,
        ("calls_total", "GetPool", "NOT_FOUND"): 1,
        ("call_seconds_count", "Feedback"): 3,
        ("call_seconds_bucket", "+Inf", "Feedback"): 3,
        ("events_total", "predicted"): 107,
        ("events_total", "observed"): 2,
        ("receipts_total", "APPLIED"): 99,
        **{("receipts_total", s): 1 for s in ("DUPLICATE", "CONFLICT", "WAITING", "INVALID")},
        ("receipts_total", "LATE"): 0,
        ("queue_bytes",): 0,
        ("store_up",): 1,
        ("store_writable",): 1,
        ("pools",): 2,
    }
    found = scrape(server.url)
    assert {key: found.get(key) for key in expected} == expected
    assert not [key for key in found if key[0].endswith("_created")]
    assert found["call_seconds_sum", "Feedback"] > 0


def test_each_request_on_a_stream_counts_as_a_call(server):
    server.client.create_pool("p", experts=["a"])
    requests = [
        pb.PredictRequest(pool=pool, ids=[f"e{n}"], experts=["a"], advice=[1])
        for n, pool in enumerate(["p", "missing", "p"])
    ]
    with grpc.insecure_channel(server.address) as channel:
        list(OnlineServiceStub(channel).StreamPredict(iter(requests)))
    found = scrape(server.url)
    assert [found["calls_total", "StreamPredict", s] for s in ("OK", "NOT_FOUND")] == [2, 1]
    assert found["call_seconds_count", "StreamPredict"] == 3
    assert found["events_total", "predicted"] == 2


@given(st.lists(st.lists(st.sampled_from(pb.Status.keys()[1:]), max_size=80), max_size=4))
def test_receipts_add_up_in_batches_of_any_size(batches):
    meter = Meter()
    for statuses in batches:
        meter.reply(pb.FeedbackResponse(statuses=statuses))
    [receipts] = [m for m in meter.registry.collect() if m.name == "onlinesvc_receipts"]
    counted = Counter({sample.labels["status"]: sample.value for sample in receipts.samples})
    assert counted == Counter(status for statuses in batches for status in statuses)


def test_only_the_fullest_pools_are_named_and_names_stay_text(server, monkeypatch):
    monkeypatch.setattr(overview, "_ROUND_SECONDS", 0)  # one pool for each scrape
    names = [f'{n} "}} 1 \\n # é' for n in range(1, overview.WORST + 5)]
    for pending, name in enumerate(names, 1):
        pool = server.client.create_pool(name, experts=["a"], max_pending=100)
        pool.predict_many(None, np.ones((pending, 1)))

    def after_a_round():
        return by_pool([scrape(server.url) for _ in names][-1], "pending_ratio")

    assert after_a_round() == {name: n / 100 for n, name in enumerate(names, 1) if n > 4}
    server.client.delete_pool(names[-1])
    server.client.pool(names[0]).update(max_pending=1)
    fullest = after_a_round()
    assert (fullest[names[0]], len(fullest)) == (1, overview.WORST)
    assert names[-1] not in fullest


def test_an_unread_stream_shows_its_backlog_and_lag(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "ingest", lambda *_: asyncio.sleep(0))
    with (
        RedisServer(tmp_path) as redis,
        ThreadServer(redis.url, http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as client,
    ):
        client.create_pool("p", experts=["a"])
        an_hour_ago = (redis.call("TIME")[0] - 3600) * 1000
        for number in (1, 2):
            entry = (f"{an_hour_ago}-{number}", "id", "e", "outcome", 1)
            redis.call("XADD", keys(SPACE + "p").feedback, *entry)
        found = scrape(server.url)
    assert by_pool(found, "stream_backlog") == {"p": 2}
    assert by_pool(found, "stream_lag_seconds")["p"] >= 3600


def test_a_call_whose_deadline_passes_is_counted(tmp_path):
    with (
        RedisServer(tmp_path) as redis,
        ThreadServer(redis.url, http="127.0.0.1:0") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        stub = OnlineServiceStub(channel)
        stub.ListPools(pb.Empty())
        redis.call("CLIENT", "PAUSE", 1500)
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            stub.ListPools(pb.Empty(), timeout=0.5)
        counted = ("calls_total", "ListPools", "CANCELLED")
        wait_until(lambda: scrape(server.url).get(counted) == 1, "the call to be counted")
