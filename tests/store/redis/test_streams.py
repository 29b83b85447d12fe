import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from onlinesvc.store.redis import streams
from tests.redis_servers import RedisServer
from tests.store.spaces import numbered, write

STREAM, DEAD = "onlinesvc:{pool:load}:feedback", "onlinesvc:{pool:load}:dead"
SPACE = "pool:load"


@pytest.fixture(params=["server", "cluster"])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def url(backend):
    return backend.url


@pytest.fixture
def inbox(store):
    return store.inbox()


@pytest.fixture
def producer(backend):
    """A client of the node that has the stream."""
    for node in getattr(backend, "nodes", [backend]):
        with node.client() as client:
            try:
                client.xlen(STREAM)
            except redis.ResponseError:
                continue
            yield client


def add(producer, count):
    with producer.pipeline(transaction=False) as pipeline:
        for n in range(count):
            pipeline.xadd(STREAM, {"id": f"e{n}", "outcome": n})
        return [name.decode() for name in pipeline.execute()]


def test_sqlite_has_no_inbox(tmp_path, opened):
    assert opened(f"sqlite:///{tmp_path}/a.db").inbox() is None


def test_looking_at_a_missing_stream_creates_nothing(inbox, producer):
    assert inbox.ready([SPACE], 0.01) == inbox.ready([], 0) == inbox.take(SPACE, 10) == []
    assert inbox.backlog(SPACE) == (0, None)
    assert producer.dbsize() == 0


def test_entries_come_in_order_and_stay_until_finished(inbox, producer):
    names = add(producer, 5)
    first, rest = inbox.take(SPACE, 2), inbox.take(SPACE, 10)
    assert [entry.id for entry in first + rest] == names
    assert first[1].fields == {b"id": b"e1", b"outcome": b"1"}
    assert first[0].time == pytest.approx(time.time(), abs=60)
    inbox.finish(SPACE, rest, {})
    assert inbox.backlog(SPACE) == (2, first[0].time)
    inbox.finish(SPACE, first, {})
    assert inbox.backlog(SPACE) == (0, None)
    assert producer.xpending(STREAM, "onlinesvc")["pending"] == 0


def test_finishing_in_any_order_leaves_exactly_the_unread_entries(inbox, producer):
    names = add(producer, 300)
    inbox.finish(SPACE, inbox.take(SPACE, 120), {})
    inbox.finish(SPACE, inbox.take(SPACE, 120)[::-1], {})
    assert [name.decode() for name, _ in producer.xrange(STREAM)] == names[240:]


def test_ready_waits_for_the_one_busy_stream_of_many(inbox, producer):
    later = threading.Timer(0.05, add, (producer, 1))
    later.start()
    assert inbox.ready([f"pool:{n}" for n in range(1000)] + [SPACE], 30) == [SPACE]
    later.join()


def test_a_key_of_another_type_does_not_stop_other_streams(inbox, producer):
    producer.set(STREAM, "oops")
    assert inbox.ready([SPACE], 0) == []


def test_a_dead_servers_entries_are_taken_over(inbox, producer, url, opened, monkeypatch):
    monkeypatch.setattr(streams, "ABANDONED", 600)
    monkeypatch.setattr(streams, "_REST", 600)
    names = add(producer, 3)
    opened(url).inbox().take(SPACE, 3)
    assert inbox.take(SPACE, 10) == []
    assert inbox.ready([SPACE], 0) == []  # or a server would spin on them
    monkeypatch.setattr(streams, "ABANDONED", 0)
    names += add(producer, 2)
    assert [entry.id for entry in inbox.take(SPACE, 4)] == names[:4]


def test_racing_servers_share_the_entries(producer, url, opened, monkeypatch):
    monkeypatch.setattr(streams, "ABANDONED", 600)
    names = add(producer, 2000)

    def drain(inbox):
        seen = []
        while entries := inbox.take(SPACE, 100):
            inbox.finish(SPACE, entries, {})
            seen += [entry.id for entry in entries]
        return seen

    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(drain, [opened(url).inbox() for _ in range(3)]))
    assert sorted(name for share in shares for name in share) == sorted(names)


def test_a_bad_entry_becomes_one_dead_letter_with_its_cause(inbox, producer):
    bad = producer.xadd(STREAM, {b"id": b"\xff"}).decode()
    entries = inbox.take(SPACE, 10)
    for _ in range(2):
        inbox.finish(SPACE, entries, {bad: "no outcome"})
    [(_, fields)] = producer.xrange(DEAD)
    assert fields == {b"id": b"\xff", b"entry": bad.encode(), b"cause": b"no outcome"}


def test_dead_letters_are_bounded_and_any_number_can_be_finished(inbox, producer, monkeypatch):
    monkeypatch.setattr(streams, "DEAD_LETTERS", 50)
    names = add(producer, 8100)
    names.append(producer.xadd(STREAM, numbered(5000)).decode())
    inbox.finish(SPACE, inbox.take(SPACE, 10_000), dict.fromkeys(names, "bad"))
    assert (producer.xlen(STREAM), producer.xlen(DEAD)) == (0, 50)


def test_deleting_a_space_deletes_its_streams(store, inbox, producer):
    write(store, SPACE)
    names = add(producer, 2)
    entries = inbox.take(SPACE, 2)
    inbox.finish(SPACE, entries[:1], {names[0]: "bad"})
    store.delete(SPACE)
    inbox.finish(SPACE, entries[1:], {names[1]: "bad"})
    assert producer.dbsize() == 0


def test_a_full_redis_can_be_drained(tmp_path, opened):
    with RedisServer(tmp_path) as server, server.client() as producer:
        inbox, names = opened(server.url).inbox(), add(producer, 3)
        producer.config_set("maxmemory", 1)
        inbox.finish(SPACE, inbox.take(SPACE, 10), {names[0]: "bad"})
        assert (producer.xlen(STREAM), producer.xlen(DEAD)) == (0, 1)


def test_entries_flow_at_each_step_of_moving_a_slot(cluster, opened):
    inbox = opened(cluster.url).inbox()
    with redis.RedisCluster("127.0.0.1", cluster.nodes[0].port, protocol=2) as producer:
        producer.xadd(STREAM, {"id": "first"})
        for _ in cluster.move_slot(STREAM):
            producer.xadd(STREAM, {"id": "next"})
            assert inbox.ready([SPACE], 0) == [SPACE]
            inbox.finish(SPACE, inbox.take(SPACE, 1), {})
            assert inbox.backlog(SPACE)[0] == 1
