import subprocess
import sys

import pytest

from onlinesvc.errors import InvalidInput, NotFound
from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store


@pytest.mark.parametrize(
    "url",
    [
        "hunter2.db",
        "postgres://me:hunter2@127.0.0.1/db",
        "memory://hunter2",
        "sqlite://hunter2",
        "sqlite:///",
        "sqlite:///:memory:",
        "redis://me:hunter2",
        "redis://:1/hunter2@127.0.0.1:1",
        "redis://:1#hunter2@127.0.0.1:1",
        "redis://:1?hunter2@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:1?replica=1",
        "redis://:hunter2@127.0.0.1:1?replicas=-1",
        "redis://:hunter2@127.0.0.1:1?allow_data_loss=maybe",
        "redis://:hunter2@127.0.0.1:1?ssl_ca_certs=ca.pem",
        "rediss://:hunter2@127.0.0.1:1?ssl_cert_reqs=maybe",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InvalidInput) as caught:
        open_store(url)
    assert "hunter2" not in str(caught.value)


def test_each_store_in_memory_is_new():
    open_store("memory://").commit("p", None, Changes())
    assert open_store("memory://").spaces() == {}
    with pytest.raises(NotFound, match="new, empty store"):
        open_store("memory://", create=False)


def test_sqlite_does_not_import_redis(tmp_path):
    code = (
        "import sys; from onlinesvc.store.urls import open_store;"
        f"open_store('sqlite:///{tmp_path}/a.db').close(); sys.exit('redis' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
