"""Outcomes appended to a pool's Redis stream."""

import time
from contextlib import closing

import pytest

import onlinesvc
from onlinesvc.store.redis import streams
from onlinesvc.store.urls import open_store
from tests.faults import append_outcomes, stream_of
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ThreadServer


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("streams")) as server:
        yield server


@pytest.fixture
def client(redis):
    with ThreadServer(redis.url) as server, onlinesvc.connect(server.address) as client:
        yield client


def drained(pool):
    wait_until(lambda: not pool.stats().backlog, "the stream to drain")
    return pool.stats()


def test_plain_entries_are_learned_and_removed(redis, client, name):
    pool = client.create_pool(name, experts=["a"], classes=["stay", "leave"])
    pool.predict_many(["e", "f"], {"a": ["stay", "stay"]})
    append_outcomes(redis, name, [("e", "leave"), ("e", "leave"), ("early", "stay")])
    stats = drained(pool)
    assert (stats.resolved, stats.duplicates, stats.waiting, stats.pending) == (1, 1, 1, 1)
    assert pool.event("e").outcome == "leave"
    assert redis.call("XLEN", stream_of(name)) == 0


def test_an_entry_may_name_a_series_and_a_time_in_place_of_an_id(redis, client, name):
    pool = client.create_pool(name, experts=["a"])
    pool.predict_many(list("efg"), [[0]] * 3, keys=["north", "north", ""], at="2027-03-01")
    redis.call("XADD", stream_of(name), "*", "at", "2027-03-01T00:00", "key", "north", "outcome", 4)
    redis.call("XADD", stream_of(name), "*", "at", "2027-03-01", "outcome", 5)
    assert drained(pool).resolved == 3
    assert pool.export()["outcome"].tolist() == [4, 4, 5]


def test_bad_entries_become_dead_letters_with_a_cause_and_stop_nothing(redis, client, name):
    pool = client.create_pool(name, experts=["a"])
    pool.predict_many(["e", "f"], [[0], [0]])
    bad = {
        'no field "outcome"': {"id": "f"},
        'no field "id"': {"outcome": 1},
        "UTF-8": {"id": b"\xff", "outcome": 1},
        "not a number": {"id": "f", "outcome": "soon"},
        "outcome:": {"id": "f", "outcome": "nan"},
        "is empty": {"id": "", "outcome": 1},
        "at most 256": {"id": "f", "outcome": "1" * 100_000},
        "another outcome": {"id": "e", "outcome": 2},
    }
    with redis.client() as raw:
        for fields in [{"id": "e", "outcome": 1}, *bad.values(), {"id": "f", "outcome": 3, "x": 1}]:
            raw.xadd(stream_of(name), fields)
        assert drained(pool).resolved == 2
        letters = raw.xrange(stream_of(name).replace(":feedback", ":dead"))
    assert len(letters) == len(bad)
    for cause in bad:
        assert any(cause in fields[b"cause"].decode() for _, fields in letters), cause


def test_outcomes_appended_before_their_pool_exists_are_kept(redis, client, name):
    append_outcomes(redis, name, [("e", 1)])
    pool = client.create_pool(name, experts=["a"])
    pool.predict("e", [0])
    assert drained(pool).resolved == 1


@pytest.mark.parametrize("unanswered", ["ignore", 0])
def test_expiry_never_overtakes_outcomes_that_a_dead_server_had_taken(
    redis, name, unanswered, monkeypatch
):
    monkeypatch.setattr(streams, "ABANDONED", 3600)
    with ThreadServer(redis.url) as server, onlinesvc.connect(server.address) as client:
        pool = client.create_pool(name, experts=["a"], wait=3600, unanswered=unanswered)
        pool.predict_many(["taken", "unread", "late", "silent"], [[0]] * 4)
    predicted = time.time()
    append_outcomes(redis, name, [("taken", 1)])
    with closing(open_store(redis.url)) as store:
        while not store.inbox().take(f"pool:{name}", 1):
            pass
    append_outcomes(redis, name, [("unread", 1)])
    wait = time.time() - predicted + 0.5
    with ThreadServer(redis.url) as server, onlinesvc.connect(server.address) as client:
        pool = client.pool(name)
        pool.update(wait=max(wait, time.time() - pool.event("taken").time), confirm=True)
        time.sleep(wait)
        append_outcomes(redis, name, [("late", 1)])
        wait_until(lambda: pool.stats().late, "the late outcome")
        stats = pool.stats()
        assert stats.expired == 0
        assert stats.backlog >= 1
        assert stats.lag >= wait
        monkeypatch.setattr(streams, "ABANDONED", 0.1)
        wait_until(lambda: not (pool.stats().pending + pool.stats().held), "expiry")
        states = {id_: pool.event(id_).state for id_ in ("taken", "unread", "late", "silent")}
        ended = "expired" if unanswered == "ignore" else "defaulted"
        assert states == {"taken": "resolved", "unread": "resolved", "late": ended, "silent": ended}
        assert pool.event("taken").outcome == 1


def test_outcomes_wait_in_the_stream_while_redis_is_full(redis, client, name, monkeypatch, caplog):
    monkeypatch.setattr(streams, "ABANDONED", 0.1)
    pool = client.create_pool(name, experts=["a"])
    pool.predict("e", [0])
    with redis.client() as raw, raw.pipeline() as at_once:
        at_once.xadd(stream_of(name), {"id": "e", "outcome": 1}).config_set(
            "maxmemory", 1
        ).execute()
    try:
        wait_until(lambda: "is full" in caplog.text, "the server to find Redis full")
        assert (pool.stats().backlog, pool.stats().resolved) == (1, 0)
    finally:
        redis.call("CONFIG", "SET", "maxmemory", 0)
    assert drained(pool).resolved == 1


def test_a_backlog_does_not_stop_expiry_on_a_full_redis(redis, client, name, monkeypatch):
    monkeypatch.setattr(streams, "ABANDONED", 0.1)
    pool = client.create_pool(name, experts=["a"], wait=1)
    pool.predict_many(["answered", "silent"], [[0], [0]])
    with redis.client() as raw, raw.pipeline() as at_once:
        at_once.xadd(stream_of(name), {"id": "answered", "outcome": 1})
        at_once.config_set("maxmemory", 1).execute()
    try:
        wait_until(lambda: not pool.stats().pending, "the expiry", 10)
        assert (drained(pool).resolved, pool.stats().expired) == (1, 1)
    finally:
        redis.call("CONFIG", "SET", "maxmemory", 0)


def test_an_entry_may_revise_or_retract_a_span_of_time(redis, client, name):
    pool = client.create_pool(name, experts=["a"])
    for day in (["mon"], ["tue-1", "tue-2"], ["wed"]):
        pool.observe(day, [[0]] * len(day), [1] * len(day))
        time.sleep(0.01)
    tuesday, wednesday = (pool.event(id_).time - 0.002 for id_ in ("tue-1", "wed"))
    span = ("since", tuesday, "until", wednesday)
    redis.call("XADD", stream_of(name), "*", *span, "revise", 1, "outcome", 7)
    redis.call("XADD", stream_of(name), "*", "since", wednesday, "by", "predicted", "retract", 1)
    redis.call("XADD", stream_of(name), "*", *span, "outcome", 8)
    redis.call("XADD", stream_of(name), "*", "since", "soon", "retract", 1)
    assert (drained(pool).revised, pool.stats().retracted) == (2, 1)
    assert [pool.event(id_).outcome for id_ in ("mon", "tue-2", "wed")] == [1, 7, None]
    assert redis.call("XLEN", stream_of(name).replace(":feedback", ":dead")) == 2
