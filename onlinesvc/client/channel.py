"""Where a client connects, and how."""

import json
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onlinesvc import wire
from onlinesvc.errors import InvalidInput, Unavailable

DEFAULT_ADDRESS = "127.0.0.1:50051"

_OPTIONS = [
    *wire.SIZE_OPTIONS,
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    # gRPC's defaults wait up to two minutes before trying a restarted server again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
]


@dataclass(frozen=True)
class Target:
    addresses: Sequence[str]
    timeout: float

    def __post_init__(self) -> None:
        for address in self.addresses or [""]:
            host, _, port = address.rpartition(":")
            if not host or not port.isdigit() or "/" in host:
                raise InvalidInput(f'address: "{address}" is not HOST:PORT')

    def open(self, grpc_module: Any) -> Any:
        """A channel from `grpc` or `grpc.aio`."""
        return grpc_module.insecure_channel(self._name(), _OPTIONS)

    def _name(self) -> str:
        if len(self.addresses) == 1:
            return self.addresses[0]
        # gRPC takes a list only as numbers.
        try:
            found = [
                f"{socket.gethostbyname(host)}:{port}"
                for host, _, port in (address.rpartition(":") for address in self.addresses)
            ]
        except OSError as error:
            raise Unavailable(f"cannot resolve {', '.join(self.addresses)}: {error}") from None
        return "ipv4:" + ",".join(found)
