"""`onlinesvc models`."""

from typing import TYPE_CHECKING

import click

from onlinesvc.cli.connection import with_client

if TYPE_CHECKING:
    from onlinesvc.client.service import Client


@click.group()
def models() -> None:
    """Manage the models that pools can host. MODEL is NAME@HASH, or NAME for its newest."""


@models.command()
@click.argument("file")
@click.option("--name", help="The file's name, if not given.")
@with_client
def push(client: "Client", file: str, name: str | None) -> None:
    """Upload a model file or a JSON spec, and print its NAME@HASH."""
    click.echo(client.push_model(file, name).reference)


@models.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_client
def list_(client: "Client", as_json: bool) -> None:
    """List the models, oldest first."""
    from onlinesvc.cli.display import print_json, print_table

    found = client.list_models()
    if as_json:
        print_json(found)
    else:
        print_table(
            ["model", "kind", "gives", "features", "bytes"],
            ((m.reference, m.kind, m.output, len(m.features) or "any", m.size) for m in found),
        )


@models.command()
@click.argument("model")
@click.argument("file")
@with_client
def download(client: "Client", model: str, file: str) -> None:
    """Write a model to FILE, as it was pushed."""
    from onlinesvc.analysis.tables import replacing

    data = client.download_model(model)
    with replacing(file) as output:
        output.write(data)
    click.echo(f"Wrote {len(data):,} bytes.", err=True)


@models.command()
@click.argument("model")
@with_client
def delete(client: "Client", model: str) -> None:
    """Delete a model that no pool uses."""
    client.delete_model(model)
