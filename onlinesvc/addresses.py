"""HOST:PORT, for listening and for connecting."""

import ipaddress
from typing import NamedTuple

from onlinesvc.errors import InvalidInput

DEFAULT = "127.0.0.1:50051"


class Address(NamedTuple):
    host: str  # IPv6 without its brackets
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.strip().rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
            raise InvalidInput(f'"{text}" is not HOST:PORT, such as {DEFAULT}')
        return cls(host.removeprefix("[").removesuffix("]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    """Names other than localhost do not count: what they resolve to can change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
