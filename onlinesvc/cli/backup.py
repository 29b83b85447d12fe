"""`onlinesvc backup` and `onlinesvc restore`."""

from contextlib import closing
from pathlib import Path

import click

from onlinesvc.analysis.words import counted
from onlinesvc.cli.options import Command
from onlinesvc.errors import InvalidInput
from onlinesvc.store.urls import DEFAULT_URL, open_store

_store = click.option(
    "--store",
    "url",
    metavar="URL",
    envvar="ONLINESVC_STORE",
    default=DEFAULT_URL,
    show_default=True,
    show_envvar=True,
    help="sqlite:///FILE or redis://HOST:PORT.",
)


@click.command(cls=Command)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_store
def backup(file: Path, url: str) -> None:
    """Copy all pools, pending events and models to FILE, while servers keep running."""
    from onlinesvc.store import archive

    with closing(open_store(url, create=False)) as store:
        spaces = archive.backup(store, file)
        inbox = store.inbox()
        unread = sum(inbox.backlog(space)[0] for space in spaces) if inbox else 0
    click.echo(f"Backed up {_summary(spaces)} to {file}.")
    if unread:
        click.echo(
            f"Outcomes still unread in Redis streams, and so not in the backup: {unread:,}. "
            "To include them, let a server read them and back up again.",
            err=True,
        )


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_store
@click.option("--replace", is_flag=True, help="Overwrite pools of the same names.")
def restore(file: Path, url: str, replace: bool) -> None:
    """Load a backup into a store of any kind."""
    from onlinesvc.engine.migrations import fence
    from onlinesvc.store.archive import Archive

    if url == "memory://":
        raise InvalidInput("memory:// ends with this command; restore into SQLite or Redis")
    with file.open("rb") as opened:
        archive = Archive(opened)
        with closing(open_store(url)) as store:
            # A pool of 0.1.0 comes back without its index, so that release must not serve it.
            spaces = archive.restore(store, replace, fence)
    click.echo(f"Restored {_summary(spaces)} from {file}.")


def _summary(spaces: list[str]) -> str:
    from onlinesvc.store.contract import MODELS

    models = sum(space.startswith(MODELS) for space in spaces)
    return f"{counted(len(spaces) - models, 'pool')} and {counted(models, 'model')}"
