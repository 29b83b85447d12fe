"""The `onlinesvc pools` commands that correct a pool's past."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Command, named_numbers

if TYPE_CHECKING:
    from onlinesvc.client.results import Receipts
    from onlinesvc.client.service import Client

_until = click.option("--until", metavar="TIME")
_by = click.option(
    "--by", type=click.Choice(["learned", "predicted"]), default="learned", show_default=True
)


def _count(receipts: "Receipts") -> None:
    counts = [f"{count:,} {status.name.lower()}" for status, count in receipts.counts.items()]
    click.echo(", ".join(counts) or "No events are in that span.")


@click.command(cls=Command)
@click.argument("name")
@click.argument("ids", nargs=-1)
@click.option("--at", multiple=True, help="In place of ids: a time that forecasts were for.")
@click.option("--key", help="With --at: the series.")
@click.option("--since", metavar="TIME", help="In place of ids: such as 2027-03-01T00:00Z.")
@_until
@_by
@with_client
def retract(
    client: "Client", name: str, ids: Sequence[str], at: Sequence[str], key: str | None, **span: Any
) -> None:
    """Unlearn some events. `ingest --revise` can bring them back."""
    _count(client.pool(name).retract(ids or None, at=at or None, keys=key, **span))


@click.command(cls=Command)
@click.argument("pool", metavar="NAME")
@click.argument("outcome")
@click.option("--since", metavar="TIME", required=True, help="Such as 2027-03-01T00:00Z.")
@_until
@_by
@click.option("--name", default="", help="Run again under this name, it undoes no later revision.")
@with_client
def revise(client: "Client", pool: str, outcome: str, **span: Any) -> None:
    """Give one outcome to all events in a span of time. `ingest --revise` gives each its own."""
    _count(client.pool(pool).revise(outcome, **span))


@click.command(cls=Command)
@click.argument("name")
@click.option("--rule")
@click.option("--param", "params", metavar="NAME=NUMBER", multiple=True, callback=named_numbers)
@click.option("--loss")
@click.option("--dry-run", is_flag=True, help="Only say how it would have scored.")
@with_client
def relearn(client: "Client", name: str, dry_run: bool, **changes: Any) -> None:
    """Change a pool's rule, parameters or loss, and wait until all corrections are learned."""
    pool = client.pool(name)
    if dry_run:
        present, changed = pool.preview(loss=changes["loss"]), pool.preview(**changes)
        click.echo(
            f"Mean loss over {changed.events:,} events: {changed.loss:.6g}, "
            f"against {present.loss:.6g} under the present rule."
        )
    else:
        pool.update(**changes)
        pool.settle()
        click.echo(f"Pool {name} is settled.")
