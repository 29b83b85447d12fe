"""The `onlinesvc` command."""

from typing import Any

import click

from onlinesvc.analysis.words import printable
from onlinesvc.cli.backup import backup, restore
from onlinesvc.cli.compile import compile_rules
from onlinesvc.cli.demo import demo
from onlinesvc.cli.evaluate import evaluate
from onlinesvc.cli.ingest import ingest
from onlinesvc.cli.models import models
from onlinesvc.cli.pools import pools
from onlinesvc.cli.replay import replay
from onlinesvc.cli.serve import serve
from onlinesvc.cli.train import train
from onlinesvc.errors import Error


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Error, OSError) as error:
            lines = map(printable, str(error).splitlines())
            raise click.ClickException("\n".join(lines)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="onlinesvc")
def main() -> None:
    """Blend models, or choose among them, and learn from outcomes as they arrive."""


for command in (serve, demo, pools, models, replay, ingest, evaluate, train, backup, restore):
    main.add_command(command)
main.add_command(compile_rules)
