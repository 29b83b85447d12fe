"""Calling the JSON routes, for tests and benchmarks."""

import json
from contextlib import closing
from email.message import Message
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

JSON = {"Content-Type": "application/json"}


class Answer(NamedTuple):
    code: int
    body: Any
    headers: Message

    @property
    def done(self):
        assert self.code == 200, self.body
        return self.body

    @property
    def message(self):
        return self.body["error"]["message"]


def send(url, verb, path, body=None, headers=JSON):
    """Bytes go as they are."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as link:
        link.request(verb, path, data, headers)
        response = link.getresponse()
        return Answer(response.status, json.loads(response.read()), response.headers)


def path(pool, *rest):
    return "/".join(["/v1/pools", quote(pool, safe=""), *rest])


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
