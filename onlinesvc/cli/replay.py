"""`onlinesvc replay`."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onlinesvc.analysis.words import printable
from onlinesvc.cli.connection import connect
from onlinesvc.cli.options import (
    Command,
    json_option,
    named_numbers,
    names_option,
    shares,
)

if TYPE_CHECKING:
    from onlinesvc.analysis.backtest import Backtest
    from onlinesvc.analysis.backtest.running import Progress

_PATIENCE = 1.0  # seconds before a progress bar appears


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--outcome", metavar="COL", help='The outcome\'s column ("outcome"), or a file of outcomes.'
)
@names_option("--experts", "The experts' columns (all that hold advice).")
@click.option(
    "--benchmark", metavar="NAME", multiple=True, help="Your present method: scored, not blended."
)
@click.option("--issued", metavar="COL", help="When each forecast was made, such as cutoff.")
@click.option("--at", metavar="COL", help="The time that it is for, such as ds.")
@click.option(
    "--round",
    metavar="COL",
    help="Rows that share this value are predicted together; COL:day or COL:week of a time.",
)
@click.option("--delay", metavar="N", help="Outcomes come N rounds late, or as late as 36h or 2d.")
@click.option(
    "--key", metavar="COL", multiple=True, help="Each value of these columns has its own weights."
)
@click.option("--rule", metavar="R", help='A rule ("auto"), or "all" to compare them.')
@click.option(
    "--param",
    "params",
    metavar="K=V",
    multiple=True,
    callback=named_numbers,
    help="A parameter of the rule.",
)
@click.option(
    "--loss",
    metavar="L",
    help="square, absolute, percentage, pinball:0.9; wis; log, brier, zero-one.",
)
@click.option(
    "--quantiles", metavar="0.1,0.5,0.9", callback=shares, help="Blend just these levels."
)
@click.option(
    "--intervals", metavar="0.8,0.95", callback=shares, help="Learn intervals around a number."
)
@click.option(
    "--out",
    metavar="CSV",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write each row's prediction and weights.",
)
@click.option(
    "--report", metavar="HTML", type=click.Path(dir_okay=False), help="Write a page of charts."
)
@json_option
@click.option("--server", metavar="ADDR", help="Also load the history into a pool on this server.")
@click.option("--pool", metavar="NAME", help="That pool. It is created if it does not exist.")
@click.option("--id", metavar="COL", multiple=True, help="The columns by which it knows a row.")
@click.option("--new", is_flag=True, help="Vouch that rows whose ids it does not know are new.")
def replay(
    file: str,
    out: str | None,
    report: str | None,
    as_json: bool,
    server: str | None,
    pool: str | None,
    new: bool,
    **options: Any,
) -> None:
    """Find out how a blend would have done on past advice and outcomes.

    FILE has a row for each event and a column for each expert, or a row for each model's
    forecast. Nixtla's and hubverse's tables need no options. It may be CSV, TSV, gzip, Parquet,
    Excel or JSON Lines, or - for standard input.
    """
    _check_targets([file, options["outcome"]], [out, report])
    if out == "-" and as_json:
        raise click.UsageError("--out - and --json would both write to standard output")

    options = {name: value for name, value in options.items() if value}
    if server or pool or new:
        result, loaded = _replay_and_load(file, options, server, pool, new)
    else:
        result, loaded = _replay(file, options), None

    from onlinesvc.analysis import tables
    from onlinesvc.analysis.backtest.report import report as page

    if out:
        tables.write_table(out, result.columns())
    if report:
        with tables.replacing(report) as html:
            html.write(page(result).encode())
    if as_json:
        click.echo(json.dumps(result.to_dict() | (loaded or {}), indent=2, allow_nan=False))
        return
    lines = list(_text(result))
    if loaded:
        told = 'Pool "{pool}": {learned:,} events learned, {skipped:,} known already'
        lines.append((told + (", {open:,} open." if loaded["open"] else ".")).format(**loaded))
    click.echo("\n".join(lines), err=out == "-")


def _replay(file: str, options: dict[str, Any]) -> "Backtest":
    from onlinesvc.analysis import backtest

    with _progress() as progress:
        return backtest.replay(file, progress=progress, **options)


def _replay_and_load(
    file: str, options: dict[str, Any], server: str | None, pool: str | None, new: bool
) -> tuple["Backtest", dict[str, Any]]:
    """The replay checks every row first, so a bad file leaves the pool as it was."""
    server = server or os.environ.get("ONLINESVC_SERVER")
    if not server or not pool:
        raise click.UsageError("--server and --pool go together")
    if options.get("rule") == "all":
        raise click.UsageError("--rule all cannot go with --server: a pool has one rule")

    from onlinesvc.analysis.backtest import loading

    with connect(server) as client:
        result = _replay(file, options | loading.settings_of(client, pool, options))
        with _progress() as progress:
            loaded = loading.load(client, pool, result, progress, new=new)
    return result, {"pool": pool, **loaded._asdict(), "open": result.events - result.scored}


def _check_targets(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Fail before the long work, and never write over what is read."""
    taken = {Path(path).resolve() for path in inputs if path and Path(path).is_file()}
    for path in (Path(output) for output in outputs if output and output != "-"):
        if path.resolve() in taken:
            raise click.UsageError(f"{path} is already an input or an output; choose another name")
        if not path.parent.is_dir():
            raise click.UsageError(f"cannot write {path}: there is no folder {path.parent}")
        taken.add(path.resolve())


@contextmanager
def _progress() -> Iterator["Progress"]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True)
    task, due = bar.add_task(""), time.monotonic() + _PATIENCE

    def show(step: str, done: int, total: int) -> None:
        nonlocal due
        bar.update(task, description=step, completed=done, total=total)
        if time.monotonic() < due:
            return
        if console.is_terminal:
            bar.start()
        else:  # a log gets a line now and then
            click.echo(f"{step}: {done:,} of {total:,} events", err=True)
            due = time.monotonic() + 10 * _PATIENCE

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()


def _text(result: "Backtest") -> Iterator[str]:
    from onlinesvc.analysis.backtest import wording
    from onlinesvc.analysis.charts.terminal import aligned

    heading = f"{result.history.table.source}: {wording.setting(result)}"
    yield from map(
        printable, [heading, *wording.columns_used(result.history), *result.history.notes]
    )
    yield from ["", *aligned(wording.scores(result, most=15)), ""]
    if result.covered:
        yield from [*aligned(wording.coverage(result)), ""]
    if len(result.rules) > 1:
        yield from [*aligned(wording.rules(result)), ""]
    if result.comparison.horizons:
        yield from [*aligned(wording.by_horizon(result.comparison, most=8)), ""]
    if result.comparison.series:
        yield from [*aligned(wording.by_series(result.comparison, most=6)), ""]
    yield from map(printable, [*wording.remarks(result), "", *wording.verdict(result)])
