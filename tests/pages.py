"""Reading a server's HTTP port, for tests and benchmarks."""

import json
from contextlib import closing
from email.message import Message
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families


class Page(NamedTuple):
    status: int
    text: str
    headers: Message

    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.text)


def get(url, path, headers=None, *, tls=None, method="GET", **query):
    host = urlsplit(url).netloc
    link = (
        HTTPSConnection(host, timeout=30, context=tls) if tls else HTTPConnection(host, timeout=30)
    )
    with closing(link):
        link.request(method, f"{path}?{urlencode(query)}", headers=headers or {})
        response = link.getresponse()
        return Page(response.status, response.read().decode(), response.headers)


def scrape(url, headers=None):
    """Each sample's value, under its name without the prefix and the values of its labels."""
    families = text_string_to_metric_families(get(url, "/metrics", headers).text)
    return {
        (sample.name.removeprefix("onlinesvc_"), *_by_label(sample.labels)): sample.value
        for family in families
        for sample in family.samples
    }


def _by_label(labels):
    return [labels[name] for name in sorted(labels)]
