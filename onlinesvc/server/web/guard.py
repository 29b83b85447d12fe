"""Who may use the HTTP port: the holder of a token, and never another site in the same browser."""

import ipaddress
from base64 import b64decode
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from aiohttp import web

from onlinesvc import names
from onlinesvc.errors import PermissionDenied, Unauthenticated
from onlinesvc.server.access import Access, bearer
from onlinesvc.server.grants import Grant

OPEN = ("/healthz", "/readyz")
_READING = ("GET", "HEAD")
# Browsers ask for the token themselves, and send it to this origin alone. A cookie would also go
# to every other port of the host.
CHALLENGE = {"WWW-Authenticate": 'Basic realm="onlinesvc: the password is a token"'}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
        "style-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, access: Access, hosts: Collection[str]) -> None:
        self._access = access
        self._hosts = {"localhost", *(host.strip().lower() for host in hosts)} - {""}

    def check(self, request: web.Request) -> Grant:
        headers = request.headers
        followed_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        if headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not followed_link:
            raise PermissionDenied("pages of other sites may not use this server")
        # Browsers send this with every other method, also where they send no Sec-Fetch-Site.
        if request.method not in _READING and "Origin" in headers:
            raise PermissionDenied("a web page may change nothing here; call from its back end")
        # A site can point its own name at this server (DNS rebinding), but has no token to send.
        if not self._access.required and not self._is_ours(host := headers.get("Host", "")):
            raise PermissionDenied(
                f"with no token, this server does not answer to {names.quoted(host)}; "
                "use its IP address, or list the name in --http-names"
            )
        grant = self._grant(request)
        for name in request.query.getall("pool", ()):
            grant.check_pool(name)
        return grant

    def visible(self, request: web.Request) -> Callable[[str], bool]:
        """Which pools the request may see."""
        return self._grant(request).covers

    def _grant(self, request: web.Request) -> Grant:
        """A browser sends a remembered password whichever page asks, so that one only reads."""
        authorization = request.headers.get("Authorization", "")
        token = bearer(authorization)
        if not token and request.method in _READING:
            token = _password(authorization)
        try:
            return self._access.grant(token)
        except Unauthenticated:
            raise Unauthenticated(
                f"{'the token is wrong' if token else 'this server needs a token'}. To read in a "
                "browser, reload the page and give it as the password, with any user name. A "
                "program sends the header `Authorization: Bearer TOKEN`"
            ) from None

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _password(authorization: str) -> str | None:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        return b64decode(credentials).decode().partition(":")[2].strip()
    except ValueError:
        return None
