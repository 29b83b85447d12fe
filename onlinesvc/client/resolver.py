"""Looking several names up, since gRPC takes a list of servers only as numbers."""

import ipaddress
import socket
import threading
import time
from collections.abc import Sequence

from onlinesvc.addresses import Address
from onlinesvc.errors import Unavailable

_FRESH = 5.0  # seconds


class Resolver:
    """Each name is looked up on a thread, so one that is slow or unknown holds up no other."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._found: dict[Address, list[Address]] = {}
        self._due: dict[Address, float] = {}  # names only
        self._failure = "no answer yet"
        self._lock = threading.Lock()
        for address in addresses:
            try:
                ipaddress.ip_address(address.host)
                self._found[address] = [address]
            except ValueError:
                self._found[address], self._due[address] = [], 0
        self._list()

    def target(self) -> str:
        """The servers known by now, as gRPC names them."""
        for address, due in self._due.items():
            if due <= time.monotonic():
                self._due[address] = float("inf")
                threading.Thread(target=self._look_up, args=(address,), daemon=True).start()
        if not self._target:
            hosts = ", ".join(address.host for address in self._due)
            raise Unavailable(f"cannot resolve {hosts}: {self._failure}")
        return self._target

    def _look_up(self, address: Address) -> None:
        """A name that stops resolving keeps its last addresses."""
        try:
            answers = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
            self._found[address] = [Address(str(one[4][0]), address.port) for one in answers]
            self._list()
        except (OSError, UnicodeError) as error:
            self._failure = str(error)
        finally:
            self._due[address] = time.monotonic() + (_FRESH if self._target else _FRESH / 10)

    def _list(self) -> None:
        with self._lock:
            # A list has one family, so IPv4 addresses go in their IPv6 form.
            listed = {
                f"[{host if ':' in host else '::ffff:' + host}]:{port}"
                for found in self._found.values()
                for host, port in found
            }
            self._target = "ipv6:" + ",".join(sorted(listed)) if listed else ""
