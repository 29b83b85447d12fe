"""Answers while the service is down."""

import asyncio
import math
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import Status
from onlinesvc.client import fallback
from onlinesvc.client.channel import Connection
from onlinesvc.client.standby import Standby
from onlinesvc.v1 import service_pb2 as pb
from tests.faults import Proxy, _hang_up
from tests.redis_servers import free_port, wait_until
from tests.servers import ThreadServer

TITLE = {"arms": ["long", "short", "odd"], "unanswered": 0, "wait": 600}


class Valve(Proxy):
    """It holds back `requests` or `replies` while that event is cleared."""

    def __init__(self, address):
        super().__init__(address.split(":")[1], None)
        self.requests, self.replies = threading.Event(), threading.Event()
        self.open()

    def open(self):
        self.requests.set()
        self.replies.set()

    def __exit__(self, *_):
        self.open()
        super().__exit__()

    def _pump(self, source, sink, replies):
        with suppress(OSError):
            while chunk := source.recv(1 << 18):
                (self.replies if replies else self.requests).wait()
                sink.sendall(chunk)
        _hang_up(source)
        _hang_up(sink)


@pytest.fixture
def valve(address):
    with Valve(address) as valve:
        yield valve


@pytest.fixture
def direct(address):
    with onlinesvc.connect(address) as client:
        yield client


@pytest.fixture
def nowhere(monkeypatch):
    """A client of a port on which nothing listens yet."""
    monkeypatch.setattr("onlinesvc.client.link.PATIENCE", 0.1)
    address = f"127.0.0.1:{free_port()}"
    with onlinesvc.connect(address) as client:
        client.address = address
        yield client


@pytest.fixture
def tried(monkeypatch):
    """The calls that have been put on a channel."""
    calls, start = [], Connection.start

    def noting(self, method, *others):
        calls.append(method)
        return start(self, method, *others)

    monkeypatch.setattr(Connection, "start", noting)
    return calls


def recovered(pool):
    wait_until(lambda: not pool.choose(fallback="short", timeout=5).fallback, "a draw")


@pytest.mark.parametrize("held", ["replies", "requests"])
def test_a_draw_that_came_too_late_is_retracted_unasked(valve, direct, tried, held):
    with onlinesvc.connect(valve.address) as client:
        pool = client.create_pool("p", **TITLE)
        assert not pool.choose("before", fallback="short").fallback
        getattr(valve, held).clear()
        late = pool.choose("late", fallback="short", timeout=0.3)
        assert (late.arm, late.fallback, math.isnan(late.probability)) == ("short", True, True)
        assert pool.choose_many(["unsent"], fallback="short").arms == ["short"]
        assert tried.count("Predict") == 2  # the last did not wait
        valve.open()
        elsewhere = direct.pool("p")
        wait_until(lambda: not pool._standby.owed, "the retraction")
        elsewhere.choose("late")  # if the server dropped it, it may yet come by another
        assert elsewhere.event("late").state == "retracted"
        receipts = elsewhere.feedback_many(["late", "unsent"], [1, 1])
        assert receipts.statuses == [Status.CONFLICT, Status.WAITING]
        with pool.writer() as writer:
            writer.send("late", 1)
        recovered(pool)
        pool.choose("unsent")
        stats = pool.stats()
        assert (stats.held, stats.resolved, stats.retracted, stats.pending) == (0, 0, 2, 2)
        assert not {"late", "unsent"} & set(pool.export()["id"])


def test_a_reward_never_overtakes_the_retraction(valve, direct, monkeypatch):
    monkeypatch.setattr("onlinesvc.client.outage.Monitor.wake", lambda _: None)
    with onlinesvc.connect(valve.address) as client:
        pool = client.create_pool("p", arms=["x", "y"], unanswered="ignore")
        valve.replies.clear()
        assert pool.choose_many(["a", "b"], fallback="x", timeout=0.3).fallback.all()
        direct.pool("p").choose_many(["a", "b"])
        valve.open()
        assert pool.feedback("a", 1.0).status == Status.CONFLICT
    stats = direct.pool("p").stats()
    assert (stats.resolved, stats.retracted) == (0, 2)


