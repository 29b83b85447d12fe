"""What every store does, on each real one."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from onlinesvc.errors import AlreadyExists
from onlinesvc.store import turns
from onlinesvc.store.contract import Changes, Commit, Conflict
from onlinesvc.store.urls import open_store
from tests.redis_servers import wait_until
from tests.store.spaces import (
    LARGE,
    SMALL,
    durable,
    either_size,
    gather,
    increment,
    numbered,
    write,
)


def test_a_missing_space_reads_as_empty_and_is_not_created(store):
    version, now, records = store.read("p", ["a"])
    assert (version, records) == (None, [None])
    assert now == pytest.approx(time.time(), abs=60)
    with store.turn("p"), pytest.raises(Conflict):
        store.commit("p", "stale", Changes({"a": b"1"}))
    assert list(store.dump("p")) == []
    assert store.spaces() == {}
    assert not store.delete("p")


def test_a_commit_is_seen_by_another_server(store, other):
    made = store.commit("p", None, Changes({"a": b"\0\xff", "empty": b""}))
    seen = other.read("p", ["a", "empty", "b", "a"])
    assert seen.version == made.version
    assert seen.records == [b"\0\xff", b"", None, b"\0\xff"]


@either_size
def test_a_stale_version_writes_nothing(store, ballast):
    first = write(store, records={"a": b"1"})
    second = write(store, records={"a": b"2"} | ballast)
    for stale in (first, None):
        with pytest.raises(Conflict):
            store.commit("p", stale, Changes({"b": b"3"} | ballast, ["a"]))
    assert store.read("p", ["a", "b"])._replace(now=0) == (second, 0, [b"2", None])


def test_commits_made_together_succeed_or_fail_alone(store):
    versions = {space: write(store, space) for space in "pqr"} | {"q": "stale", "new": None}
    commits = [Commit(s, v, Changes({"a": s.encode()})) for s, v in versions.items()]
    p, q, r, new = store.commit_all(commits)
    assert isinstance(q, Conflict)
    seen = [store.read(space, ["a"]) for space in versions]
    assert [one.records for one in seen] == [[b"p"], [None], [b"r"], [b"new"]]
    assert [seen[n].version for n in (0, 2, 3)] == [p.version, r.version, new.version]
    assert set(store.spaces()) == set(versions)
    assert store.commit_all([]) == []


def test_a_version_never_comes_back(store):
    old = write(store)
    store.load("p", list(store.dump("p")), replace=True)
    restored = store.read("p").version
    assert store.delete("p")
    assert len({old, restored, write(store)}) == 3


@either_size
def test_a_commit_may_be_far_larger_than_a_lua_call(store, ballast):
    records = numbered(10_001)
    write(store, records=records | ballast)
    assert store.read("p", list(records)).records == [*records.values()]
    write(store, records=ballast, dropped_records=list(records))
    assert gather(store.dump("p")) == ballast


def test_names_stay_text(store):
    names = ["", "p", "{p}", "p}:data", "%7Bp%7D", "%", "a b\r\n*", "'; DROP--", "é😀", 'q"\\', "1"]
    for n, name in enumerate(names):
        write(store, name, records={name: b"r"}, due=n / 3)
    assert store.spaces() == {name: n / 3 for n, name in enumerate(names)}
    for name in names:
        assert gather(store.dump(name)) == {name: b"r"}


def test_each_commit_replaces_the_due_time(store):
    for due in (1798873730.1234567, 0.0, None):
        write(store, due=due)
        assert store.spaces() == {"p": due}


texts = st.sampled_from(["version", "due", "1", "01", "1e3", "null"]) | st.text(
    st.characters(exclude_categories=["Cc", "Cs"]), max_size=3
)
values = st.none() | st.binary(max_size=4) | st.just(LARGE["ballast"])


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.dictionaries(texts, values, max_size=4), min_size=1, max_size=6))
def test_a_space_behaves_as_a_dictionary(store, history):
    def present(records):
        return {name: value for name, value in records.items() if value is not None}

    store.delete("p")
    records = {}
    for step in history:
        write(store, records=present(step), dropped_records=list(step.keys() - present(step)))
        records |= step
        assert store.read("p", list(records)).records == [*records.values()]
    assert gather(store.dump("p")) == present(records)


def test_racing_writers_lose_no_update(store, other):
    servers, sizes = [store, other], [SMALL, LARGE, LARGE]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: increment(servers[n % 2], ballast=sizes[n % 3]), range(120)))
    assert gather(store.dump("p")) == {"count": b"120"} | numbered(120) | LARGE


def test_many_threads_commit_to_many_spaces(store):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: increment(store, f"s{n % 40}"), range(200)))
    assert [store.read(space, ["count"]).records for space in store.spaces()] == [[b"5"]] * 40


def test_only_the_thread_with_the_turn_commits(store):
    write(store)
    with ThreadPoolExecutor(1) as pool:
        with store.turn("p"):
            with pytest.raises(Conflict):
                pool.submit(write, store).result()
            write(store)
            pool.submit(write, store, "another").result()
        pool.submit(write, store).result()


@either_size
def test_a_turn_gives_the_version_and_its_one_commit_hands_it_on(
    store, other, ballast, monkeypatch
):
    def take():
        with other.turn("p") as granted:
            return granted.version

    monkeypatch.setattr(turns, "LENGTH", 60)
    with store.turn("p") as granted:
        assert granted.version is None
    version = write(store)
    with ThreadPoolExecutor(1) as pool:
        with store.turn("p", once=True) as granted:
            assert (granted.version, granted.now) == (version, pytest.approx(time.time(), abs=60))
            waiting = pool.submit(take)
            with pytest.raises(Conflict):
                store.commit("p", "stale", Changes(ballast))
            assert not wait([waiting], 0.02).done
            version = write(store, records=ballast)
        assert waiting.result(30) == version


def test_the_turn_of_a_dead_writer_expires(store, other, monkeypatch):
    monkeypatch.setattr(turns, "LENGTH", 0.3)
    write(store)
    with other.turn("p"):
        increment(store)
    assert store.read("p", ["count"]).records == [b"1"]


def race_on(url, stop, count):
    with closing(open_store(url)) as store:
        while not stop.is_set():
            increment(store)
            count.value += 1


@durable
def test_a_slow_writer_gets_on_beside_a_fast_process(store, url):
    context = multiprocessing.get_context("spawn")
    stop, count = context.Event(), context.Value("i")
    fast = context.Process(target=race_on, args=(url, stop, count))
    fast.start()
    try:
        wait_until(lambda: count.value, "the fast writer")
        for _ in range(5):
            increment(store, think=lambda: time.sleep(0.02))
        so_far = count.value
        wait_until(lambda: count.value > so_far, "the fast writer to go on")
    finally:
        stop.set()
        fast.join()
    assert store.read("p", ["count"]).records == [b"%d" % (count.value + 5)]


@either_size
def test_a_dump_is_of_one_moment_while_commits_go_on(store, ballast):
    records = numbered(3000) | {"empty": b""}
    write(store, records=records, due=5.0)
    pieces = []
    for step, piece in enumerate(store.dump("p")):
        pieces.append(piece)
        changed = dict.fromkeys([*list(records)[step % 5 :: 5], f"new{step}"], b"new")
        write(store, records=changed | ballast, dropped_records=list(records)[(step + 1) % 5 :: 5])
    assert len(pieces) > 1
    assert gather(pieces) == records
    assert {piece.due for piece in pieces} == {5.0}


def test_a_dump_comes_in_bounded_pieces(store):
    write(store, records={f"r{n}": bytes(1 << 19) for n in range(40)})
    sizes = [sum(map(len, piece.records.values())) for piece in store.dump("p")]
    assert max(sizes) <= 12 << 20 < 20 << 20 <= sum(sizes)


def test_a_load_swaps_the_whole_space_at_its_end(store):
    write(store, records={"old": b"1"})

    def pieces():
        for name in "ab":
            yield Changes({name: b"2"}, due=3.0)
            assert store.read("p", ["old", name]).records == [b"1", None]
            assert store.spaces() == {"p": None}

    store.load("p", pieces(), replace=True)
    assert gather(store.dump("p")) == {"a": b"2", "b": b"2"}
    assert store.spaces() == {"p": 3.0}


def test_a_failed_or_unwanted_load_changes_nothing(store):
    version = write(store, records={"a": b"1"})

    def broken():
        yield Changes({"a": b"2"})
        raise OSError("the disk failed")

    with pytest.raises(OSError, match="the disk failed"):
        store.load("p", broken(), replace=True)
    with pytest.raises(AlreadyExists):
        store.load("p", [Changes({"a": b"2"})], replace=False)
    assert store.read("p", ["a"])._replace(now=0) == (version, 0, [b"1"])


def test_a_space_made_again_starts_empty(store, other):
    write(store, records={"a": b"1"})
    assert other.delete("p")
    write(other)
    assert store.read("p", ["a"]).records == [None]


def test_a_space_that_survives_a_racing_delete_is_listed(store):
    start = threading.Barrier(2)

    def at_once(action):
        start.wait()
        action()

    with ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            actions = (lambda: store.commit("p", None, Changes()), lambda: store.delete("p"))
            list(pool.map(at_once, actions))
            assert ("p" in store.spaces()) == store.delete("p")


def test_a_probe_of_a_sound_store_finds_and_changes_nothing(store):
    version = write(store)
    assert store.probe() is None
    assert (store.read("p").version, store.spaces()) == (version, {"p": None})


@durable
def test_the_store_says_that_it_persists(store):
    assert store.describe()["persistence"] == "every commit is synced to disk"
