"""`onlinesvc ingest`."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from onlinesvc import names
from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Command

if TYPE_CHECKING:
    from onlinesvc.analysis.tables import Table
    from onlinesvc.client.pool import Pool
    from onlinesvc.client.service import Client

_SHOWN = 20  # invalid rows, and as many conflicts
_PATIENCE = 120.0  # seconds for a server to come back


@click.command(cls=Command)
@click.argument("file")
@click.option("--pool", "name", required=True, help="The pool whose events these are.")
@click.option(
    "--id",
    "id_columns",
    default=["id"],
    show_default=True,
    multiple=True,
    metavar="COL",
    help="Repeat it for ids that are tuples.",
)
@click.option("--outcome", default="outcome", show_default=True, metavar="COL")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
@with_client
def ingest(
    client: "Client", file: str, name: str, id_columns: Sequence[str], outcome: str, as_json: bool
) -> None:
    """Send the outcomes in FILE (CSV or JSON Lines; - is standard input) to a pool.

    It is safe to run again. The exit status is 1 if any row was invalid.
    """
    from rich.console import Console

    from onlinesvc.analysis.tables import read_pieces
    from onlinesvc.cli.display import print_json
    from onlinesvc.client.results import Status

    pool, console = client.pool(name), Console(stderr=True, markup=False, highlight=False)
    counts = Counter({status.name.lower(): 0 for status in Status})

    told: set[str] = set()

    def refused(fault: object, status: str = "invalid") -> None:
        counts[status] += 1
        if counts[status] <= _SHOWN:
            console.print(str(fault), soft_wrap=True)

    with console.status("Sending") as progress:
        for table in read_pieces(file, on_fault=refused):
            counts.update(_send(pool, table, id_columns, outcome, refused))
            for note in table.notes:
                if note not in told and len(told) < _SHOWN:
                    told.add(note)
                    console.print(note, soft_wrap=True)
            progress.update(f"Sent {counts.total():,} outcomes")
    if as_json:
        print_json(dict(counts))
    else:
        click.echo(", ".join(f"{count:,} {status}" for status, count in counts.items()))
    if counts["waiting"]:
        click.echo(
            f"{counts['waiting']:,} of the outcomes found no prediction here. They are kept for a "
            "day in case it comes. Check the pool and the ids; an event resolved longer ago than "
            "the pool's memory also counts here.",
            err=True,
        )
    if counts["invalid"]:
        raise SystemExit(1)


def _send(
    pool: "Pool",
    table: "Table",
    id_columns: Sequence[str],
    outcome: str,
    refused: Callable[[str, str], None],
) -> Counter[str]:
    import numpy as np

    from onlinesvc import identity

    ids = np.array(table.labels(id_columns), object)
    if pool.classes:
        outcomes = np.array(identity.spelled_as(pool.classes, table.labels([outcome])), object)
        given = np.array(table.texts(outcome), bool)
        for row in np.flatnonzero(~given).tolist():  # NA is no outcome, unless it names a class
            given[row] = outcomes[row] in pool.classes
        rows, faults = np.flatnonzero(given), dict[int, str]()
    else:
        outcomes, faults = table.readable_numbers(outcome)
        rows = np.flatnonzero(~np.isnan(outcomes))
    receipts = pool.feedback_many(ids[rows], outcomes[rows], timeout=_PATIENCE)
    counts = Counter({status.name.lower(): count for status, count in receipts.counts.items()})
    if blank := len(table) - len(rows) - len(faults):
        counts["blank"] = blank
    refusals = {row: (fault, "invalid") for row, fault in faults.items()}
    if counts.pop("invalid", 0) + counts.pop("conflict", 0):
        for row, (id_, status, cause) in zip(rows.tolist(), receipts, strict=True):
            if status.name in ("INVALID", "CONFLICT"):
                why = cause or f"event {names.quoted(id_)} has another outcome, which stands"
                refusals[row] = f"{table.where(row)}: {why}", status.name.lower()
    for row in sorted(refusals):
        refused(*refusals[row])
    return counts