def test_an_id_that_comes_again_loses_what_is_in_doubt_and_keeps_what_was_learned(valve, direct):
    elsewhere = direct.create_pool("p", arms=["x", "y"], unanswered="ignore")
    elsewhere.choose_many(["learned", "open"])
    elsewhere.feedback("learned", 1)
    with onlinesvc.connect(valve.address) as client:
        pool = client.pool("p", fallback="x")
        valve.requests.clear()
        pool.choose("first", timeout=0.3)
        assert pool.choose_many(["learned", "open", "new"]).fallback.all()
        elsewhere.feedback_many(["open", "new"], [1, 1])
        elsewhere.choose("new")
        valve.open()
    states = [elsewhere.event(id_).state for id_ in ("learned", "open", "new")]
    assert states == ["resolved", "retracted", "retracted"]


ENDING = """
import sys, onlinesvc
pool = onlinesvc.connect(sys.argv[1]).pool("p")
print(flush=True), input()
print(pool.choose("late", fallback="short", timeout=0.3).fallback, flush=True)
"""


@pytest.mark.parametrize("back", [True, False])
def test_a_program_that_ends_retracts_or_says_what_is_left(valve, direct, back):
    pool = direct.create_pool("p", **TITLE)
    patience = "import onlinesvc.client.outage as it; it.PATIENCE = 0.2" * (not back)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", patience + ENDING, valve.address]
    with subprocess.Popen(command, text=True, **pipes) as program:
        program.stdout.readline()
        (valve.replies if back else valve.requests).clear()
        print(file=program.stdin, flush=True)
        assert program.stdout.readline() == "True\n"
        if back:
            valve.open()
        said = program.stderr.read()
    assert (program.returncode, 'retract them: "late"' in said) == (0, not back)
    if back:
        pool.choose("late")
        assert pool.event("late").state == "retracted"


def test_tasks_and_threads_all_get_an_answer_and_recover(valve, direct):
    async def use():
        async with onlinesvc.connect_async(valve.address, timeout=0.5) as client:
            pool = await client.pool("p", fallback="short")
            valve.replies.clear()
            answers = await asyncio.gather(*(pool.choose(f"t{n}") for n in range(30)))
            answers += await pool.choose_many(["m"])
            valve.open()
            while (await pool.choose(timeout=5)).fallback:
                await asyncio.sleep(0.02)
            return answers

    elsewhere = direct.create_pool("p", **TITLE)
    answers = asyncio.run(use())
    with onlinesvc.connect(valve.address) as client, ThreadPoolExecutor(8) as threads:
        pool = client.pool("p", fallback="short")
        valve.replies.clear()
        answers += threads.map(lambda n: pool.choose(n, timeout=0.3), range(40))
        valve.open()
        recovered(pool)
    assert {(one.arm, one.fallback) for one in answers} == {("short", True)}
    elsewhere.feedback_many([one.id for one in answers], [1] * len(answers))
    assert elsewhere.stats().held == 0


def test_a_blend_uses_the_weights_that_were_read_in_the_background(tmp_path, monkeypatch):
    monkeypatch.setattr("onlinesvc.client.standby._STALE", 0.1)
    store = f"sqlite:///{tmp_path}/pools.db"
    with ThreadServer(store) as server:
        client = onlinesvc.connect(server.address)
        pool = client.create_pool("p", experts=["a", "b"], rule="hedge", fallback=True)
        pool.observe(None, [[0, 1]] * 3, [0.25] * 3)
        served = pool.predict(None, [10, 20])
        wait_until(lambda: pool._standby.weights.get("a", 0) > 0.51, "the weights")
    with client:
        blended = pool.predict("e", [10, 20])
        assert (blended.value, blended.fallback) == (pytest.approx(served.value), True)
        assert (served.fallback, served.value < 14.9) == (False, True)
        batch = client.pool("p", fallback=True).predict_many(None, [[10, 20], [None, 3]])
        assert batch.values == pytest.approx([served.value, 3])
        assert batch[1].asleep == ("a",)
        assert pool.predict(None, [10, 20], fallback=0.0).value == 0
        with pytest.raises(onlinesvc.Unavailable):
            pool.predict("e", [10, 20], fallback=False, timeout=0.05)
        with ThreadServer(store, listen=server.address):
            wait_until(lambda: not pool.predict("e", [10, 20]).fallback, "the server")
            assert pool.feedback("e", 11).status == Status.APPLIED


