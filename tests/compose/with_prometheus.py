"""The stack with its Prometheus. `compose/check` runs this, since it needs that program."""

import re

import pytest

import onlinesvc
from tests.compose.stack import COMPOSE, Stack
from tests.pages import get
from tests.redis_servers import wait_until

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
