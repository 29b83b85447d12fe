"""`onlinesvc pools`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from onlinesvc.cli import corrections
from onlinesvc.cli.apply import apply
from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Group, json_option, named_numbers, names_option, shares

if TYPE_CHECKING:
    from onlinesvc.client.service import Client


def _changeable(command: Any) -> Any:
    for option in (
        click.option(
            "--intervals",
            metavar="0.8,0.95",
            callback=shares,
            help="Serve intervals around a number.",
        ),
        click.option("--follow", type=float, help="A bandit's share left to `current`."),
        click.option("--threshold", type=float, help="From this on, answer the second class."),
        click.option(
            "--cost",
            "costs",
            metavar="CLASS=COST",
            multiple=True,
            callback=lambda *given: named_numbers(*given) or None,
            help="The cost of missing a class.",
        ),
        click.option("--label-budget", type=float, help="The share of events to ask about."),
        click.option("--confidence", type=float, help='Below this, the answer is "unsure".'),
        click.option("--deadline", type=float, help="Seconds that a hosted expert may take."),
        click.option("--memory", type=int, help="Resolved events to remember."),
        click.option("--max-pending", type=int, help="Refuse predictions past this many."),
        click.option("--score-when-full", type=bool, help="Past that, answer with no record."),
        click.option("--wait", type=float, help="Seconds until an event expires; 0 is never."),
    ):
        command = option(command)
    return command


@click.group(
    cls=Group, commands=[apply, corrections.retract, corrections.revise, corrections.relearn]
)
def pools() -> None:
    """Create, inspect, change and delete the pools of a running server."""


@pools.command("list")
@json_option
@with_client
def list_(client: "Client", as_json: bool) -> None:
    """Name the pools."""
    from onlinesvc.cli.display import print_json

    names = client.list_pools()
    if as_json:
        print_json(names)
    elif names:
        click.echo("\n".join(names))


@pools.command()
@click.argument("name")
@names_option("--experts")
@click.option("--host", "hosted", metavar="EXPERT=MODEL", multiple=True, help="A hosted expert.")
@names_option("--detectors", "Experts that send raw scores.")
@names_option("--classes", "Makes a pool that classifies.")
@click.option(
    "--quantiles", metavar="0.1,0.5,0.9", callback=shares, help="Makes a pool of quantiles."
)
@names_option("--arms", "Makes a bandit pool.")
@click.option("--rule", default="auto", show_default=True)
@click.option("--param", "params", metavar="NAME=NUMBER", multiple=True, callback=named_numbers)
@click.option("--loss")
@click.option("--prior", metavar="EXPERT=WEIGHT", multiple=True, callback=named_numbers)
@click.option("--cap", "caps", metavar="EXPERT=WEIGHT", multiple=True, callback=named_numbers)
@click.option("--unanswered", help='What silence means: "ignore", a number or a class.')
@click.option("--reward-range", type=(float, float), metavar="LOW HIGH")
@click.option("--seed", type=int)
@_changeable
@with_client
def create(
    client: "Client",
    name: str,
    experts: list[str],
    hosted: tuple[str, ...],
    prior: dict[str, float],
    **settings: Any,
) -> None:
    """Create a pool. Doing it again with the same settings is fine."""
    models = {pair.partition("=")[0]: pair.partition("=")[2] or pair for pair in hosted}
    members = dict.fromkeys(experts) | models if models else experts
    pool = client.create_pool(name, experts=members, prior=prior or None, **settings)
    click.echo(f"Pool {pool.name} is ready.")


@pools.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--key", help="Show the weights of one series.")
@json_option
@click.option("--toml", is_flag=True, help="Print a file for `apply`: of every pool, if no NAME.")
@click.option("--yaml", is_flag=True, help="The same, in YAML.")
@with_client
def show(
    client: "Client", names: Sequence[str], key: str | None, as_json: bool, toml: bool, yaml: bool
) -> None:
    """Show a pool's settings, weights, losses and counts."""
    if toml or yaml:
        from onlinesvc.api.declared import Declared
        from onlinesvc.cli.poolfile import written

        if toml + yaml + as_json + bool(key) > 1:
            raise click.UsageError("--toml and --yaml go with no other option")
        found = {n: Declared.of(client.pool(n).settings) for n in names or client.list_pools()}
        click.echo(written(found, "toml" if toml else "yaml").encode(), nl=False)
        return
    if len(names) != 1:
        raise click.UsageError("give one NAME, or ask for --toml or --yaml")
    from onlinesvc.cli import display

    pool = client.pool(names[0])
    if as_json:
        display.print_json(pool.stats(key), settings=pool.settings)
    else:
        display.print_stats(pool.settings, pool.stats(key))


