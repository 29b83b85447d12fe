"""`onlinesvc pools apply`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onlinesvc.analysis.words import counted, printable
from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Command
from onlinesvc.errors import Error

if TYPE_CHECKING:
    from onlinesvc.client.service import Client


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Only show the difference.")
@click.option("--prune", is_flag=True, help="Also delete the pools that FILE does not have.")
@click.option("--yes", is_flag=True, help="Do not ask before a change that loses something.")
@with_client
def apply(client: "Client", file: Path, dry_run: bool, prune: bool, yes: bool) -> None:
    """Make the pools match a TOML or YAML FILE, such as `show --toml` writes."""
    from onlinesvc.cli.differences import steps
    from onlinesvc.cli.poolfile import read_pools

    wanted = read_pools(file)
    needed = steps(client, wanted, prune)
    for step in needed:
        details = [*step.lines, *(f"! loses {loss}" for loss in step.losses)]
        click.echo("\n    ".join(map(printable, [step.title, *details])))
    if not prune and (others := len(set(client.list_pools()) - wanted.keys())):
        click.echo(f"Not in the file, and left alone: {counted(others, 'pool')}.")
    if not needed:
        click.echo("Nothing to change.")
    elif dry_run:
        click.echo(f"Would change {counted(len(needed), 'pool')}.")
    else:
        if not yes and any(step.losses for step in needed):
            click.confirm("What is marked ! cannot be undone. Go on (--yes)?", abort=True)
        for done, step in enumerate(needed):
            try:
                step.do()
            except Error as error:
                raise click.ClickException(
                    f"{step.title}: {error}. Changed before that: {counted(done, 'pool')}"
                ) from error
        click.echo(f"Changed {counted(len(needed), 'pool')}.")
