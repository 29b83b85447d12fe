import lzma
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc.engine import history
from onlinesvc.engine.pool import SPACE
from onlinesvc.server.web.dashboard import PAGE
from onlinesvc.server.web.views import ROWS
from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store
from onlinesvc.v1.stored_pb2 import Config
from tests import staged
from tests.pages import get, scrape
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ProcessServer, ThreadServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('web')}/pools.db"
    with (
        ThreadServer(store, http="127.0.0.1:0", http_names="server-1, Other.test") as server,
        onlinesvc.connect(server.address) as server.client,
    ):
        server.client.create_pool("first", experts=["a"])
        server.store = store
        yield server


def test_readiness_follows_the_store_and_liveness_does_not(tmp_path):
    with (
        RedisServer(tmp_path) as redis,
        ThreadServer(redis.url, http="127.0.0.1:0") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        check = health_pb2_grpc.HealthStub(channel).Check
        for change, status in [(redis.kill, 503), (redis.start, 200)]:
            change()
            wait_until(lambda s=status: get(server.url, "/readyz").status == s, "readiness")
            reply = check(health_pb2.HealthCheckRequest())
            assert (reply.status == reply.SERVING) == (status == 200)
            assert scrape(server.url)["store_up",] == (status == 200)
            assert get(server.url, "/api/pools").status == status
            assert get(server.url, "/healthz").status == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *(
            (host, 200)
            for host in ("localhost:1", "127.0.0.1", "[::1]:1", "server-1:1", "OTHER.test")
        ),
        *(
            (host, 403)
            for host in ("site.test:1", "localhost.site.test", "127.0.0.1.test", "", "[")
        ),
    ],
)
def test_with_no_token_only_known_names_are_answered(server, host, status):
    for path in ("/", "/api/pools", "/metrics"):
        assert get(server.url, path, {"Host": host}).status == status


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_another_site_may_only_link_to_the_page(server, site):
    def status(path, destination):
        return get(server.url, path, {"Sec-Fetch-Site": site, "Sec-Fetch-Dest": destination}).status

    assert status("/", "document") == 200
    assert status("/", "iframe") == status("/api/pools", "empty") == 403
    assert status("/metrics", "document") == status("/dashboard.js", "script") == 403


@pytest.mark.parametrize("path", ["/", "/api/pools", "/api/pool", "/nothing"])
def test_every_answer_forbids_framing_sharing_and_caching(server, path):
    headers = get(server.url, path, {"Origin": "http://site.test"}).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    assert not [name for name in headers if name.lower().startswith("access-control")]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
def test_the_port_only_reads(server, method):
    assert get(server.url, "/api/pool", method=method, pool="first").status == 405


@given(
    st.sampled_from(["/api/pools", "/api/pool", "/api/event", "/api/keys"]),
    st.dictionaries(st.sampled_from(["pool", "key", "event", "find", "page", "start"]), st.text()),
)
def test_no_query_is_a_server_error(server, path, query):
    assert get(server.url, path, **{"pool": "first"} | query).status in (200, 400, 404)


def test_pools_are_listed_a_page_at_a_time(server):
    names = [f"Paged-{number:03}" for number in range(PAGE + 3)]
    for name in reversed(names):
        server.client.create_pool(name, experts=["a"])
    pages = [get(server.url, "/api/pools", find="pAGED", page=n).json() for n in (1, 2, 99)]
    assert [row["name"] for page in pages[:2] for row in page["rows"]] == names
    assert (pages[0]["total"], pages[0]["pages"], len(pages[0]["rows"])) == (PAGE + 3, 2, PAGE)
    assert pages[2] == pages[1]
    server.client.pool(names[-1]).predict("e", {"a": 1.0})
    server.client.delete_pool(names[-2])
    rows = get(server.url, "/api/pools", find="paged", page=2).json()["rows"]
    assert [(row["name"], row["pending"]) for row in rows] == [(names[-3], 0), (names[-1], 1)]


def test_a_token_for_some_pools_sees_and_counts_only_those():
    everything, some = "all-0123456789abcdef", "ads-0123456789abcdef"
    tokens = f"{everything}, {some} for ads-*"
    with (
        ThreadServer("memory://", http="127.0.0.1:0", admin_token=tokens) as server,
        onlinesvc.connect(server.address, token=everything) as client,
    ):
        for name in ("ads-1", "other"):
            staged.full(client, name)
        headers = {"Authorization": f"Bearer {some}"}
        listed = get(server.url, "/api/pools", headers).json()
        assert (len(listed["rows"]), listed["total"], listed["faulty"]) == (1, 1, 1)
        for path in ("/api/pool", "/api/event", "/api/keys"):
            assert get(server.url, path, headers, pool="ads-1", event="e").status == 200
            assert get(server.url, path, headers, pool="other", event="e").status == 403


def test_a_pool_that_cannot_be_read_hides_no_other(server):
    configs = {"odd-damaged": b"\xff", "odd-newer": Config(format=999).SerializeToString()}
    with closing(open_store(server.store)) as store:
        for name, config in configs.items():
            store.commit(SPACE + name, None, Changes({"config": config}))
    server.client.create_pool("odd-sound", experts=["a"])
    server.client.list_pools()
    faults = [
        str(row["faults"]) for row in get(server.url, "/api/pools", find="odd").json()["rows"]
    ]
    assert ["cannot be read" in fault for fault in faults] == [True, True, False]
    assert "format version 999" in faults[1]
    assert scrape(server.url)["store_up",] == 1


