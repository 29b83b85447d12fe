"""The hosts that remote experts may call, and the credential that the operator has tied to each."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from experts.protocol import ModelError

_PORTS = {"http": 80, "https": 443}
# Stricter than any URL parser, so that no two of them could read one URL in different ways.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z\d_.-]+|\[[a-f\d:.]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/[\w.~%:@+/-]*)?(?P<query>\?[\w.~%:@+/=&,-]*)?",
    re.ASCII | re.IGNORECASE,
)


class Url(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    query: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        """An error does not repeat the text, which may hold a password."""
        found = _URL.fullmatch(text)
        if not found or int(found["port"] or 0) > 65535:
            raise ModelError("a URL must be like https://HOST:PORT/PATH, with no user or password")
        path, scheme = found["path"] or "/", found["scheme"].lower()
        if re.search(r"[\\%;]|/\.\.?(/|$)", unquote(path)):
            raise ModelError(
                'a URL\'s path may not hold "." or ".." as a part, or hide a separator'
            )
        port = int(found["port"] or _PORTS[scheme])
        return cls(scheme, found["host"].lower(), port, path, found["query"] or "")

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"

    def covers(self, other: "Url") -> bool:
        under = f"{other.path}/".startswith(self.path.rstrip("/") + "/")
        return under and self.origin == other.origin


@dataclass(frozen=True)
class Hosts:
    headers: Mapping[Url, Mapping[str, str]] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, listed: str, environment: Mapping[str, str] = os.environ) -> "Hosts":
        """With commas between them: URL, URL=VARIABLE for a bearer token, URL=HEADER:VARIABLE.

        >>> hosts = Hosts.parse("https://models.example=TOKEN", {"TOKEN": "abc"})
        >>> hosts.permit(Url.parse("https://models.example/v2/models/gbm/infer"))
        {'Authorization': 'Bearer abc'}
        """
        headers: dict[Url, Mapping[str, str]] = {}
        for entry in filter(None, map(str.strip, listed.split(","))):
            address, tied, credential = entry.partition("=")
            url = Url.parse(address)
            headers[url] = _header(url, credential, environment) if tied else {}
        return cls(headers)

    def permit(self, url: Url) -> Mapping[str, str]:
        """The headers to send there, by the closest entry."""
        if not (entries := [entry for entry in self.headers if entry.covers(url)]):
            raise ModelError(
                f"this server may not call {url.origin}{url.path}: its operator can list that "
                "host in --remote-hosts (ONLINESVC_REMOTE_HOSTS)"
            )
        return self.headers[max(entries, key=lambda entry: len(entry.path))]

    def for_kind(self, kind: str) -> "Hosts":
        """Other kinds have no use for the credentials."""
        return self if kind == "remote" else NO_HOSTS


NO_HOSTS = Hosts()


def _header(url: Url, credential: str, environment: Mapping[str, str]) -> dict[str, str]:
    """An error does not name the variable: the secret itself may stand in its place."""
    header, _, variable = credential.rpartition(":")
    secret = environment.get(variable, "").strip()
    if not re.fullmatch(r"[\w-]*", header, re.ASCII) or not re.fullmatch(r"[ -~]+", secret):
        raise ModelError(
            f'{url.origin}: after "=" comes VARIABLE or HEADER:VARIABLE, and that variable of the '
            "environment must hold one line of ASCII"
        )
    return {header: secret} if header else {"Authorization": f"Bearer {secret}"}
