"""The options of every command that calls a server."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from onlinesvc.client.service import Client


def connect(address: str) -> "Client":
    from onlinesvc.client.service import Client

    return Client(address)


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--server`, and a client as its first argument."""

    @click.option(
        "--server",
        default="127.0.0.1:50051",
        envvar="ONLINESVC_SERVER",
        metavar="HOST:PORT",
        show_default=True,
        show_envvar=True,
        help="One address, or several with commas.",
    )
    @wraps(command)
    def connected(server: str, **options: Any) -> None:
        with connect(server) as client:
            command(client, **options)

    return connected
