"""Where a client connects, and how."""

import json
import os
import ssl
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from onlinesvc import wire
from onlinesvc.addresses import Address, is_loopback
from onlinesvc.client import forks
from onlinesvc.client.resolver import Resolver
from onlinesvc.errors import InvalidInput, Refused, Unavailable
from onlinesvc.v1 import service_pb2 as pb

Tls = bool | str | os.PathLike[str]
METHODS = FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb).service[0].method
_EVER = 1e8  # seconds; gRPC takes an infinite timeout for one that has passed

_OPTIONS: list[tuple[str, Any]] = [
    *wire.SIZE_OPTIONS,
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    # gRPC's defaults wait up to two minutes before trying a restarted server again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
]


def _keepalive(servers: int, timeout: float) -> list[tuple[str, Any]]:
    """Pings find a server that hangs or has vanished, in time for a call to go to another.

    gRPC's own threads answer them, so a server that is only busy is not given up.
    """
    every = wait = 4_000  # milliseconds
    if servers > 1:
        every = int(min(max(100 * timeout, 100), 2_000))
        wait = int(min(max(200 * timeout, 250), 2_000))
    return [
        ("grpc.keepalive_time_ms", every),
        ("grpc.keepalive_timeout_ms", wait),
        ("grpc.http2.ping_timeout_ms", wait),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),  # no limit
    ]


def _authorities(file: str | os.PathLike[str]) -> bytes:
    """Checked here, since gRPC would report a wrong file as a server that cannot be reached."""
    try:
        ssl.create_default_context(cafile=file)
    except OSError as error:
        raise InvalidInput(f"tls: cannot read PEM certificates from {file}: {error}") from None
    return Path(file).read_bytes()


def _stub(channel: Any) -> dict[str, Any]:
    """Not the generated one, which refuses any grpcio older than the one that made it."""
    stub = {}
    for method in METHODS:
        ends = method.client_streaming, method.server_streaming
        opening = getattr(channel, "_".join("stream" if end else "unary" for end in ends))
        stub[method.name] = opening(
            f"/{wire.SERVICE.full_name}/{method.name}",
            request_serializer=getattr(pb, method.input_type.split(".")[-1]).SerializeToString,
            response_deserializer=getattr(pb, method.output_type.split(".")[-1]).FromString,
        )
    return stub


class Target:
    def __init__(
        self, address: str | Sequence[str], token: str | None, tls: Tls, allow_plaintext: bool
    ) -> None:
        listed = address.split(",") if isinstance(address, str) else address
        self.addresses = [Address.parse(one) for one in listed or [""]]
        self._local = all(is_loopback(one.host) for one in self.addresses)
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
        return ", ".join(map(str, self.addresses))

    def open(self, grpc_module: Any, name: str, timeout: float) -> Any:
        options = [*_OPTIONS, *_keepalive(len(self.addresses), timeout)]
        options.append(("grpc.enable_http_proxy", int(not self._local)))
        if len(self.addresses) > 1:  # certificates must name the first
            options.append(("grpc.default_authority", str(self.addresses[0])))
        if not self._tls:
            return grpc_module.insecure_channel(name, options)
        credentials = grpc.ssl_channel_credentials(self._authorities)
        return grpc_module.secure_channel(name, credentials, options)


class Connection:
    """One process's channel. It is opened when needed, and again if the servers change."""

    def __init__(self, target: Target, grpc_module: Any, timeout: float) -> None:
        self._open = partial(target.open, grpc_module, timeout=timeout)
        self._metadata = target.metadata
        first, *others = target.addresses
        self._servers = Resolver(target.addresses).target if others else lambda: f"dns:///{first}"
        self._lock = threading.RLock()
        self._name = ""
        self._channel: Any = None
        self._stub: Any = None

    def start(self, method: str, request: Any, deadline: float) -> Any:
        """What the gRPC method returns: a reply, a future, or a stream of replies."""

        def work() -> Any:
            send = self._current()[method]
            sent = iter(request) if isinstance(request, list) else request
            try:
                return send(
                    sent, timeout=min(deadline - time.monotonic(), _EVER), metadata=self._metadata
                )
            except ValueError as error:  # another thread has just closed the channel
                raise Unavailable(str(error)) from None

        return forks.gate.through(work, self._hang_up)

    def close(self) -> None:
        forks.gate.through(self._hang_up, lambda: None)

    def _current(self) -> Any:
        with self._lock:
            if (name := self._servers()) != self._name:
                forks.keep_grpc_running()
                # The former channel closes by itself, after the last call on it.
                self._channel = self._open(name)
                self._stub = _stub(self._channel)
                self._name = name
            return self._stub

    def _hang_up(self) -> None:
        """Calls under way are cancelled, and so are sent again."""
        with self._lock:
            if self._name:
                self._name = ""
                self._channel.close()
