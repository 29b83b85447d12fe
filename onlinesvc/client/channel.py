"""Where a client connects, and how."""

import json
import os
import socket
import ssl
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import grpc

from onlinesvc import wire
from onlinesvc.addresses import Address, is_loopback
from onlinesvc.errors import InvalidInput, Refused, Unavailable

Tls = bool | str | os.PathLike[str]

_OPTIONS: list[tuple[str, Any]] = [
    *wire.SIZE_OPTIONS,
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    # gRPC's defaults wait up to two minutes before trying a restarted server again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
]


@cache
def _keep_grpc_running() -> grpc.Channel:
    """A channel that never connects and is never closed.

    When its last channel closes, gRPC shuts down on a thread of its own. A fork at that moment
    leaves the child, and at times the parent, waiting for a lock that nobody will release.
    """
    return grpc.insecure_channel("unused.invalid")


def _authorities(file: str | os.PathLike[str]) -> bytes:
    """Checked here, since gRPC would report a wrong file as a server that cannot be reached."""
    try:
        ssl.create_default_context(cafile=file)
    except OSError as error:
        raise InvalidInput(f"tls: cannot read PEM certificates from {file}: {error}") from None
    return Path(file).read_bytes()


class Target:
    def __init__(
        self, address: str | Sequence[str], token: str | None, tls: Tls, allow_plaintext: bool
    ) -> None:
        listed = address.split(",") if isinstance(address, str) else address
        self._addresses = [Address.parse(one) for one in listed or [""]]
        self._local = all(is_loopback(one.host) for one in self._addresses)
        self._tls = bool(tls)
        self._authorities = _authorities(tls) if tls and tls is not True else None
        token = token.strip() if token else None
        if token and not (token.isascii() and token.isprintable()):
            raise InvalidInput("token: it has characters that are not visible ASCII")
        if token and not (tls or self._local or allow_plaintext):
            raise Refused(
                f"the token would go to {self} unencrypted. Use TLS, or allow plaintext if the "
                "network is private"
            )
        self.metadata = (("authorization", f"Bearer {token}"),) if token else None

    def __str__(self) -> str:
        return ", ".join(map(str, self._addresses))

    def open(self, grpc_module: Any) -> Any:
        """A channel from `grpc` or `grpc.aio`."""
        _keep_grpc_running()
        first, *others = self._addresses
        name, options = str(first), [*_OPTIONS, ("grpc.enable_http_proxy", int(not self._local))]
        if others:  # gRPC takes a list only as numbers; certificates must name the first
            options.append(("grpc.default_authority", name))
            try:
                found = [f"{socket.gethostbyname(host)}:{port}" for host, port in self._addresses]
            except OSError as error:
                raise Unavailable(f"cannot resolve {self} to IPv4: {error}") from None
            name = "ipv4:" + ",".join(found)
        if not self._tls:
            return grpc_module.insecure_channel(name, options)
        credentials = grpc.ssl_channel_credentials(self._authorities)
        return grpc_module.secure_channel(name, credentials, options)
