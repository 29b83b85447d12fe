"""`onlinesvc demo`: real poll data, blended through a running server."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onlinesvc.addresses import Address
from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Command

if TYPE_CHECKING:
    from onlinesvc.client.service import Client

POOL = "demo-polls"
_POLLSTERS = ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]


@click.command(cls=Command)
@click.option(
    "--pause",
    type=click.FloatRange(0, 60),
    default=0.0,
    metavar="SECONDS",
    help="Wait between days, to watch the dashboard move.",
)
@with_client
def demo(client: "Client", pause: float) -> None:
    """Blend five pollsters through a running server, in the pool demo-polls.

    Each run sends the same 1,001 days as new events, and the pool goes on learning.
    """
    blend_polls(client, pause, afresh=True)


def run_demo(
    address: str, token: str, certificate: Path | None, stopped: Callable[[], bool]
) -> None:
    """Against the server in this process."""
    from onlinesvc.client.service import Client

    host, port = Address.parse(address)
    local = Address("localhost" if host in ("0.0.0.0", "::") else host, port)
    with Client(str(local), token=token, tls=certificate or False, allow_plaintext=True) as client:
        blend_polls(client, stopped=stopped)


def blend_polls(
    client: "Client",
    pause: float = 0.0,
    afresh: bool = False,
    stopped: Callable[[], bool] = lambda: False,
) -> None:
    """Predict each day, then send its outcome. Unless `afresh`, a second run changes nothing."""
    import numpy as np
    from rich.console import Console
    from rich.table import Table
    from river.datasets import TrumpApproval

    pool = client.create_pool(POOL, experts=_POLLSTERS)
    days, errors = TrumpApproval(), []
    earlier = pool.stats().predicted if afresh else 0  # no two runs start at the same count
    prefix = f"after-{earlier}-" if earlier else ""
    for polls, outcome in days:
        if stopped():
            return
        day = f"{prefix}day-{polls['ordinal_date']}"
        advice = {name: polls[name] for name in _POLLSTERS}
        blend = pool.predict(day, advice).value
        time.sleep(pause)
        pool.feedback(day, outcome)
        errors.append(np.array([blend, *advice.values()]) - outcome)
    blended, *alone = np.square(errors).mean(axis=0)
    weights = pool.stats().weights
    table = Table(
        "",
        "mean squared error",
        "weight now",
        title=f"US presidential approval, {len(errors):,} days",
        caption="Data: FiveThirtyEight, as shipped with river",
    )
    table.add_row("blend", f"{blended:.3f}", "", style="bold")
    for error, name in sorted(zip(alone, _POLLSTERS, strict=True)):
        table.add_row(name, f"{error:.3f}", f"{weights[name]:.2f}")
    Console().print(table)