def test_a_program_may_start_while_the_service_is_down(nowhere, tmp_path):
    made = nowhere.create_pool("made", **TITLE, fallback="short")
    found, load = nowhere.pool("made", fallback="odd"), nowhere.pool("load", fallback=61.0)
    assert (made.choose("v").arm, found.choose_many(2).arms) == ("short", ["odd"] * 2)
    assert nowhere.pool("other", fallback="x").choose_many(2).arms == ["x"] * 2
    assert load.predict(None, [1, 3]).value == load.predict_many(None, [[1, 3]]).values[0] == 61
    with pytest.raises(onlinesvc.Unavailable, match="not known yet"):
        load.predict(None, {"a": 1}, fallback=True)
    with ThreadServer(f"sqlite:///{tmp_path}/pools.db", listen=nowhere.address):
        nowhere.create_pool("load", experts=["a", "b"])
        wait_until(lambda: "made" in nowhere.list_pools(), "the pool to be made unasked")
        assert found.stats().predicted == 0
        recovered(made)
        made.choose("w")
        assert made.feedback("w", 1).status == Status.APPLIED
        assert load.predict(None, [1, 3]).value == pytest.approx(2)
        with pytest.raises(onlinesvc.NotFound):
            nowhere.pool("other", fallback="x")


def test_a_start_that_the_server_would_have_refused_is_refused_later(nowhere, tmp_path):
    pool = nowhere.create_pool("p", arms=["x"], fallback="x")
    assert pool.choose().fallback
    server = ThreadServer(f"sqlite:///{tmp_path}/pools.db", listen=nowhere.address)
    with server, pytest.raises(onlinesvc.InvalidInput, match="silence"):
        wait_until(lambda: not pool.choose().fallback, "the refusal")


def test_only_the_requests_that_were_not_answered_fall_back(svc, name):
    pool = svc.create_pool(name, experts=["a"], max_pending=20_000, intervals=[0.9])
    batch = pool.predict_many(None, np.arange(20_005.0)[:, None], fallback=True)
    assert np.flatnonzero(batch.fallback).tolist() == list(range(20_000, 20_005))
    assert batch.values == pytest.approx(range(20_005))
    assert np.isnan(batch[-1].intervals[0.9]).all()
    assert svc.create_pool(f"{name}.2", experts=["a"]).predict(None, [1], fallback=0).value == 1


def test_an_arm_that_is_not_eligible_is_never_the_fallback(nowhere):
    pool = nowhere.create_pool("p", **TITLE, fallback="short")
    eligible = [["long", "short"], ["odd"]]
    assert pool.choose_many(2, eligible=eligible).arms == ["short", "odd"]
    pool._standby.weights = {"long": 0.1, "short": 0.2, "odd": 0.7}
    assert pool.choose(eligible=["long", "odd"]).arm == "odd"
    assert pool.choose_many(2, current=["long", None], fallback=True).arms == ["long", "odd"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, {"a": 1, "b": 5, "c": None}),
        ({"classes": ["n", "y"]}, {"a": [0.9, 0.1], "b": "y", "c": 0.3}),
        ({"classes": list("xyz"), "confidence": 0.9}, {"a": {"z": 0.6, "x": 0.4}, "b": "y"}),
        ({"quantiles": [0.1, 0.4, 0.9]}, {"a": [1, 2, 7], "b": [0, 5, 6]}),
    ],
)
def test_a_blend_by_the_prior_is_what_a_new_pool_serves(nowhere, settings, advice):
    settings = {"experts": list("abc"), **settings}
    settings |= {} if "quantiles" in settings else {"prior": [5, 3, 2], "rule": "hedge"}
    with onlinesvc.local() as client:
        served = client.create_pool("p", **settings, fallback=True).predict("e", advice)
    blended = nowhere.create_pool("p", **settings, fallback=True).predict("e", advice)
    assert (served.fallback, blended.fallback) == (False, True)
    for field in ("value", "label", "probabilities", "asleep", "unsure", "quantiles"):
        assert getattr(blended, field) == pytest.approx(getattr(served, field), nan_ok=True)


