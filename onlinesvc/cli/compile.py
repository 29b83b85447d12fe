"""`onlinesvc compile`."""

import click

from onlinesvc.cli.options import Command


@click.command("compile", cls=Command)
def compile_rules() -> None:
    """Compile the rules now, so that no later start or first use has to."""
    import logging

    from onlinesvc.core.warm import warm

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    warm()
