"""The options of every command that calls a server."""

import os
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from onlinesvc import addresses

if TYPE_CHECKING:
    from onlinesvc.client.service import Client


def connect(address: str) -> "Client":
    """The token and TLS come from the environment, which other users cannot list."""
    from onlinesvc.client.service import Client

    def flag(name: str) -> bool:
        return bool(click.BOOL.convert(os.environ.get(name, ""), None, None))

    return Client(
        address,
        token=os.environ.get("ONLINESVC_TOKEN"),
        tls=os.environ.get("ONLINESVC_TLS_CA") or flag("ONLINESVC_TLS"),
        allow_plaintext=flag("ONLINESVC_ALLOW_PLAINTEXT"),
        timeout=5.0,
    )


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--server`, and a client as its first argument."""

    @click.option(
        "--server",
        default=addresses.DEFAULT,
        envvar="ONLINESVC_SERVER",
        metavar="HOST:PORT",
        show_default=True,
        show_envvar=True,
        help="One address, or several with commas. A token goes in ONLINESVC_TOKEN.",
    )
    @wraps(command)
    def connected(server: str, **options: Any) -> None:
        with connect(server) as client:
            command(client, **options)

    return connected
