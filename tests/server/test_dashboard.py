import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from selenium.webdriver import Keys

import onlinesvc
from tests import troubled
from tests.browser import errors
from tests.pages import get, scrape
from tests.redis_servers import free_port, wait_until
from tests.servers import ThreadServer

MARKUP = "<img src=x onerror=alert(1)> <b>&amp;%{x}#?/"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('dashboard')}/pools.db"
    with (
        ThreadServer(store, http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as server.client,
    ):
        yield server


def teach(pool, turns, key=None):
    """The first expert is right, the second is wrong, and any other sleeps."""
    advice = dict(zip(pool.experts, [np.zeros(10), np.ones(10)], strict=False))
    for turn in turns:
        ids = [f"e{turn}-{n}" for n in range(10)]
        pool.observe(ids, advice, np.zeros(10), keys=key and [key] * 10)


def test_a_pool_is_found_and_shown_live_with_nothing_from_elsewhere(server, tab):
    pool = server.client.create_pool("load", experts=["gam", "gbm", "idle"], rule="hedge")
    server.client.create_pool("unrelated", experts=["a"])
    teach(pool, range(3))
    tab.open(server.url)
    tab.shows("#pools", "load regression hedge gam")
    tab.find("#find").send_keys("LOA")
    tab.shows("#total", "1 pool")
    tab.find("#pools a").click()
    tab.shows("#summary", "Learned 30 Pending 0 Expired 0 Late 0")
    tab.shows("#experts", "idle")
    tab.shows("#weights .legend button", "gam gbm idle")
    tab.shows("#regret .legend button", "regret guarantee")

    teach(pool, range(3, 5))
    pool.predict("pending", {"gam": 1.0})
    tab.shows("#summary", "Learned 50 Pending 1")
    tab.shows("#weights text.x", "50")
    loaded = tab.driver.execute_script("return performance.getEntriesByType('resource')")
    assert all(entry["name"].startswith(server.url) for entry in loaded)
    assert not errors(tab.driver)

    server.client.delete_pool("load")
    tab.shows("#problem", 'there is no pool "load"')
    assert not tab.text("#summary")


def test_looking_up_an_event_or_a_key_shows_why(server, tab):
    pool = server.client.create_pool("why", experts=["a", "b", "c"], rule="hedge", prior=[3, 1, 1])
    pool.predict("first", {"a": 10.0, "b": 30.0}, key="north")
    pool.feedback("first", 12.0)
    tab.open(server.url, pool="why")
    tab.shows("#summary", "Learned 1")
    tab.find("[name=event]").send_keys("first", Keys.ENTER)
    tab.shows("#event", "Predicted 15 Outcome 12 State resolved Key north")
    tab.shows("#event", "a 75.0% 10 7.5 b 25.0% 30 7.5")
    tab.shows("#event", "The weighted advice is 15. Asleep: c.")
    tab.find("#event dd a").click()
    tab.shows("#summary", "Key north")
    tab.shows("#experts", f"a {pool.stats('north').weights['a']:.1%}")
    tab.open(server.url, pool="why", event="second", key="south")
    tab.shows("#event", 'event "second" is unknown')
    tab.shows("#summary", 'no key "south"')


def test_a_bandit_shows_its_arms(server, tab):
    pool = server.client.create_pool("title", arms=["short", "long"], unanswered="ignore")
    choice = pool.choose("v1")
    pool.feedback("v1", 1.0)
    tab.open(server.url, pool="title", event="v1")
    tab.shows("#event", f"Chosen {choice.arm} Probability 50.0% Outcome 1")
    tab.shows("#arms", f"{choice.arm} {pool.stats().arms[choice.arm].share:.1%}")
    assert not errors(tab.driver)


def traces(tab, figure):
    place = dict(parse_qsl(urlsplit(tab.driver.current_url).fragment))
    found = get(tab.driver.current_url, "/api/pool", **place).json()["figures"][figure]
    return {trace["name"]: trace | {"x": found["labels"]} for trace in found["data"]}


def test_a_pool_of_quantiles_shows_a_fan_for_each_key_and_its_coverage(server, tab):
    pool = server.client.create_pool("hub", experts=["a", "b"], quantiles=[0.05, 0.5, 0.95])
    pool.predict("first", {"a": [8, 10, 13], "b": [6, 8, 15]}, key="north", at="2027-01-01")
    for day in range(1, 5):
        for key, size in [("north", 10), (MARKUP, 100)]:
            pool.actuals(at=f"2027-01-0{day}", outcomes=[size], keys=[key])
            advice = np.tile(size + np.array([-day, 0, day]), (2, 2, 1))
            times = [f"2027-01-0{day + ahead}" for ahead in (2, 1)]
            last = pool.predict_many(None, advice, keys=[key] * 2, at=times)
    tab.open(server.url, find="hub")
    tab.shows("#pools", "hub quantiles auto")
    tab.open(server.url, pool="hub")
    tab.shows("#settings", "quantiles at 5%, 50%, 95%")
    tab.shows("#series", f"of {MARKUP}")
    tab.shows("#fan .legend button", "5% to 95% 50% quantile outcome")
    tab.shows("#coverage", "outcomes at or below")
    fan = traces(tab, "fan")
    assert fan["outcome"]["x"] == [f"2027-01-0{day}" for day in range(2, 7)]
    assert fan["outcome"]["y"] == [100, 100, 100, None, None]
    assert fan["5% to 95%"]["y"][-2:] == last.quantiles[0.95][::-1].tolist()

    tab.open(server.url, pool="hub", key="north", event="first")
    tab.shows("#event", "Median 9 Outcome 10")
    tab.shows("#event", "At 5% At 50% At 95% a 50.0% 8 10 13 b 50.0% 6 8 15")
    tab.shows("#event", "5% 7 7 50% 9 9 95% 14 14")
    wait_until(lambda: traces(tab, "fan")["outcome"]["y"][:4] == [10] * 4, "the key's fan")
    assert not errors(tab.driver)


def test_intervals_show_once_there_are_enough_errors(server, tab):
    pool = server.client.create_pool("bands", experts=["a"], intervals=[0.8])
    pool.predict("early", [5.0])
    tab.open(server.url, find="bands")
    tab.shows("#pools", "regression with intervals")
    tab.open(server.url, pool="bands", event="early")
    tab.shows("#event", "Predicted 5 80% interval not yet known")
    tab.shows("#fan .legend button", "prediction")
    assert not tab.text("#coverage")
    pool.observe(range(500), np.full((500, 1), 5), np.random.default_rng(0).normal(5, 1, 500))
    low, high = pool.predict("late", [5.0]).intervals[0.8]
    tab.open(server.url, pool="bands", event="late")
    tab.shows("#event", f"80% interval {low:.4g} to {high:.4g}")
    tab.shows("#summary", f"Inside the 80% interval {pool.stats().covered[0.8]:.1%}")
    tab.shows("#coverage", "outcomes inside")
    assert traces(tab, "fan")["80%"]["y"][-1] == high
    assert not errors(tab.driver)


def test_the_search_for_a_keys_events_is_bounded(server, tab):
    pool = server.client.create_pool("busy", experts=["a"], intervals=[0.8])
    pool.observe(["e"], [[1]], [1], keys=["old"])
    pool.predict_many(None, np.ones((30_000, 1)))
    tab.open(server.url, pool="busy", key="old")
    tab.shows("#summary", "not among the pool's latest events")


def test_a_failing_expert_is_marked_with_its_error(server, tab, tmp_path, monkeypatch):
    troubled.install(tmp_path, monkeypatch)
    members = {"sound": None, "moody": server.client.push_model({"kind": "troubled"})}
    pool = server.client.create_pool("hosted", experts=members, deadline=30)
    for _ in range(2):
        pool.predict(None, {"sound": 1.0}, features={"mood": 101})
    tab.open(server.url, find="hosted")
    tab.shows("#pools", "hosted moody failing")
    tab.open(server.url, pool="hosted")
    tab.shows("#experts", "moodyfailing 2 failures, the last at")
    tab.shows("#experts small", "out of luck")
    assert scrape(server.url)["pool_expert_failures", "hosted"] == 2


def test_names_stay_text(server, tab):
    pool = server.client.create_pool(MARKUP, experts=[MARKUP[:30], "b"])
    teach(pool, range(3), key=MARKUP)
    pool.predict(MARKUP, {MARKUP[:30]: 1.0}, key=MARKUP)
    tab.open(server.url, find=MARKUP)
    tab.shows("#pools", MARKUP)
    tab.find("#pools a").click()
    tab.shows("#title", MARKUP)
    tab.shows("#weights .legend button", MARKUP[:30])
    tab.open(server.url, pool=MARKUP, key=MARKUP, event=MARKUP)
    tab.shows("#event", f"Event {MARKUP}")
    tab.shows("#summary", f"Key {MARKUP}")
    assert not tab.driver.find_elements("css selector", "img")
    assert not errors(tab.driver)


def test_the_page_signs_in_by_password_and_outlasts_a_restart(tmp_path, tab):
    token, http = "read-0123456789abcdef", f"127.0.0.1:{free_port()}"
    server = ThreadServer(f"sqlite:///{tmp_path}/pools.db", http=http, read_token=token)
    with server:
        tab.open(f"http://anyone:{token}@{http}")  # in place of the browser's own prompt
        tab.shows("#total", "0 pools")
        tab.driver.get("about:blank")
        tab.open(server.url)
        tab.shows("#total", "0 pools")
        assert not tab.driver.get_cookies()
    tab.shows("#problem", "Cannot reach the server")
    with server:
        tab.shows("#pulse", "Live")
        assert not tab.text("#problem")


class Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_a_page_of_another_site_can_neither_read_nor_frame_it(server, tab):
    attempt = """
        const [url, done] = arguments, frame = document.createElement("iframe");
        const read = mode => fetch(`${url}/api/pools`, {mode}).then(() => "read", () => "blocked");
        frame.onload = async () => done([await read("cors"), await read("no-cors")]);
        frame.src = url;
        document.body.append(frame);
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other:
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        tab.open(f"http://localhost:{other.server_port}")
        assert tab.driver.execute_async_script(attempt, server.url) == ["blocked", "blocked"]
        tab.driver.switch_to.frame(0)
        assert not tab.driver.find_elements("css selector", "#list")
        tab.driver.switch_to.default_content()
        tab.driver.execute_script("location = arguments[0]", server.url)
        tab.shows("#pulse", "Live")  # a link to it works
        other.shutdown()