def test_a_blend_keeps_to_caps_and_costs_and_leaves_detectors_out(nowhere):
    pool = nowhere.create_pool(
        "p",
        experts={"old": None, "canary": None, "shadow": None, "hosted": "m"},
        detectors=["forest"],
        classes=["legit", "fraud"],
        caps={"canary": 0.1, "shadow": 0},
        costs={"fraud": 20},
        fallback=True,
    )
    answer = pool.predict(None, {"old": 0.0, "canary": 1.0, "shadow": 1.0, "forest": 7.5})
    assert (answer.probabilities["fraud"], answer.label) == (pytest.approx(0.1), "fraud")
    assert answer.asleep == ("hosted", "forest")
    with pytest.raises(onlinesvc.Unavailable, match="no advice to blend"):
        pool.predict(None, {"shadow": 1.0, "canary": 1.0})
    with pytest.raises(onlinesvc.InvalidInput, match='"old": it is not probabilities'):
        pool.predict(None, {"old": 7.0})
    assert pool.predict(None, features={"x": 1}, fallback="legit").label == "legit"


@given(st.lists(st.tuples(st.floats(1e-12, 1), st.floats(0.01, 1)), min_size=1, max_size=6))
def test_capped_shares_sum_to_one_within_their_caps(experts):
    weights, caps = np.array(experts).T[:, None]
    caps[0, 0] = 1
    shares = fallback._capped(weights, caps)
    assert shares.sum() == pytest.approx(1)
    assert (shares <= caps + 1e-12).all()


def test_a_wrong_fallback_shows_while_the_service_is_up(svc, name):
    title, load = svc.create_pool(name, **TITLE), svc.create_pool(f"{name}.2", experts=["a"])
    for call, message in [
        (lambda: title.choose(fallback="shrot"), 'did you mean "short"'),
        (lambda: title.choose_many(2, fallback=["short"] * 2), "one answer"),
        (lambda: load.predict(None, [1], fallback="a"), "or a number"),
        (lambda: load.predict(None, features={"x": 1}, fallback=True), "no advice"),
        (lambda: load.predict(None, {"b": 1}, fallback=True), 'no expert "b"'),
    ]:
        with pytest.raises(onlinesvc.InvalidInput, match=message):
            call()
    assert title.stats().predicted == load.stats().predicted == 0


def test_a_server_that_never_answers_is_waited_for_once_by_all_pools(tried):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = onlinesvc.connect(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        pools = [client.create_pool(name, **TITLE, fallback="short") for name in "pq"]
        assert [pool.choose(timeout=600).arm for pool in pools] == ["short"] * 2
        client.close()
    assert "Predict" not in tried


def test_closing_while_the_weights_are_read_warns_of_nothing(address, caplog, monkeypatch):
    async def refresh(standby, call):
        begun.set()
        closed.wait(30)
        await call("GetPool", pb.PoolName(pool=standby.name))

    begun, closed = threading.Event(), threading.Event()
    monkeypatch.setattr(Standby, "_refresh", refresh)
    with onlinesvc.connect(address) as client:
        client.create_pool("p", experts=["a"], fallback=True)
        assert begun.wait(30)
        background = client._link._here().monitor._thread
    closed.set()
    background.join()
    assert "fallback" not in caplog.text
