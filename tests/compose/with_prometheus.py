"""The stack and the alerts, with a real Prometheus. `compose/check` runs this."""

import re
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
import yaml

import onlinesvc
from onlinesvc.cli.demo import blend_polls
from onlinesvc.engine.transactions import Transactions
from onlinesvc.server.web import gauges
from onlinesvc.store.contract import Changes
from onlinesvc.store.urls import open_store
from tests import staged, troubled
from tests.compose.stack import COMPOSE, Stack
from tests.pages import get
from tests.redis_servers import free_port, wait_until
from tests.servers import ThreadServer

TOKENS = {
    "ONLINESVC_ADMIN_TOKEN": "admin-0123456789abcdef",
    "ONLINESVC_READ_TOKEN": "read-0123456789abcdef,spare-0123456789abcdef",
}


@pytest.mark.parametrize("tokens", [{}, TOKENS], ids=["open", "tokens"])
def test_prometheus_scrapes_both_servers_alerts_and_shares_nothing(tmp_path, tokens):
    def found(query):
        return get(stack.prometheus, "/api/v1/query", query=query).json()["data"]["result"]

    with Stack(tmp_path, **tokens) as stack:
        stack.up("proxy", "prometheus")
        with onlinesvc.connect(stack.grpc, token=tokens.get("ONLINESVC_ADMIN_TOKEN")) as client:
            client.create_pool("full", experts=["a"], max_pending=1).predict("e", {"a": 1.0})
        wait_until(lambda: len(found("up == 1")) == 2, "both servers to be scraped", 60)
        wait_until(lambda: found('ALERTS{alertname="PoolNearlyFull",pool="full"}'), "an alert", 60)
        for metric in re.findall(r"onlinesvc_\w+", (COMPOSE / "alerts.yml").read_text()):
            assert found(metric), metric
        page = get(stack.prometheus, "/api/v1/query", {"Origin": "http://site.test"}, query="up")
        assert "Access-Control-Allow-Origin" not in page.headers


@contextmanager
def watching(server, folder):
    """Prometheus with the shipped rules, made impatient. Yields a function that queries it."""
    rules = (COMPOSE / "alerts.yml").read_text()
    (folder / "alerts.yml").write_text(re.sub(r"for: \w+", "for: 1s", rules))
    config = yaml.safe_load((COMPOSE / "prometheus.yml").read_text())
    config["global"] = dict.fromkeys(config["global"], "500ms")
    targets = [{"targets": [urlsplit(server.url).netloc]}]
    config["scrape_configs"] = [{"job_name": "onlinesvc", "static_configs": targets}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address={address}"]

    def found(query):
        with suppress(OSError):  # until it has started
            page = get(f"http://{address}", "/api/v1/query", query=query)
            if page.status != 503:
                return [series["metric"] for series in page.json()["data"]["result"]]
        return []

    with subprocess.Popen([*command, "--storage.tsdb.path=data"], cwd=folder) as process:
        try:
            wait_until(lambda: found("up == 1"), "the first scrape", 60)
            yield found
        finally:
            process.kill()


def test_the_healthy_demo_raises_no_alert(tmp_path):
    with (
        ThreadServer("memory://", http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as client,
        watching(server, tmp_path) as found,
    ):
        blend_polls(client, pause=0.003)
        ended = 'onlinesvc_pool_events_total{kind="learned"} offset 2s == 1001'
        wait_until(lambda: found(ended), "the end to be scraped")
        assert found("last_over_time(ALERTS[1h])") == []  # not even one that was pending


def test_each_fault_raises_its_alert(tmp_path, monkeypatch):
    troubled.install(tmp_path, monkeypatch)
    monkeypatch.setattr(gauges, "NAMED", 12)
    store = f"sqlite:///{tmp_path}/pools.db"
    with (
        ThreadServer(store, http="127.0.0.1:0") as server,
        onlinesvc.connect(server.address) as client,
        closing(open_store(store)) as records,
        watching(server, tmp_path) as found,
    ):
        expected = {("CallersRefused", None), ("ManyPoolsFaulty", None)}
        for alert, stage in [
            ("ExpertSilent", staged.silent_expert),
            ("ExpertGoneBad", staged.worse_expert),
            ("PoolGoneBad", staged.risen_loss),
            ("PoolGoneBad", staged.worse_than_mean),
            ("OutcomesLost", staged.lost_outcomes),
        ]:
            expected.add((alert, stage(client, stage.__name__).name))
        for number in range(13):
            staged.full(client, f"full-{number}")
        experts = {"sound": None, "moody": client.push_model({"kind": "troubled"})}
        for number in range(11):
            pool = client.create_pool(f"failing-{number}", experts=experts, deadline=30)
            pool.predict(None, {"sound": 1.0}, features={"mood": 101})
            expected.add(("ExpertFailing", pool.name))
        records.commit("pool:damaged", None, Changes({"config": b"\xff"}))
        expected |= {("PoolUnreadable", "damaged"), ("FeedQuiet", "no-outcomes")}
        expected.add(("FeedQuiet", "stopped"))
        stopped, unanswered = (staged.healthy(client, name) for name in ("stopped", "no-outcomes"))
        ran_an_hour_ago(records, stopped.name, "predictions", "outcomes")
        ran_an_hour_ago(records, unanswered.name, "outcomes")

        def firing():
            for _ in range(5):
                with pytest.raises(onlinesvc.InvalidInput):
                    unanswered.predict(None, {"gam": float("inf")})
            alerts = found('ALERTS{alertstate="firing", alertname!="PoolNearlyFull"}')
            time.sleep(0.2)
            return {(alert["alertname"], alert.get("pool")) for alert in alerts}

        with suppress(TimeoutError):
            wait_until(lambda: firing() >= expected, "the alerts", 60)
        assert firing() == expected
        assert len(found('ALERTS{alertname="PoolNearlyFull"}')) == 12


def ran_an_hour_ago(store, name, *feeds):
    """As if these feeds had run for two hours, and stopped an hour ago."""

    def backdate(pool):
        for feed in feeds:
            pace = getattr(pool.head.feeds, feed)
            pace.first, pace.last = pace.first - 3 * 3600, pace.last - 3600

    Transactions(store, name).run(backdate)
