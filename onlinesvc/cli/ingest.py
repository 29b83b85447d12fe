"""`onlinesvc ingest`."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from onlinesvc import names
from onlinesvc.analysis.words import printable
from onlinesvc.cli.connection import with_client
from onlinesvc.cli.options import Command, json_option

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
    multiple=True,
    metavar="COL",
    help="The events' ids: id by default. Repeat it for ids that are tuples.",
)
@click.option("--at", metavar="COL", help="In place of ids: the time that each is the actual of.")
@click.option("--key", "keys", multiple=True, metavar="COL", help="With --at: the series.")
@click.option("--outcome", metavar="COL", help="outcome by default, or y beside Nixtla's ds.")
@click.option("--revise", is_flag=True, help="Replace the outcomes that the events have.")
@click.option("--happened", metavar="COL", help="When each outcome happened, with its time zone.")
@json_option
@with_client
def ingest(
    client: "Client",
    file: str,
    name: str,
    id_columns: Sequence[str],
    at: str | None,
    keys: Sequence[str],
    outcome: str | None,
    revise: bool,
    happened: str | None,
    as_json: bool,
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
    if not revise:
        del counts["revised"]

    told: set[str] = set()

    def refused(fault: object, status: str = "invalid") -> None:
        counts[status] += 1
        if counts[status] <= _SHOWN:
            console.print(printable(str(fault)), soft_wrap=True)

    with console.status("Sending") as progress:
        for table in read_pieces(file, on_fault=refused):
            columns = _columns(table, id_columns, at, keys, outcome)
            counts.update(_send(pool, table, columns, refused, revise, happened))
            for note in table.notes:
                if note not in told and len(told) < _SHOWN:
                    told.add(note)
                    console.print(printable(note), soft_wrap=True)
            progress.update(f"Sent {counts.total():,} outcomes")
    if as_json:
        print_json(dict(counts))
    else:
        click.echo(", ".join(f"{count:,} {status}" for status, count in counts.items()))
    if counts["waiting"]:
        click.echo(
            f"{counts['waiting']:,} of the outcomes found no prediction here. They are kept for a "
            "day in case it comes. Check the pool and the ids or times; an event resolved longer "
            "ago than the pool's memory also counts here.",
            err=True,
        )
    if counts["invalid"]:
        raise SystemExit(1)


class Columns(NamedTuple):
    ids: Sequence[str]
    at: str | None
    keys: Sequence[str]
    outcome: str


def _columns(
    table: "Table", ids: Sequence[str], at: str | None, keys: Sequence[str], outcome: str | None
) -> Columns:
    """Nixtla's columns need no options, in a table that has no ids."""
    if ids and (at or keys):
        raise click.UsageError("give --id, or --at with any --key, not both")
    if not (ids or at or table.match("id")) and table.match("ds"):
        at = "ds"
    if keys and not at:
        raise click.UsageError("--key needs --at")
    if at and not keys and table.match("unique_id"):
        keys = ["unique_id"]
    nixtla = at and table.match("y") and not table.match("outcome")
    return Columns(ids or ["id"], at, keys, outcome or ("y" if nixtla else "outcome"))


def _send(
    pool: "Pool",
    table: "Table",
    columns: Columns,
    refused: Callable[[str, str], None],
    revise: bool,
    happened: str | None,
) -> Counter[str]:
    import numpy as np

    from onlinesvc import identity

    def labels(names: Sequence[str]) -> Any:
        return np.array(table.labels(names), object)[rows] if names else None

    outcome = columns.outcome
    if pool.classes:
        outcomes = np.array(identity.spelled_as(pool.classes, table.labels([outcome])), object)
        given = np.array(table.texts(outcome), bool)
        for row in np.flatnonzero(~given).tolist():  # NA is no outcome, unless it names a class
            given[row] = outcomes[row] in pool.classes
        rows, faults = np.flatnonzero(given), dict[int, str]()
    else:
        outcomes, faults = table.readable_numbers(outcome), table.faults(outcome)
        rows = np.flatnonzero(~np.isnan(outcomes))
    at, keys = labels([columns.at] if columns.at else []), labels(columns.keys)
    ids, how = None if columns.at else labels(columns.ids), dict[str, Any](timeout=_PATIENCE)
    if happened:
        how["happened"] = np.array(table.texts(happened), object)[rows]
    if revise:  # named by its rows, so that running an old file again undoes no later one
        cells = [None if one is None else one.tolist() for one in (ids, at, keys, outcomes[rows])]
        how["revise"] = blake2b(repr(cells).encode(), digest_size=12).hexdigest()
    if columns.at:
        receipts = pool.actuals(at=at, outcomes=outcomes[rows], keys=keys, **how)
    else:
        receipts = pool.feedback_many(ids, outcomes[rows], **how)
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
