"""A store that has really run out of room."""

import multiprocessing
import random
import resource
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress

import pytest

from onlinesvc.errors import Exhausted
from onlinesvc.store.contract import FULL
from onlinesvc.store.urls import open_store
from tests.redis_servers import RedisServer, wait_until
from tests.store.spaces import gather, numbered, write


def fill(store, draw):
    """Add batches to two spaces until none fits. Returns each space's batches."""
    size, count = draw.choice([(300, 200), (3_000, 40), (40_000, 5)])
    batches = {"small": [], "large": []}
    for records in (count, 2):
        with suppress(Exhausted):
            for _ in range(10_000):
                space = "small" if len(batches["large"]) > 2 * len(batches["small"]) else "large"
                names = numbered(records, f"{len(batches[space])}:")
                write(store, space, records={i: draw.randbytes(size) for i in names})
                batches[space].append([*names])
            pytest.fail("the store never filled")
    return batches


def fill_and_free(url, seed):
    draw = random.Random(seed)
    with closing(open_store(url)) as store:
        assert store.probe() is None
        batches = fill(store, draw)
        assert store.probe().cause == FULL
        first, *kept = batches["small"]
        with store.turn("small"):
            write(store, "small", dropped_records=first, frees_room=True)
    with closing(open_store(url)) as store:  # a server may be started again on a full store
        assert store.delete("large")
        wait_until(lambda: store.probe() is None, "room")
        write(store, "new", records={"a": bytes(50_000)})
        records = gather(store.dump("small"))
        assert records.keys() == {name for batch in kept for name in batch}
        assert store.spaces().keys() == {"small", "new"}


def with_files_limited(url, seed):
    resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))
    fill_and_free(url, seed)


SEEDS = (0, 1, 5)  # one for each size of record


def test_a_full_sqlite_store_says_so_frees_room_and_recovers(tmp_path):
    urls = [f"sqlite:///{tmp_path}/{seed}.db" for seed in SEEDS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        list(child.map(with_files_limited, urls, SEEDS))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_full_redis_says_so_frees_room_and_recovers(tmp_path, seed):
    with RedisServer(tmp_path, "--maxmemory", "5mb") as server:
        fill_and_free(server.url, seed)


def test_far_past_maxmemory_only_a_commit_that_frees_room_is_taken(tmp_path, opened):
    with RedisServer(tmp_path) as server:
        store = opened(server.url)
        write(store, records={"a": b"1", "b": b"2"})
        server.call("CONFIG", "SET", "maxmemory", 1)
        assert store.probe().cause == FULL
        with pytest.raises(Exhausted):
            write(store, records={"a": b"3"}, dropped_records=["b"])
        write(store, records={"a": b"4"}, dropped_records=["b"], frees_room=True)
        assert store.read("p", ["a", "b"]).records == [b"4", None]
