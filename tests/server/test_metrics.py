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
from onlinesvc.server.web import gauges, overview
from onlinesvc.store.redis.keys import keys
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests import staged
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
    monkeypatch.setattr(gauges, "NAMED", 10)
    monkeypatch.setattr(overview, "_WAIT_SECONDS", 0)  # the rest is read in the background
    names = [f'{n} "}} 1 \\n # é' for n in range(1, 15)]
    for pending, name in enumerate(names, 1):
        pool = server.client.create_pool(name, experts=["a"], max_pending=100)
        pool.predict_many(None, np.ones((pending, 1)))

    def fullest():
        return by_pool(scrape(server.url), "pending_ratio")

    expected = {name: n / 100 for n, name in enumerate(names, 1) if n > 4}
    wait_until(lambda: fullest() == expected, "a round of the pools")
    server.client.delete_pool(names[-1])
    server.client.pool(names[0]).update(max_pending=1)
    del expected[names[-1]]
    wait_until(lambda: fullest() == expected | {names[0]: 1}, "another round")


def test_a_scrape_stops_growing_and_a_new_fault_does_not_hide_behind_old_ones(server, monkeypatch):
    monkeypatch.setattr(gauges, "NAMED", 3)
    sizes = set()
    for number in range(8):
        staged.full(server.client, f"p{number}")
        wait_until(lambda n=number: scrape(server.url)["faulty_pools", "full"] == n + 1, "a count")
        found = {key: value for key, value in scrape(server.url).items() if "pool" in key[0]}
        assert found["pool_fault", "full", f"p{number}"] == 1
        assert found["pool_weight", "a", f"p{number}"] == 1
        sizes.add(len(found))
    assert len(sizes) == 3


def test_a_pools_quality_is_that_of_its_statistics(server):
    pool = staged.healthy(server.client, "p", 600, intervals=[0.9])
    pool.feedback_many(["unknown", "bad"], [1.0, np.inf])
    server.client.create_pool("b", arms=["x", "y"], unanswered="ignore")
    wait_until(lambda: scrape(server.url)["pools_checked",] == 2, "both pools")
    found, stats = scrape(server.url), pool.stats()
    expected = {
        ("pool_recent_loss", "p"): stats.recent_loss,
        ("pool_recent_mean_loss", "p"): stats.recent_mean_loss,
        ("pool_weight", "gam", "p"): stats.weights["gam"],
        ("pool_coverage", "0.9", "p"): stats.covered[0.9],
        ("pool_arm_share", "x", "b"): 0.5,
        ("pool_events_total", "learned", "p"): 600,
        ("pool_waiting_outcomes", "p"): 1,
        ("pool_unused_outcomes_total", "invalid", "p"): 1,
        ("pool_silent_experts", "p"): 0,
    }
    assert {key: found.get(key) for key in expected} == pytest.approx(expected)
    assert not np.isnan(list(found.values())).any()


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
