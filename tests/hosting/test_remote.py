"""Remote experts, against servers that the tests start on loopback."""

import json
import posixpath
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import experts
import onlinesvc
from experts.hosts import Hosts, Url
from onlinesvc.store import archive
from onlinesvc.store.urls import open_store
from tests.certificates import certificate
from tests.hosting.waiting import meanwhile
from tests.mlservers import MLServer
from tests.redis_servers import wait_until
from tests.servers import ThreadServer

SECRET = "a-secret-of-the-operator"
FEATURES = {"b": np.array([1.0, np.nan]), "a": np.array([3, 4], np.int8), "spare": np.zeros(2)}


@contextmanager
def mock(answer, tls=None):
    """`answer` takes a body and headers, and gives a reply, or a status, reply and headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.calls.append((body, self.headers))
            found = answer(body, self.headers)
            status, reply, headers = found if isinstance(found, tuple) else (200, found, {})
            data = json.dumps(reply).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(data)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)
            self.close_connection = True  # without saying so, as after an idle timeout

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def spec(url, **fields):
    return {"kind": "remote", "url": url, "features": ["a", "b"], **fields}


def loaded(server, **fields):
    return experts.load(experts.dump(spec(server.url, **fields)), hosts=Hosts.parse(server.url))


def tensor(name, shape, data, datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


@pytest.mark.parametrize(
    ("fields", "request_", "reply", "expected"),
    [
        (
            {},
            {"inputs": [tensor("input-0", [2, 2], [3, 1, 4, None])]},
            {"outputs": [tensor("predict", [2, 1], [7, None])]},
            [7, np.nan],
        ),
        (
            {"by_name": True, "datatype": "FP32", "result": "p", "classes": ["x", "y"]},
            {
                "inputs": [
                    tensor("a", [2, 1], [3, 4], "FP32"),
                    tensor("b", [2, 1], [1, None], "FP32"),
                ],
                "outputs": [{"name": "p"}],
                "parameters": {"content_type": "pd"},
            },
            {"outputs": [tensor("label", [2], [0, 1]), tensor("p", [2, 2], [1, 0, 0.25, 0.75])]},
            [[1, 0], [0.25, 0.75]],
        ),
        (
            {"protocol": "json", "classes": ["x", "y"]},
            {"instances": [{"a": 3, "b": 1}, {"a": 4, "b": None}]},
            {"predictions": [0.25, 1]},
            [[0.75, 0.25], [0, 1]],
        ),
        (
            {"protocol": "json", "by_name": False, "input": "rows", "output": "score"},
            {"rows": [[3, 1], [4, None]]},
            [-5, 80],
            [-5, 80],
        ),
    ],
)
def test_requests_and_replies_have_their_protocols_form(fields, request_, reply, expected):
    with mock(lambda *_: reply) as server:
        expert = loaded(server, **fields)
        for _ in range(2):  # the second finds its connection closed
            np.testing.assert_array_equal(expert.advise(FEATURES), expected)
        expert.close()
    assert [body for body, _ in server.calls] == [request_] * 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"predictions": [1]}, r"shape \(1,\)"),
        ({"predictions": [[1, 2], [3, 4]]}, r"shape \(2, 2\)"),
        ({"predictions": ["x", "y"]}, 'no numbers under "predictions"'),
        ({"other": [1, 2]}, 'no numbers under "predictions"'),
        ((503, {"error": "warming up"}, {}), "answered 503.*warming up"),
    ],
)
def test_a_reply_that_does_not_fit_is_a_failure(reply, cause):
    with (
        mock(lambda *_: reply) as server,
        closing(loaded(server, protocol="json")) as expert,
        pytest.raises(experts.ModelError, match=cause),
    ):
        expert.advise(FEATURES)


@pytest.mark.parametrize(("status", "values", "calls"), [(422, [3, 1], 3), (503, [1, 1], 1)])
def test_a_batch_is_sent_again_in_parts_only_if_its_rows_were_refused(status, values, calls):
    def answer(body, _):
        return (status, {}, {}) if any(row["a"] for row in body["instances"]) else [5]

    with mock(answer) as server, onlinesvc.local(remote_hosts=server.url) as svc:
        members = {"mine": None, "far": svc.push_model(spec(server.url, protocol="json"))}
        pool = svc.create_pool("p", experts=members, rule="hedge", deadline=60)
        served = pool.predict_many(None, {"mine": [1, 1]}, features={"a": [0, 1], "b": [0, 0]})
    assert (served.values.tolist(), len(server.calls)) == (values, calls)


def test_a_certificate_must_be_trusted(tmp_path, monkeypatch):
    with mock(lambda *_: [1, 2], tls := certificate(tmp_path)) as server:
        with pytest.raises(experts.ModelError, match="CERTIFICATE_VERIFY_FAILED"):
            loaded(server, protocol="json").advise(FEATURES)
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        with closing(loaded(server, protocol="json")) as expert:
            assert [expert.advise(FEATURES).tolist() for _ in range(2)] == [[1, 2]] * 2


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(status):
    with (
        mock(lambda *_: [1, 2]) as elsewhere,
        mock(lambda *_: (status, {}, {"Location": elsewhere.url})) as server,
        closing(loaded(server, protocol="json")) as expert,
        pytest.raises(experts.ModelError, match="redirects"),
    ):
        expert.advise(FEATURES)
    assert elsewhere.calls == []


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:8001/models/a",
        "https://localhost:8002/models/a",
        "https://127.0.0.1:8001/models/a",
        "https://localhost:8001/admin",
        "https://localhost:8001/models-too",
        "https://localhost:8001/models/../admin",
        "https://localhost:8001/models/%2e%2e/admin",
        "https://localhost:8001/models/%252e%252e/admin",
        "https://localhost:8001@127.0.0.1/models/a",
        "https://user:password@localhost:8001/models/a",
        "https://localhost:8001/models/a\r\nX: y",
        "file:///models/a",
    ],
)
def test_only_what_the_operator_listed_is_permitted(url):
    """Nothing is called here."""
    hosts = Hosts.parse("https://localhost:8001/models")
    assert hosts.permit(Url.parse("HTTPS://LocalHost:8001/models/a?version=2")) == {}
    with pytest.raises(experts.ModelError) as refusal:
        hosts.permit(Url.parse(url))
    assert "password@" not in str(refusal.value)


@given(st.text("ab/.%2e", max_size=8))
def test_a_permitted_path_stays_under_its_entry(tail):
    try:
        Hosts.parse("http://localhost/a").permit(url := Url.parse(f"http://localhost/a{tail}"))
    except experts.ModelError:
        return
    assert (posixpath.normpath(unquote(url.path)) + "/").startswith("/a/")


@pytest.mark.parametrize(
    "listed", ["localhost:80", "http://localhost=UNSET", f"http://localhost={SECRET}"]
)
def test_a_list_of_hosts_that_cannot_be_used_is_refused_without_repeating_it(listed):
    with pytest.raises(onlinesvc.InvalidInput, match="remote hosts") as refusal:
        onlinesvc.local(remote_hosts=listed)
    assert SECRET not in str(refusal.value)


def test_by_default_no_host_is_called_even_for_a_model_that_another_server_took(tmp_path):
    store = f"sqlite:///{tmp_path}/p.db"
    with mock(lambda *_: [1]) as server:
        model = spec(server.url, protocol="json")
        with onlinesvc.local(store, remote_hosts=server.url) as svc:
            svc.create_pool("p", experts={"mine": None, "far": svc.push_model(model)})
        with ThreadServer(store) as ours, onlinesvc.connect(ours.address) as svc:
            with pytest.raises(onlinesvc.InvalidInput, match="--remote-hosts"):
                svc.push_model(model | {"input": "rows"})
            assert svc.pool("p").predict("e", {"mine": 2}, features={"a": 1, "b": 1}).failed == (
                "far",
            )
            assert "--remote-hosts" in svc.pool("p").stats().experts["far"].last_failure
    assert server.calls == []


def test_a_credential_goes_to_its_own_host_and_nowhere_else(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("KEY", SECRET)
    store = f"sqlite:///{tmp_path}/p.db"
    with (
        mock(lambda _, headers: (401, dict(headers), {})) as bearer,
        mock(lambda _, headers: {"predictions": [headers["X-Key"]]}) as keyed,
        mock(lambda *_: [1]) as plain,
    ):
        listed = f"{bearer.url}=KEY, {keyed.url}=X-Key:KEY, {plain.url}"
        with (
            ThreadServer(store, remote_hosts=listed) as ours,
            onlinesvc.connect(ours.address) as svc,
        ):
            servers = {"bearer": bearer, "keyed": keyed, "plain": plain}
            models = {
                name: svc.push_model(spec(s.url, protocol="json")) for name, s in servers.items()
            }
            pool = svc.create_pool("p", experts=models, deadline=60)
            assert pool.predict("e", features={"a": 1, "b": 1}).failed == ("bearer", "keyed")
            shown = repr(pool.stats())
            with pytest.raises(onlinesvc.InvalidInput, match="not a field"):
                svc.push_model(spec(plain.url, headers={"Authorization": "$KEY"}))
    assert bearer.calls[0][1]["Authorization"] == f"Bearer {SECRET}"
    assert keyed.calls[0][1]["X-Key"] == SECRET
    with closing(open_store(store)) as opened:
        archive.backup(opened, tmp_path / "backup")
    assert "answered 401" in shown
    assert SECRET not in f"{shown} {caplog.text} {plain.calls[0][1]}"
    assert SECRET.encode() not in (tmp_path / "backup").read_bytes()


def test_remote_experts_are_called_at_once_and_one_that_is_late_sleeps():
    together, released = threading.Barrier(3, timeout=30), threading.Event()

    def answer(body, _):
        if "late" in body and body["late"][0]["a"]:
            released.wait(30)
        elif not next(iter(body.values()))[0]["a"]:
            together.wait()
        return [5]

    with mock(answer) as server, onlinesvc.local(remote_hosts=server.url) as svc:
        names = ("one", "two", "late")
        models = {
            name: svc.push_model(spec(server.url, protocol="json", input=name)) for name in names
        }
        pool = svc.create_pool("p", experts=models, deadline=60)
        assert pool.predict("e", features={"a": 0, "b": 0}).failed == ()
        pool.update(deadline=1)
        answered = pool.predict("f", features={"a": 1, "b": 0})
        released.set()
    assert (answered.value, answered.failed) == (pytest.approx(5), ("late",))


def test_mlserver_is_blended_with_a_hosted_and_a_callers_expert_and_may_come_and_go(tmp_path):
    x = np.random.default_rng(0).normal(size=(500, 2))
    y, rows = 3 * x[:, 0] - x[:, 1], x[:10].copy()
    rows[0, 1] = np.nan
    far, near = (lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, y), n) for n in (50, 5))
    with (
        MLServer(tmp_path, far) as peer,
        ThreadServer(f"sqlite:///{tmp_path}/p.db", remote_hosts=peer.origin) as ours,
        onlinesvc.connect(ours.address) as svc,
    ):
        frame = spec(peer.url, features=["x0", "x1"], by_name=True)
        with closing(experts.load(experts.dump(frame), hosts=Hosts.parse(peer.origin))) as named:
            given = named.advise({"x1": rows[:, 1], "x0": rows[:, 0]})
        assert given == pytest.approx(far.predict(rows))
        remote = svc.push_model(spec(peer.url, features=["x0", "x1"]))
        members = {"far": remote, "near": svc.push_model(near), "mine": None}
        pool, failed = svc.create_pool("p", experts=members, deadline=30), []

        def call():
            served = pool.predict_many(None, {"mine": y[:10] + 2}, features=rows)
            pool.feedback_many(served.ids, y[:10])
            failed.append(served[0].failed)
            expected = {"near": near.predict(rows)[0], "mine": y[0] + 2}
            expected |= {} if served[0].failed else {"far": far.predict(rows)[0]}
            assert pool.event(served.ids[0]).advice == pytest.approx(expected)
            threading.Event().wait(0.02)  # leave the machine to MLServer's start

        def until(state):
            wait_until(lambda: failed[-10:] == [state] * 10, f"calls in which {state} failed", 60)

        with meanwhile(call):
            until(())
            peer.kill()
            until(("far",))
            assert "cannot be reached" in pool.stats().experts["far"].last_failure
            peer.start()
            until(())
        stats = pool.stats()
    assert (stats.resolved, stats.experts["far"].failing) == (10 * len(failed), False)
    assert stats.experts["far"].count == 10 * failed.count(())
    assert max(stats.weights, key=stats.weights.get) == "far"
