"""What a Redis URL says."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.connection import Connection, parse_url

from onlinesvc.errors import InvalidInput
from onlinesvc.store.redis.tls import NodeConnection

Node = tuple[str, int]

_PLAIN = {"db", "username", "password", "socket_timeout", "socket_connect_timeout"}
_TLS = {
    "ssl_ca_certs",
    "ssl_ca_path",
    "ssl_cert_reqs",
    "ssl_certfile",
    "ssl_check_hostname",
    "ssl_keyfile",
    "ssl_password",
}


class Address(NamedTuple):
    node: Node
    replicas: int  # how many must have a commit before it counts
    allow_data_loss: bool  # whether a Redis with no append-only file will do
    connection: type[Connection]
    options: dict[str, Any]

    @property
    def timeout(self) -> float:
        return float(self.options["socket_timeout"])


def parse(url: str) -> Address:
    # A badly escaped password can land in any part of the URL, so no message quotes one.
    try:
        parts = urlsplit(url)
        if parts.fragment or "@" in parts.query or not re.fullmatch(r"/?\d*", parts.path):
            raise ValueError
        given = parse_url(re.sub(r"^(\w+)\+cluster", r"\1", url))  # type: ignore[no-untyped-call]
        replicas = int(given.pop("replicas", 0))
        allow_data_loss = bool(
            ("false", "true").index(given.pop("allow_data_loss", "false").lower())
        )
        if given.get("ssl_cert_reqs", "none") not in ("none", "optional", "required"):
            raise ValueError
        if replicas < 0 or given.get("socket_timeout", 1) <= 0:
            raise ValueError
    except ValueError:
        raise InvalidInput(
            "the store URL is malformed: write redis://[USER:PASSWORD@]HOST[:PORT][/DB]"
            "[?replicas=N&allow_data_loss=true], and percent-encode any / ? # or @ in the password"
        ) from None
    node = given.pop("host", "localhost"), given.pop("port", 6379)
    connection = given.pop("connection_class", Connection)
    known = _PLAIN if connection is Connection else _PLAIN | _TLS
    if given.keys() - known:
        raise InvalidInput(
            f"the store URL has an unknown option: {parts.scheme}:// takes "
            + ", ".join(sorted({"allow_data_loss", "replicas", *known}))
        )
    defaults = {"socket_timeout": 3.0, "socket_connect_timeout": 2.0, "socket_keepalive": True}
    if connection is not Connection:
        connection, given["url_host"] = NodeConnection, node[0]
    return Address(node, replicas, allow_data_loss, connection, defaults | given | {"protocol": 2})