@pools.command()
@click.argument("name")
@click.argument("event_id", metavar="ID")
@with_client
def event(client: "Client", name: str, event_id: str) -> None:
    """Show, as JSON, the advice and weights behind one prediction."""
    from onlinesvc.cli.display import print_json

    print_json(client.pool(name).event(event_id))


@pools.command()
@click.argument("name")
@click.argument("member")
@click.option("--model", help="Host this model as the expert.")
@click.option("--detector", is_flag=True, help="The expert sends raw scores.")
@click.option("--expert", is_flag=True, help="In a bandit pool: it is an expert, not an arm.")
@click.option("--cap", type=float, help="The most weight that it may have: 0 is a shadow.")
@with_client
def add(client: "Client", name: str, member: str, **kind: Any) -> None:
    """Add an expert; in a bandit pool, an arm."""
    client.pool(name).add(member, **kind)


@pools.command()
@click.argument("name")
@click.argument("expert")
@click.argument("weight", type=float)
@with_client
def cap(client: "Client", name: str, expert: str, weight: float) -> None:
    """Set the most weight that an expert may have: 0 is a shadow, 0.05 a canary, 1 no limit."""
    client.pool(name).cap(expert, weight)


@pools.command()
@click.argument("name")
@click.argument("member")
@with_client
def retire(client: "Client", name: str, member: str) -> None:
    """Retire an expert or an arm."""
    client.pool(name).retire(member)


@pools.command()
@click.argument("name")
@click.option("--confirm", is_flag=True, help="Shorten the wait of pending events too.")
@_changeable
@with_client
def update(client: "Client", name: str, **settings: Any) -> None:
    """Change a live pool's wait, limits, costs and thresholds, or give it intervals."""
    client.pool(name).update(**settings)


@pools.command()
@click.argument("name")
@click.argument("file")
@with_client
def export(client: "Client", name: str, file: str) -> None:
    """Write the pending and remembered events to a .csv or .parquet FILE."""
    from onlinesvc.analysis.tables import write_table

    columns = client.pool(name).export()
    write_table(file, columns)
    click.echo(f"Wrote {len(columns['id']):,} events.", err=True)


@pools.command()
@click.argument("name")
@click.option("--limit", default=20, show_default=True, help="How many events.")
@click.option("--out", metavar="FILE", help="Write a table to fill in and pass to `ingest`.")
@json_option
@with_client
def review(client: "Client", name: str, limit: int, out: str | None, as_json: bool) -> None:
    """List the events whose outcomes the pool asks for, with their features and advice."""
    from onlinesvc.cli import display

    pool = client.pool(name)
    events = pool.review(limit)
    if as_json:
        display.print_json(events)
    elif out:
        from onlinesvc.analysis.tables import write_table

        write_table(out, display.review_columns(events, pool.settings))
        click.echo(f"Wrote {len(events):,} events.", err=True)
    elif events:
        columns = display.review_columns(events, pool.settings)
        del columns["outcome"]
        display.print_table(list(columns), zip(*columns.values(), strict=True))
    else:
        click.echo("Nothing to review.")


@pools.command()
@click.argument("name")
@click.argument("event_id", metavar="ID")
@click.argument("outcome")
@with_client
def answer(client: "Client", name: str, event_id: str, outcome: str) -> None:
    """Give one event's outcome, and print the receipt. Put -- before a negative one."""
    click.echo(client.pool(name).feedback(event_id, outcome).status.name)


@pools.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask.")
@with_client
def delete(client: "Client", name: str, yes: bool) -> None:
    """Delete a pool, with all that it has learned."""
    if not yes:
        stats = client.pool(name).stats()
        events = f"{stats.resolved:,} learned and {stats.pending + stats.held:,} pending events"
        click.confirm(f"Delete {name} for good, with {events}?", abort=True)
    client.delete_pool(name)
    click.echo(f"Deleted {name}.")
