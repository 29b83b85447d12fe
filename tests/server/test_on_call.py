"""The dashboard as someone on call uses it: in a browser, while pools are being fed."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner
from river.datasets import TrumpApproval
from selenium.webdriver import ActionChains, Keys

import onlinesvc
from onlinesvc.cli.main import main
from onlinesvc.engine import ranking, statistics
from tests import staged, troubled
from tests.pages import get
from tests.redis_servers import free_port, wait_until
from tests.servers import ThreadServer


@contextmanager
def feeding(step):
    over = threading.Event()

    def go_on():
        while not over.wait(0.1):
            step()

    with ThreadPoolExecutor(1) as threads:
        fed = threads.submit(go_on)
        try:
            yield
        finally:
            over.set()
            fed.result()


@pytest.fixture(scope="module")
def server():
    with (
        ThreadServer("memory://", http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as server.client,
    ):
        pool = staged.healthy(server.client, "fed")
        with feeding(lambda: staged.feed(pool, 10, batch=10, keys=list("abcdefghij"))):
            yield server


def updates(tab, selector):
    """Wait until this part has changed twice."""
    for _ in range(2):
        before = tab.text(selector)
        wait_until(lambda before=before: tab.text(selector) != before, "an update")


def test_a_silent_expert_is_marked_with_the_time_and_does_not_lead(server, tab):
    pool = staged.silent_expert(server.client, "silence")
    with feeding(lambda: staged.feed(pool, 10, {"gbm": 1.0, "naive": 1.5}, 10)):
        tab.open(server.url, find="silence")
        tab.shows("#pools", "gam silent since")
        assert re.search(r"since \d.*\d regression auto gbm", tab.text("#pools"))
        tab.find("#pools a").click()
        tab.shows("#experts [data-key=gam]", "silent since")
        assert "gam 0.0%" in tab.hover("#weights")
        assert "Lately its loss is" in tab.text("#verdict")
        assert re.search(r"\(gbm\); over all .*\(gam, on its 200 events\)", tab.text("#verdict"))
    staged.feed(pool, 100)
    wait_until(lambda: not tab.text(".badge.bad"), "the mark to clear")


def test_only_what_is_wrong_now_is_marked(server, tab, tmp_path, monkeypatch):
    troubled.install(tmp_path, monkeypatch)
    model = server.client.push_model({"kind": "troubled"})
    pool = server.client.create_pool("mended", experts={"sound": None, "moody": model}, deadline=30)

    def batch(mood):
        pool.feedback(pool.predict(None, {"sound": 1.0}, features={"mood": mood}).id, 1.0)

    pool.add("old", model)
    batch(101)
    tab.open(server.url, pool="mended")
    tab.shows("#summary .faults", "moody and old failing")
    pool.retire("old")
    for _ in range(20):
        batch(1)
    pool.add("new")
    pool.predict_many(None, {"sound": np.ones(100)}, features={"mood": np.ones(100)})
    tab.shows("#summary", "Pending 100")
    assert "yet to advise" in tab.text("#experts [data-key=new]")
    assert re.search(r"1 failure, the last at \d\d:\d\d", tab.text("#experts [data-key=moody]"))
    assert not tab.text(".bad")
    tab.open(server.url, find="mended")
    tab.shows("#pools", "mended 1 expert yet to advise regression")


@pytest.fixture(scope="module")
def crowd(server):
    for number in range(150):
        name = f"crowd-{number:03}"
        if number in (120, 149):
            staged.full(server.client, name)
        else:
            server.client.create_pool(name, experts=["a"])


@pytest.mark.usefixtures("crowd")
def test_marked_pools_are_counted_and_come_first(server, tab):
    tab.open(server.url, find="crowd")
    tab.shows("#total", "2 need attention")
    wait_until(lambda: tab.text("#pools a").startswith("crowd-120 crowd-149 crowd-000"), "order")


@pytest.mark.usefixtures("crowd")
def test_back_returns_to_the_page_and_the_place_on_it(server, tab):
    tab.open(server.url, find="crowd")
    tab.shows("#pages", "Page 1 of 3")
    tab.run("scrollTo(0, 1e6)")
    bottom = tab.run("return scrollY")
    tab.find("#pages a").click()
    tab.shows("#pages", "Page 2 of 3")
    assert tab.run("return scrollY") == 0 < bottom
    tab.run("scrollTo(0, 700)")
    tab.find("[data-key=crowd-075] a").click()
    tab.shows("#verdict", "Nothing has been learned yet.")
    for page, place in [("Page 2", 700), ("Page 1", bottom)]:
        tab.driver.back()
        tab.shows("#pages", page)
        assert tab.run("return scrollY") == place
    assert tab.find("#find").get_attribute("value") == "crowd"


def test_the_focus_a_selection_and_a_held_click_outlast_updates(server, tab):
    tab.open(server.url, find="fed")
    tab.shows("#pools", "fed regression")
    tab.find("#find").send_keys(Keys.TAB)
    updates(tab, "#pools")
    assert tab.run("return document.activeElement.textContent") == "fed"

    requests = "return performance.getEntriesByType('resource').length"
    ActionChains(tab.driver, 0).click_and_hold(tab.find("#pools a")).perform()
    asked = tab.run(requests)
    staged.full(server.client, "fed-up")  # which would take the row under the pointer
    wait_until(lambda: tab.run(requests) > asked or tab.text("#pools a") == "fed", "an answer")
    ActionChains(tab.driver, 0).pause(0.4).release().perform()
    tab.shows("#experts", "gam")
    assert tab.text("#title") == "fed"

    cell = tab.find("#experts [data-key=gam] td:last-child")
    tab.run("getSelection().selectAllChildren(arguments[0])", cell)
    selected = tab.run("return String(getSelection())")
    updates(tab, "#summary")
    assert tab.run("return String(getSelection())") == selected == cell.text != ""
    assert tab.text("#pulse") == "Live, but for the selection"
    tab.run("getSelection().removeAllRanges()")
    updates(tab, "#experts")


def test_a_zoom_and_a_hidden_line_outlast_updates(server, tab):
    tab.open(server.url, pool="fed")
    tab.shows("#loss .legend", "all events")
    tab.hover("#loss", 0.4)
    ActionChains(tab.driver, 0).click_and_hold().move_by_offset(100, 0).release().perform()
    tab.find("#loss .legend button").click()
    ticks = tab.text("#loss text.x")
    updates(tab, "#summary")
    assert (tab.text("#loss text.x"), tab.text("#loss .reset")) == (ticks, "Reset zoom")
    assert tab.run("return document.activeElement.ariaPressed") == "false"
    tab.find("#loss .reset").click()
    assert tab.text("#loss text.x") != ticks


def test_the_demo_moves_the_charts_of_a_pool_that_has_had_it_before(server, tab, monkeypatch):
    days = list(TrumpApproval())[:30]
    monkeypatch.setattr(TrumpApproval, "__iter__", lambda _: iter(days))
    for learned in (30, 60):
        command = ["demo", "--pause", "0.001", "--server", server.address]
        assert CliRunner().invoke(main, command).exit_code == 0
        tab.open(server.url, pool="demo-polls")
        tab.shows("#summary", f"Learned {learned} Pending 0 Expired 0 Late 0 Duplicates 0")
        assert f"events learned: {learned}" in tab.hover("#weights")


def test_a_key_shows_its_own_accuracy(server, tab):
    pool = server.client.create_pool("right", experts=["a"], classes=["x", "y"], rule="hedge")
    keys = ["easy", "hard"] * 2
    pool.observe(None, {"a": [[0.9, 0.1]] * 4}, ["x", "x", "x", "y"], keys=keys)
    tab.open(server.url, pool="right")
    tab.shows("#summary", "Accuracy 75.0%")
    tab.find("#keys [data-key=easy] a").click()
    tab.shows("#summary", "Accuracy 100.0%")
    assert "Over its 2 events" in tab.text("#verdict")


def test_a_bandits_count_is_named_for_its_decisions(server, tab):
    pool = server.client.create_pool("titles", arms=["only"], unanswered="ignore")
    pool.feedback_many(pool.choose_many(40).ids, [1.0] * 10 + [0.0] * 30)
    tab.open(server.url, pool="titles")
    tab.shows("#verdict", "Its mean reward is 0.25 over 40 decisions")
    assert tab.text("#arms :is(th, td):last-child") == "Decisions learned 40"


def test_an_old_event_shows_what_was_so_then_with_enough_digits(server, tab):
    pool = server.client.create_pool("then", experts=["a", "b", "old"], rule="hedge")
    pool.predict("e", {"a": 123_456_789.25, "b": 123_456_791, "old": 123_456_786.75})
    pool.predict("f", {"a": 1})
    pool.feedback("e", 123_456_790.5)
    pool.add("new")
    pool.retire("old")
    tab.open(server.url, pool="then", event="e")
    tab.shows("#event", "Predicted 123,456,789 Outcome 123,456,790.5")
    assert "old 33.3% 123,456,786.75" in tab.text("#event")
    assert tab.text("#event > p").endswith("The weighted advice is 123,456,789.")
    tab.open(server.url, pool="then", event="f")
    tab.shows("#event", "Asleep: b, old.")


def test_a_drawn_class_shows_the_chance_that_it_had(server, tab):
    settings = {"classes": ["x", "y"], "rule": "randomized-majority"}
    pool = server.client.create_pool("drawn", experts=list("abcd"), **settings)
    label = pool.predict("e", {"a": [0.6, 0.4], "b": [1, 0], "c": [1, 0], "d": [0, 1]}).label
    tab.open(server.url, pool="drawn", event="e")
    tab.shows("#event", f"Drawn {label} Probability {'75' if label == 'x' else '25'}.0%")


def test_a_pool_that_was_loaded_at_once_has_its_history(server, tab, tmp_path):
    first = np.arange(2_000) < 1_000  # a is right in the first half, and b in the second
    table = np.random.default_rng(0).normal(0, np.c_[~first, first, np.zeros(2_000)] + 0.1)
    table[1_900:, 0] = np.nan  # which must not hide its earlier weight
    server.client.create_pool("observed", experts=["a", "b"]).observe(
        None, table[:, :2], table[:, 2]
    )
    np.savetxt(tmp_path / "t.csv", table, delimiter=",", header="a,b,y", comments="")
    command = ["replay", str(tmp_path / "t.csv"), "--server", server.address, "--pool", "replayed"]
    assert (done := CliRunner().invoke(main, command)).exit_code == 0, done.output
    for name in ("observed", "replayed"):
        tab.open(server.url, pool=name)
        tab.shows("#title", name)
        tab.shows("#summary", "Learned 2,000")
        early, late = (re.search(r" a (\S+)%", tab.hover("#weights", at))[1] for at in (0.4, 0.98))
        assert float(early) > 75 > 25 > float(late)


def test_the_newest_of_many_experts_is_named_and_hidden_rows_have_a_cue(server, tab):
    noise = {f"model-{n}": 3.0 for n in range(14)}
    pool = staged.feed(server.client.create_pool("many", experts=list(noise)), 3_000, noise, 500)
    pool.add("newest")
    staged.feed(pool, 100, noise | {"newest": 0.01}, 20)
    tab.open(server.url, pool="many")
    tab.shows("#weights .legend", "newest 6 more")
    assert tab.text("#experts tbody").startswith("newest")
    assert tab.text("#experts p") == "3 more, with less weight. Show them"
    tab.find("#experts button").click()
    wait_until(lambda: tab.text("#experts tbody").count("model-") == 14, "all rows")


def test_keys_are_listed_worst_first_and_can_be_searched(server, tab, monkeypatch):
    keys = [f"store-{n}" for n in range(969)]
    pool = server.client.create_pool("stores", experts=["a"], rule="hedge")
    pool.observe(None, np.arange(969.0)[:, None], np.zeros(969), keys=keys)
    tab.open(server.url, pool="stores")
    tab.shows("#keys", "969 keys")
    assert tab.text("#keys tbody").startswith("store-968 937,024")
    tab.find("[name=keys]").send_keys("E-12")
    tab.shows("#keys", "11 of 969 keys")
    assert tab.text("#keys a").split() == [f"store-{n}" for n in (*range(129, 119, -1), 12)]

    monkeypatch.setattr(ranking, "_STATES", 300)
    tab.open(server.url, pool="stores")
    tab.shows("#keys", "Searched the first 300. Search them all")
    tab.find("#all-keys").click()
    tab.shows("#keys", "As of")
    assert tab.text("#keys tbody").startswith("store-968")
    assert "957 more" in tab.text("#keys")


def test_on_a_phone_nothing_is_cut_off_and_a_swipe_on_a_chart_scrolls(server, tab):
    cut_off = """return [...document.querySelectorAll("td, dd, p, input, .grid, .plot text")]
        .filter(e => e.getBoundingClientRect().right > 390
            || e.matches(".grid") && e.scrollWidth > e.clientWidth)
        .map(e => e.outerHTML)"""
    command = tab.driver.execute_cdp_cmd
    phone = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
    command("Emulation.setDeviceMetricsOverride", phone)
    command("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        for place, part in [({"find": "fed"}, "#pools"), ({"pool": "fed"}, "#experts")]:
            tab.open(server.url, **place)
            tab.shows(part, "gam")
            assert tab.run(cut_off) == []
        tab.run("arguments[0].scrollIntoView({block: 'center'})", tab.find("#weights .plot"))
        before = tab.run("return scrollY")
        for kind, y in [("Start", 480), *(("Move", y) for y in range(460, 300, -30)), ("End", 0)]:
            points = [{"x": 100 + y / 4, "y": y}] if y else []
            command("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        wait_until(lambda: tab.run("return scrollY") > before + 80, "the page to scroll")
        assert not tab.text(".reset")
        updates(tab, "#summary")
    finally:
        command("Emulation.setTouchEmulationEnabled", {"enabled": False})
        command("Emulation.clearDeviceMetricsOverride", {})


def test_a_pasted_id_is_found_despite_its_spaces(server, tab):
    pool = server.client.create_pool("pasted", experts=["a"])
    pool.predict_many(["e1", "e2", "e2 "], [[1], [2], [3]], keys=["north"] * 3)
    tab.open(server.url, pool="pasted")
    tab.shows("#summary", "Predicted 3")
    tab.find("[name=event]").send_keys("e1 ", Keys.ENTER)
    tab.shows("#event", "Predicted 1")
    tab.open(server.url, pool="pasted", event="e2 ", key=" north\t")
    tab.shows("#event", "Predicted 3")
    tab.shows("#summary", "Key north")


def test_an_outage_shows_while_scrolled_down_and_the_place_is_kept(tmp_path, tab):
    server = ThreadServer(f"sqlite:///{tmp_path}/pools.db", http=f"127.0.0.1:{free_port()}")
    with server, onlinesvc.connect(server.address) as client:
        staged.healthy(client, "p", 200)
        tab.open(server.url, pool="p")
        tab.shows("#experts", "gam")
        tab.run("scrollTo(0, 300)")
    tab.shows("#problem", "Cannot reach the server. This page is as of")
    assert tab.run("return arguments[0].getBoundingClientRect().top", tab.find("#problem")) == 0
    with server:
        tab.shows("#pulse", "Live")
    assert tab.run("return scrollY") == 300


@pytest.mark.parametrize(("correction", "shown"), [(-5e-110, False), (-5e-5, True)])
def test_a_correction_that_has_faded_away_is_not_shown(server, tab, monkeypatch, correction, shown):
    stats = statistics.stats
    monkeypatch.setattr(statistics, "stats", lambda *of: stats(*of)._replace(correction=correction))
    tab.open(server.url, pool="fed")
    tab.shows("#summary", "Learned")
    assert ("Correction" in tab.text("#summary")) == shown


def test_the_page_for_a_missing_token_speaks_of_the_password():
    with ThreadServer("memory://", http="127.0.0.1:0", read_token="0123456789abcdef") as server:
        page = get(server.url, "/")
    assert (page.status, "password" in page.text, "token=" in page.text) == (401, True, False)
