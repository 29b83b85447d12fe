"""Every route, for each role, and from a page of another site."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import onlinesvc
from onlinesvc.server.jsonapi.routes import ROUTES
from tests.browser import browser
from tests.pages import scrape
from tests.server.jsonapi.calling import JSON, bearer, send
from tests.servers import ThreadServer

ROLES = READ, PREDICT, ADMIN = [f"{role}-0123456789abcdef" for role in ("read", "predict", "admin")]
OTHERS, WRONG = "others-0123456789abcdef", "wrong-0123456789abcdef"
TOKENS = {"read_token": READ, "predict_token": PREDICT, "admin_token": f"{ADMIN},{OTHERS} for o-*"}
# The lowest role that may make it, and a request that then succeeds.
REQUESTS = {
    "GET /v1/openapi.json": (READ, None),
    "GET /v1/pools": (READ, None),
    "GET /v1/pools/load": (READ, None),
    "GET /v1/pools/load/stats": (READ, None),
    "POST /v1/pools/load/predict": (PREDICT, {"advice": {"a": 1}}),
    "POST /v1/pools/title/choose": (PREDICT, {}),
    "POST /v1/pools/load/feedback": (PREDICT, {"id": "e", "outcome": 1}),
    "POST /v1/pools/load/actuals": (PREDICT, {"at": 1, "outcome": 1}),
    "POST /v1/pools/load/retract": (PREDICT, {"id": "e"}),
    "POST /v1/pools/load/retract-span": (PREDICT, {"since": 0, "by": "predicted"}),
    "POST /v1/pools/load/revise-span": (PREDICT, {"since": 0, "by": "predicted", "outcome": 2}),
    "POST /v1/pools/load/settle": (PREDICT, None),
    "PUT /v1/pools/new": (ADMIN, {"experts": ["a"]}),
    "PATCH /v1/pools/load": (ADMIN, {"memory": 500}),
    "DELETE /v1/pools/spare": (ADMIN, None),
}


@contextmanager
def furnished(folder, **tokens):
    with (
        ThreadServer(f"sqlite:///{folder}/pools.db", http="127.0.0.1:0", **tokens) as server,
        onlinesvc.connect(server.address, token=ADMIN) as server.client,
    ):
        server.client.create_pool("load", experts=["a"]).predict("e", {"a": 1})
        server.client.create_pool("title", arms=["x"], unanswered="ignore")
        server.client.create_pool("spare", experts=["a"])
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with furnished(tmp_path_factory.mktemp("guarded"), **TOKENS) as server:
        yield server


def state(client):
    pools = map(client.pool, client.list_pools())
    return [(pool.settings, repr(pool.stats())) for pool in pools]


def test_these_are_all_the_routes():
    def general(request):
        for name in ("load", "title", "new", "spare"):
            request = request.replace(name, "{pool}")
        return request

    routes = {f"{route.verb} {route.path}" for route in ROUTES} | {"GET /v1/openapi.json"}
    assert set(map(general, REQUESTS)) == routes


@pytest.mark.parametrize("line", REQUESTS)
def test_each_route_needs_its_role_and_a_token_for_its_pool(guarded, line):
    (lowest, body), (verb, path) = REQUESTS[line], line.split()

    def code(headers):
        return send(guarded.url, verb, path, body, JSON | headers).code

    guarded.client.pool("load").settle()  # an earlier test's correction may still be under way
    before, low = state(guarded.client), ROLES.index(lowest)
    assert [code({}), code(bearer(WRONG))] == [401, 401]
    assert [code(bearer(token)) for token in ROLES[:low]] == [403] * low
    assert code(bearer(OTHERS)) == (403 if "/pools/" in path else 200)
    password = {"Authorization": "Basic " + base64.b64encode(f":{ADMIN}".encode()).decode()}
    assert code(password) == (200 if verb == "GET" else 401)
    if verb != "GET":
        assert code(bearer(ADMIN) | {"Origin": "null"}) == 403
    assert state(guarded.client) == before
    assert [code(bearer(token)) for token in ROLES[low:]] == [200] * (3 - low)


def test_any_role_may_put_a_pool_as_it_is(guarded):
    def code(experts):
        body = {"arms": experts, "unanswered": "ignore"}
        return send(guarded.url, "PUT", "/v1/pools/title", body, JSON | bearer(READ)).code

    assert [code(["x"]), code(["y"])] == [200, 409]


class Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


# Each request in every way that a page has of making it. Returns those whose answer it could read.
ATTEMPTS = """
    const [url, requests, done] = arguments, read = [];
    const submit = (action, body) => new Promise(loaded => {
        const frame = document.createElement("iframe"), form = document.createElement("form");
        const field = document.createElement("input");
        frame.name = form.target = Math.random();
        Object.assign(form, {action, method: "post", enctype: "text/plain"});
        field.name = body ?? "";
        form.append(field);
        document.body.append(frame, form);
        frame.onload = loaded;
        form.submit();
    });
    (async () => {
        for (const [method, path, body] of requests) {
            const json = {"Content-Type": "application/json"};
            for (const how of [{headers: json}, {}, {mode: "no-cors", headers: json}]) {
                await fetch(url + path, {method, body, credentials: "include", ...how})
                    .then(answer => answer.ok && read.push(path), () => {});
            }
            if (method == "POST") {
                navigator.sendBeacon(url + path, body);
                await submit(url + path, body);
            }
        }
        done(read);
    })();
"""


@pytest.fixture(scope="module")
def driver():
    with browser() as driver:
        yield driver


@pytest.mark.parametrize("tokens", [{}, TOKENS], ids=["no token", "remembered password"])
def test_a_page_of_another_site_can_neither_change_nor_read_anything(driver, tmp_path, tokens):
    requests = [
        [*line.split(), None if body is None else json.dumps(body)]
        for line, (_, body) in REQUESTS.items()
    ]
    with (
        furnished(tmp_path, **tokens) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site,
    ):
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        driver.get(server.url.replace("//", f"//anyone:{ADMIN}@"))
        driver.get(f"{server.url}/v1/pools")
        assert "spare" in driver.page_source  # the browser is signed in
        before = state(server.client)
        for host in ("localhost", "127.0.0.1"):  # another site, and another port of this one
            driver.get(f"http://{host}:{site.server_port}")
            assert driver.execute_async_script(ATTEMPTS, server.url, requests) == []
        site.shutdown()
        assert state(server.client) == before
        calls = scrape(server.url, bearer(READ))
        assert calls["calls_total", "Feedback", "PERMISSION_DENIED"] >= 30  # they did arrive
        assert calls["calls_total", "Feedback", "OK"] == calls["calls_total", "Settle", "OK"] == 0


def test_with_no_token_a_name_that_was_pointed_here_is_not_answered(server):
    for line, (_, body) in REQUESTS.items():
        assert send(server.url, *line.split(), body, JSON | {"Host": "site.test"}).code == 403