def test_pools_that_release_0_1_0_stored_are_shown_with_their_events(tmp_path):
    stored = Path(__file__).parents[1] / "format/v1/pools.db.xz"
    (tmp_path / "pools.db").write_bytes(lzma.decompress(stored.read_bytes()))
    with (
        ThreadServer(f"sqlite:///{tmp_path}/pools.db", http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as client,
    ):
        for name in client.list_pools():
            pool, view = client.pool(name), get(server.url, "/api/pool", pool=name).json()
            if learned := pool.stats().resolved:
                assert view["figures"]["loss"]["x"][-1] == learned
            assert "nan" not in view["verdict"]
            first = pool.export()["id"][0]
            assert get(server.url, "/api/event", pool=name, event=first).json()["id"] == first


def traces(view, figure):
    return {trace["name"]: trace["y"] for trace in view["figures"][figure]["data"]}


def test_the_charts_end_at_the_pools_statistics_and_outlast_a_change_of_experts(server):
    pool = server.client.create_pool("charted", experts=["a", "b"], rule="hedge")
    for turn in range(6):
        if turn == 3:
            pool.add("c")
            pool.retire("b")
        advice = {name: np.full(10, 1.0 + (turn >= 3)) for name in pool.experts}
        pool.observe([f"{turn}-{n}" for n in range(10)], advice, np.zeros(10))
    view, stats = get(server.url, "/api/pool", pool="charted").json(), pool.stats()
    weights, losses = traces(view, "weights"), traces(view, "loss")
    assert [*weights] == ["a", "b (retired)", "c"]
    assert weights["c"][:3] == [0, 0, 0]
    assert weights["c"][-1] == pytest.approx(stats.weights["c"])
    assert losses["all events"][-1] == pytest.approx(stats.loss)
    assert losses["lately"][-1] == pytest.approx(stats.recent_loss)
    assert losses["the plain mean, lately"][-1] == pytest.approx(stats.recent_mean_loss)
    limit = (stats.bound or stats.certificate).value
    assert traces(view, "regret")["guarantee"][-1] == pytest.approx(limit)


def test_history_and_tables_are_bounded(server, monkeypatch):
    monkeypatch.setattr(history, "POINTS", 4)
    pool = server.client.create_pool("wide", experts=[f"x{n}" for n in range(3 * ROWS)])
    for turn in range(9):
        pool.observe([f"{turn}-{n}" for n in range(8)], np.ones((8, 3 * ROWS)), np.zeros(8))
    view = get(server.url, "/api/pool", pool="wide").json()
    assert view["figures"]["loss"]["x"] == [48, 56, 64, 72]
    event = get(server.url, "/api/event", pool="wide", event="0-0").json()
    for experts in (view["experts"], event["experts"]):
        assert (len(experts["rows"]), experts["total"]) == (ROWS, 3 * ROWS)
    assert event["weighted"] == pytest.approx(1)


def test_an_event_shows_each_experts_probability_of_what_was_served(server):
    classes = server.client.create_pool("classes", experts=["a", "b", "c"], classes=["x", "y"])
    classes.predict("e", {"a": [0.1, 0.9], "b": [0.5, 0.5]})
    classes.feedback("e", "x")
    view = get(server.url, "/api/event", pool="classes", event="e").json()
    assert (view["answer"], view["outcome"], view["asleep"]["rows"]) == ("y", "x", ["c"])
    assert [row["advice"] for row in view["experts"]["rows"]] == pytest.approx([0.9, 0.5])

    classes.update(confidence=0.9)
    classes.predict("f", {"a": [0.2, 0.8]})
    view = get(server.url, "/api/event", pool="classes", event="f").json()
    assert (view["answer"], view["advice_is"]) == ("unsure", "Probability of y")
    assert view["weighted"] == pytest.approx(0.8)

    arms = server.client.create_pool(
        "arms", arms=["x", "y"], experts=["a"], rule="exp4", unanswered="ignore"
    )
    choice = arms.choose("e", advice={"a": [0.25, 0.75]})
    arms.retire(choice.arm)
    arms.add(choice.arm)
    view = get(server.url, "/api/event", pool="arms", event="e").json()
    assert (view["answer"], view["probability"]) == (choice.arm, choice.probability)
    assert view["weighted"] == pytest.approx({"x": 0.25, "y": 0.75}[choice.arm])
    assert view["outcome"] is None


def test_a_taken_port_is_refused_with_the_way_out(server, tmp_path):
    second = ThreadServer(f"sqlite:///{tmp_path}/pools.db", http=server.url.removeprefix("http://"))
    with pytest.raises(onlinesvc.Unavailable, match="--http off"), second:
        pass


def test_a_server_that_has_shown_its_pages_is_small(tmp_path):
    with ProcessServer(tmp_path, f"sqlite:///{tmp_path}/pools.db") as server:
        for path in ("/", "/metrics", "/api/pools", "/charts.js"):
            assert get(server.url, path).status == 200
        assert server.megabytes() < 250  # Numba and the compiled rules are over half of it
        assert server.stop() == 0


def test_the_server_imports_no_heavy_library():
    code = (
        "import sys, onlinesvc.cli.main, onlinesvc.server.run, onlinesvc.analysis.charts;"
        "onlinesvc.analysis.charts.script(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "scipy.linalg", "river"} & {*loaded}
