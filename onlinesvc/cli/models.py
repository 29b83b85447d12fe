"""`onlinesvc models`."""

from typing import TYPE_CHECKING

import click

from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Group, json_option, names_option

if TYPE_CHECKING:
    from onlinesvc.client.service import Client


@click.group(cls=Group)
def models() -> None:
    """Manage the models that pools can host. MODEL is NAME@HASH, or NAME for its newest."""


@models.command()
@click.argument("file")
@click.option("--name", help="The file's name, if not given.")
@names_option("--classes", "What the model's labels 0, 1, ... stand for, in that order.")
@names_option("--categories", "LightGBM's columns of the pandas dtype category, if it is asked.")
@click.option("--missing", type=float, help="The number that XGBoost was told to read as a gap.")
@with_client
def push(
    client: "Client",
    file: str,
    name: str | None,
    classes: list[str],
    categories: list[str],
    missing: float | None,
) -> None:
    """Upload a model file or a JSON spec, and print its NAME@HASH."""
    model = client.push_model(
        file, name, classes=classes or None, categories=categories or None, missing=missing
    )
    click.echo(model.reference)


@models.command("list")
@json_option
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
    """Write a model to FILE, with any options that it was pushed with."""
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
