"""Real poll data, blended through a running server."""

import numpy as np
from rich.console import Console
from rich.table import Table
from river.datasets import TrumpApproval

from onlinesvc.client.service import Client

POOL = "demo-polls"
_POLLSTERS = ["gallup", "ipsos", "morning_consult", "rasmussen", "you_gov"]


def run_demo(client: Client) -> None:
    """Each day is predicted before its outcome is sent. Running it again changes nothing."""
    pool = client.create_pool(POOL, experts=_POLLSTERS)
    errors = []
    for polls, outcome in TrumpApproval():  # type: ignore[no-untyped-call]
        day, advice = f"day-{polls['ordinal_date']}", {name: polls[name] for name in _POLLSTERS}
        blend = pool.predict(day, advice).value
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
