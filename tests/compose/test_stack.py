import itertools
import re
import signal
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
import redis

import onlinesvc
from onlinesvc.store.urls import open_store
from tests.compose.stack import COMPOSE, ROOT, Stack, services
from tests.pages import get, scrape
from tests.redis_servers import wait_until
from tests.server.jsonapi.calling import send
from tests.store.spaces import write

SERVERS = ("server-1", "server-2")


def test_only_the_proxy_is_published_and_only_on_loopback():
    published = {name: its["ports"] for name, its in services().items() if "ports" in its}
    assert [*published] == ["proxy"]
    assert all(port.startswith("127.0.0.1:") for port in published["proxy"])
    assert {name for name, its in services().items() if "store" in its["networks"]} == {
        "redis",
        *SERVERS,
    }


def test_every_service_is_pinned_checked_restarted_and_confined():
    dockerfile = (COMPOSE / "Dockerfile").read_text()
    images = [its["image"] for its in services().values() if "build" not in its]
    for image in [*images, re.search(r"FROM (\S+)", dockerfile)[1]]:
        assert re.search(r":v?\d+\.\d+\.\d+", image), image
    assert re.search(r"^USER [1-9]", dockerfile, re.MULTILINE)
    for name, its in services().items():
        assert (its["read_only"], its["cap_drop"]) == (True, ["ALL"])
        assert re.fullmatch(r"\d+[mg]", its["mem_limit"]), name
        if name != "demo":
            assert (its["restart"], "healthcheck" in its) == ("unless-stopped", True)


def test_the_default_image_has_all_that_training_needs():
    dockerfile = (COMPOSE / "Dockerfile").read_text()
    extras = services()["server-1"]["build"]["args"]["EXTRAS"]
    assert re.findall(r"^ARG EXTRAS=(.*)", dockerfile, re.MULTILINE) == [extras]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"][extras] == ["onlinesvc[lightgbm,sklearn]"]
    needing_openmp = re.search(r'case "\$EXTRAS" in (.*)\)', dockerfile)[1].split(" | ")
    assert f"*{extras}*" in needing_openmp


def test_all_that_the_image_is_built_from_exists():
    wanted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert wanted
    assert [name for name in wanted if not (ROOT / name).exists()] == []


def test_the_stack_keeps_serving_while_a_server_is_stopped_killed_or_frozen(tmp_path):
    done, rounds = Event(), []

    def traffic(pool):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            assert pool.predict(f"e{number}", {"a": 1.0, "b": 1.0}).value == 1
            rounds.append(pool.feedback(f"e{number}", 1.0).status.name)
            done.wait(0.02)

    def goes_on():
        target = len(rounds) + 10
        wait_until(lambda: running.done() or len(rounds) >= target, "more rounds", 60)
        assert not running.done(), running.exception()

    def predicted(server):
        return scrape(f"http://{stack.address(server, 8051)}")["events_total", "predicted"]

    def busy_server():
        before = {server: predicted(server) for server in SERVERS}
        goes_on()
        return max(SERVERS, key=lambda server: predicted(server) - before[server])

    def back_in_use():
        log = stack.log("proxy")
        return log.count(" is DOWN") == log.count(" is UP")

    with Stack(tmp_path) as stack, ThreadPoolExecutor() as thread:
        stack.up("proxy")
        client = stack.enter_context(onlinesvc.connect(stack.grpc, timeout=60))
        pool = client.create_pool("load", experts=["a", "b"])
        for server in SERVERS:
            pages = f"http://{stack.address(server, 8051)}"
            wait_until(lambda pages=pages: scrape(pages)["pools",], "both to have seen the pool")
        running = thread.submit(traffic, pool)
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                stack.signal(server := busy_server(), number)
                assert stack.wait(server) == (0 if number == signal.SIGTERM else -number)
                goes_on()
                assert {get(stack.dashboard, "/api/pools").json()["total"] for _ in range(4)} == {1}
                stack.up(server)
                wait_until(back_in_use, "the proxy to notice")
            stack.signal(busy_server(), signal.SIGSTOP)
            goes_on()
        finally:
            done.set()
        running.result()
        assert {*rounds} <= {"APPLIED", "DUPLICATE"}
        assert (pool.stats().resolved, pool.stats().pending) == (len(rounds), 0)


def test_a_stack_started_on_a_full_store_lets_a_pool_be_deleted(tmp_path):
    with Stack(tmp_path) as stack:
        stack.up("redis")
        url = f"redis://{stack.address('redis', 6379)}"
        with closing(open_store(url)) as store, redis.from_url(url) as admin:
            write(store, "pool:big", records={"a": bytes(8 << 20)})
            limit = int(stack.services["redis"]["mem_limit"].removesuffix("g")) << 30
            assert int(admin.config_get("maxmemory")["maxmemory"]) == limit // 2
            admin.config_set("maxmemory", "6mb")
        stack.up(*stack.services["proxy"]["depends_on"])
        stack.start("proxy")
        with onlinesvc.connect(stack.grpc, timeout=60) as client:
            with pytest.raises(onlinesvc.Exhausted, match="is full"):
                client.create_pool("p", experts=["a"])
            assert get(stack.dashboard, "/readyz")[:2] == (503, "the store is full")
            client.delete_pool("big")
            wait_until(lambda: stack.healthy("proxy"), "the stack to be ready")
            assert client.create_pool("p", experts=["a"]).predict("e", [1]).value == 1
        served = send(stack.dashboard, "POST", "/v1/pools/p/predict", {"advice": {"a": 2}})
        assert served.done["value"] == 2


def test_with_tokens_the_demo_runs_and_its_pool_outlasts_a_crash_of_redis(tmp_path):
    admin, read = "admin-0123456789abcdef", "read-0123456789abcdef"
    tokens = {"ONLINESVC_ADMIN_TOKEN": admin, "ONLINESVC_READ_TOKEN": read}
    with Stack(tmp_path, ONLINESVC_DEMO_PAUSE="0", **tokens) as stack:
        stack.up(*stack.services["demo"]["depends_on"])
        assert stack.start("demo").wait() == 0, stack.log("demo")
        with closing(open_store(f"redis://{stack.address('redis', 6379)}")) as store:
            assert store.describe()["persistence"] == "every commit is synced to disk"
            assert store.describe()["eviction"] == "noeviction"

        stack.signal("redis", signal.SIGKILL)
        stack.wait("redis")
        wait_until(lambda: not stack.healthy("proxy"), "the stack to be unhealthy")
        stack.up("redis")
        with onlinesvc.connect(stack.grpc, token=read) as client:
            assert client.pool("demo-polls").stats().resolved == 1001
        with onlinesvc.connect(stack.grpc) as client, pytest.raises(onlinesvc.Unauthenticated):
            client.list_pools()
        assert get(stack.dashboard, "/").status == 401
        assert get(stack.prometheus, "/", {"Host": "site.test:9090"}).status == 403
