import itertools

import pytest
from hypothesis import settings

import onlinesvc
from tests.redis_servers import RedisServer
from tests.servers import ThreadServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
_NUMBERS = itertools.count()


@pytest.fixture(scope="session", params=["sqlite", "redis"])
def shared_store(request, tmp_path_factory):
    """The URL of each kind of store. Tests share it, so each uses pools of its own."""
    folder = tmp_path_factory.mktemp("store")
    if request.param == "sqlite":
        yield f"sqlite:///{folder}/pools.db"
    else:
        with RedisServer(folder) as redis:
            yield redis.url


@pytest.fixture(scope="session")
def svc(shared_store):
    """A client of a server on each kind of store."""
    with ThreadServer(shared_store) as server, onlinesvc.connect(server.address) as client:
        client.address = server.address
        yield client


@pytest.fixture
def name():
    return f"pool-{next(_NUMBERS)}"


@pytest.fixture(params=["sqlite", "redis"])
def fresh_store(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/pools.db"
    else:
        with RedisServer(tmp_path) as redis:
            yield redis.url


@pytest.fixture
def address(tmp_path):
    """Where a server with no pools listens."""
    with ThreadServer(f"sqlite:///{tmp_path}/served.db") as server:
        yield server.address


@pytest.fixture
def client(address):
    with onlinesvc.connect(address) as client:
        yield client


@pytest.fixture
def local():
    with onlinesvc.local() as svc:
        yield svc
