import json
import logging
import socket
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc.server.logs import _Formatter
from tests.pages import get
from tests.redis_servers import RedisServer
from tests.servers import ProcessServer


def test_a_servers_log_is_json_with_no_secret_and_no_value(tmp_path):
    token = "secret-token-0123456789"
    with RedisServer(tmp_path, "--requirepass", "secret-password") as redis:
        store = redis.url.replace("//", "//:secret-password@")
        env = {"ONLINESVC_ADMIN_TOKEN": token, "ONLINESVC_LOG_FORMAT": "json"}
        with (
            ProcessServer(tmp_path, store, env=env) as server,
            onlinesvc.connect(server.address, token=token) as client,
        ):
            pool = client.create_pool("p", experts=["a"])
            pool.predict("secret-id", {"a": 3.14159265}, key="secret-key")
            with pytest.raises(onlinesvc.InvalidInput):
                pool.feedback("secret-id", "secret-outcome")
            for sent in (token, "secret-but-wrong"):
                header = {"Authorization": f"Bearer {sent}"}
                get(server.url, "/api/event", header, pool="p", event="secret-id")
            url = urlsplit(server.url)
            with socket.create_connection((url.hostname, url.port)) as link:
                link.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {token}\r\n\r\n".encode())
                assert b" 400 " in link.recv(100)
            redis.kill()
            server.wait_for("the store is down")
            redis.start()
            server.wait_for("the store is back")
            assert server.stop() == 0
    text = server.log.read_text()
    assert "secret" not in text
    assert "3.14159" not in text
    lines = [json.loads(x) for x in text.splitlines() if not x.startswith(("Serving", "Dashboard"))]
    said = [line["message"] for line in lines]
    assert [*said[:2], said[-1]] == ["store opened", "serving", "stopping"]
    assert lines[1]["tokens"] is True


def line(as_json, message, *args, error=None, **extra):
    failure = error and (type(error), error, error.__traceback__)
    record = logging.LogRecord("onlinesvc", logging.ERROR, "", 0, message, args, failure)
    vars(record).update(extra)
    return _Formatter(as_json).format(record)


@given(st.text())
def test_a_name_cannot_forge_a_line_or_a_field(name):
    text, structured = (line(as_json, "put off", pool=name) for as_json in (False, True))
    assert text.isprintable() or "\x7f" in name
    assert json.loads(text.partition(" pool=")[2]) == json.loads(structured)["pool"] == name


def test_an_unexpected_error_is_logged_by_type_and_place_alone():
    with pytest.raises(ValueError, match="secret") as caught:
        float("secret")
    logged = line(True, "put off: %s\nfuture: secret", caught.value, error=caught.value)
    assert "secret" not in logged
    assert json.loads(logged)["error"] == "ValueError"
    assert __file__ in json.loads(logged)["at"][0]
    assert "no route" in line(True, "put off: %s", onlinesvc.Unavailable("no route"))
