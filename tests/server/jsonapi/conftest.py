import pytest

import onlinesvc
from tests.server.jsonapi.calling import path, send
from tests.servers import ThreadServer


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('json')}/pools.db"
    with (
        ThreadServer(store, http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as server.client,
    ):
        server.store = store
        yield server


@pytest.fixture
def post(server, name):
    return lambda route, body=None, **more: send(
        server.url, "POST", path(name, route), body, **more
    )
