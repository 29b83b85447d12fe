import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from onlinesvc.store.urls import open_store
from tests.redis_servers import RedisCluster, RedisServer


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def server(shared_redis):
    shared_redis.call("FLUSHALL")
    return shared_redis


@pytest.fixture
def cluster(shared_cluster):
    for node in shared_cluster.nodes:
        node.call("FLUSHALL")
    return shared_cluster


@contextmanager
def slot_on_the_move(cluster):
    """Moves the slot of the space "p" from node to node until the test ends."""
    done = threading.Event()

    def move():
        rest = 0.05
        while not done.is_set():
            for _ in cluster.move_slot("{p}"):
                done.wait(0.02)
            done.wait(rest)
            rest *= 1.5  # each move restarts a dump, which must get to finish

    with ThreadPoolExecutor(1) as pool:
        moving = pool.submit(move)
        try:
            yield
        finally:
            done.set()
            moving.result()


@pytest.fixture(params=["memory", "sqlite", "redis", "cluster", "moving slot"])
def url(request, tmp_path):
    if request.param == "memory":
        yield "memory://"
    elif request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/store.db"
    elif request.param == "redis":
        yield request.getfixturevalue("server").url
    elif request.param == "cluster":
        yield request.getfixturevalue("cluster").url
    else:
        cluster = request.getfixturevalue("cluster")
        with slot_on_the_move(cluster):
            yield cluster.url


@pytest.fixture
def opened():
    """Opens stores, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(open_store(url)))


@pytest.fixture
def store(url, opened):
    return opened(url)


@pytest.fixture
def other(store, url, opened):
    """The store as a second user has it. One in memory is shared as an object."""
    return store if url == "memory://" else opened(url)
