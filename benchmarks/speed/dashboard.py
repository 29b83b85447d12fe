"""Opening the dashboard in a real browser, and what being watched costs a server."""

import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import onlinesvc
from benchmarks.measure import Line, rate
from tests import staged
from tests.browser import browser
from tests.pages import get, scrape
from tests.servers import ProcessServer

SIZES = (100, 1_000, 10_000)  # pools
EXPERTS = [f"expert-{number}" for number in range(10)]
_SHOWN = """
const [selector, done] = arguments;
const look = () => document.querySelector(selector)
  ? requestAnimationFrame(() => done(performance.now())) : setTimeout(look, 2);
look();
"""


def opening(driver: Any, url: str, selector: str) -> float:
    """Milliseconds from asking for a page, with an empty cache, to showing this part of it."""
    times = []
    for _ in range(3):
        driver.get("about:blank")
        driver.execute_cdp_cmd("Network.clearBrowserCache", {})
        driver.get(url)
        times.append(driver.execute_async_script(_SHOWN, selector))
    return statistics.median(times)


def watch(url: str, over: threading.Event) -> None:
    """One refresh of the list and of the busy pool's page, as two open tabs ask every 2 s."""
    while not over.is_set():
        get(url, "/api/pools").json()
        get(url, "/api/pool", pool="busy").json()
        over.wait(2)


def predictions(pool: onlinesvc.Pool, url: str) -> tuple[float, float]:
    """Single predictions a second, watched and not, in turns of two seconds."""
    advice = dict.fromkeys(EXPERTS, 1.0)
    rates: dict[bool, list[float]] = {True: [], False: []}
    with ThreadPoolExecutor() as threads:
        for turn, watched in enumerate([True, False, False, True] * 3):
            over, start, calls = threading.Event(), time.perf_counter(), 0
            watchers = [threads.submit(watch, url, over)] if watched else []
            if turn == 3:  # Prometheus comes every 15 s
                watchers.append(threads.submit(get, url, "/metrics"))
            while time.perf_counter() < start + 1.99:
                pool.predict(None, advice)
                calls += 1
            over.set()
            rates[watched].append(calls / (time.perf_counter() - start))
            for watcher in watchers:
                watcher.result()
    return statistics.mean(rates[True]), statistics.mean(rates[False])


def scrapes(client: onlinesvc.Client, url: str, size: int) -> Iterator[Line]:
    """Once the server has read every pool."""
    while scrape(url)["pools_checked",] < size:
        time.sleep(0.5)
    yield Line(f"a scrape, {size:,} pools", 1000 / rate(partial(get, url, "/metrics"), 1, 5), "ms")
    lines = get(url, "/metrics").text.splitlines()
    yield Line(f"series in it, {size:,} pools", sum(line[0] != "#" for line in lines), "series")
    start, pool = time.perf_counter(), staged.full(client, "full")
    while not scrape(url)["faulty_pools", "full"]:
        time.sleep(0.5)
    yield Line(f"a new fault is in a scrape, {size:,} pools", time.perf_counter() - start, "s")
    client.delete_pool(pool.name)


def lines() -> Iterator[Line]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessServer(folder, f"sqlite:///{folder}/pools.db") as server,
        onlinesvc.connect(server.address) as client,
        ThreadPoolExecutor(16) as threads,
    ):
        busy, draw = client.create_pool("busy", experts=EXPERTS), np.random.default_rng(0)
        for _ in range(200):
            ids = busy.predict_many(None, draw.normal(size=(100, 10))).ids
            busy.feedback_many(ids, draw.normal(size=100))
        for before, size in zip((1, *SIZES), SIZES, strict=False):
            names = (f"pool-{number}" for number in range(before, size))
            list(threads.map(partial(client.create_pool, experts=EXPERTS), names))
            yield from scrapes(client, server.url, size)
            with browser() as driver:
                listed = opening(driver, server.url, "#pools td")
                yield Line(f"open the dashboard, {size:,} pools", listed, "ms")
                if size != 1_000:
                    continue
                for part, selector in [("tables", "#experts td"), ("charts", "#regret path")]:
                    shown = opening(driver, f"{server.url}/#pool=busy", selector)
                    yield Line(f"open a pool's {part}, {size:,} pools", shown, "ms")
            watched, alone = predictions(busy, server.url)
            what = f"single predictions while watched, {size:,} pools"
            yield Line(what, watched, "calls/s", "not watched", alone)
