"""TLS to a node that the store's URL does not name."""

import socket
import ssl
from typing import Any

from redis.connection import SSLConnection


class NodeConnection(SSLConnection):
    """Accepts a certificate for the URL's host, or else for the node's own address.

    A cluster announces IP addresses by default, and often has one certificate, for its name.
    """

    def __init__(self, url_host: str, **options: Any) -> None:
        super().__init__(**options)
        self._url_host = self._expected = url_host

    def _connect(self) -> Any:
        try:
            return super()._connect()  # type: ignore[no-untyped-call]
        except ssl.SSLCertVerificationError:
            if self._url_host == self.host:
                raise
            self._expected = self.host if self._expected == self._url_host else self._url_host
            return super()._connect()  # type: ignore[no-untyped-call]

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> Any:
        # redis-py has one attribute for where to connect and for the name to check.
        address, self.host = self.host, self._expected
        try:
            return super()._wrap_socket_with_ssl(sock)  # type: ignore[no-untyped-call]
        finally:
            self.host = address
