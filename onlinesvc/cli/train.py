"""`onlinesvc train`: from a table to an expert."""

import csv
import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from onlinesvc.cli.options import Command
from onlinesvc.errors import Error, InvalidInput

PRINTED_ROUNDS = 20

Callback = Callable[..., None]


def _names(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [name for names in csv.reader(lists, skipinitialspace=True) for name in names if name]


def names_option(option: str, help: str) -> Callable[[Callback], Callback]:
    return click.option(option, metavar="A,B", multiple=True, callback=_names, help=help)


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--outcome", metavar="COL", required=True, help="The column to predict.")
@click.option("--weight", metavar="COL", help="A column that says how much each row counts.")
@click.option(
    "--method",
    type=click.Choice(["adtree", "adaboost", "gbm"]),
    default="gbm",
    show_default=True,
    help="A readable alternating tree, AdaBoost, or gradient-boosted trees.",
)
@click.option("--rounds", type=click.IntRange(1, 10_000), help="Default: chosen by validation.")
@click.option(
    "--folds", type=click.IntRange(2, 1000), help="Default: 5, of which a large table tests fewer."
)
@click.option(
    "--loss",
    type=click.Choice(["deviance", "exponential", "squared", "huber"]),
    help="For gbm. Default: deviance for classes, squared for numbers.",
)
@click.option("--leaves", type=click.IntRange(2, 1024), help="Tree size, for adaboost and gbm.")
@click.option(
    "--shrinkage",
    type=click.FloatRange(0, 1, min_open=True),
    help="The learning rate. Default: 1 for adaboost, 0.1 for gbm.",
)
@names_option("--features", "Use these columns only. Default: all but ids, dates and free text.")
@names_option("--ignore", "Leave these columns out.")
@names_option("--categories", "Read these columns as categories, even if they hold numbers.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Shuffles the folds.")
@click.option("--out", metavar="MODEL", type=click.Path(dir_okay=False), help="Write the model.")
@click.option("--report", metavar="HTML", type=click.Path(dir_okay=False), help="Write a report.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def train(file: str, out: str | None, report: str | None, as_json: bool, **choices: Any) -> None:
    """Train a boosted expert on the table FILE, and measure it by cross-validation."""
    from rich.console import Console

    from experts import ModelError, dump
    from onlinesvc.analysis.tables import replacing

    paths = [path for path in (file, out, report) if path]
    if "-" in paths[1:] or len({Path(path).resolve() for path in paths}) < len(paths):
        raise InvalidInput("--out and --report must each name a file of its own, and not FILE")
    with ExitStack() as stack:  # opened first, so that a wrong path costs no training
        files = {path: stack.enter_context(replacing(path)) for path in paths[1:]}
        try:
            from onlinesvc.analysis.training import report as reporting

            with Console(stderr=True).status("Training"):
                summary, examples, trained = _run(file, **choices)
        except ModuleNotFoundError as error:
            raise Error(
                f'training needs the module "{error.name}", which is not installed: '
                'run `pip install ".[train]"` in the onlinesvc clone'
            ) from error
        except ModelError as error:
            raise InvalidInput(f"{file}: {error}") from error
        if out:
            files[out].write(dump(trained.model))
        if report:
            files[report].write(reporting.report(summary, examples, trained).encode())
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        _print(summary, trained.model, list(files))


def _run(
    file: str,
    outcome: str,
    method: str,
    rounds: int | None,
    folds: int | None,
    seed: int,
    **options: Any,
) -> tuple[Any, ...]:
    from onlinesvc.analysis.tables import read_table
    from onlinesvc.analysis.training import methods, validation
    from onlinesvc.analysis.training.examples import read_examples
    from onlinesvc.analysis.training.summary import summarise

    columns = {name: options.pop(name) for name in ("weight", "features", "ignore", "categories")}
    settings = {name: value for name, value in options.items() if value is not None}
    classify = methods.classifies(method, settings)
    examples = read_examples(read_table(file), outcome, classify=classify, **columns)
    estimator = methods.estimator(method, settings, len(examples.classes) > 0)
    limits = [rounds] if rounds else methods.METHODS[method].limits
    trained = validation.train(estimator, examples, limits, folds, choose=not rounds, seed=seed)
    return summarise(method, examples, trained), examples, trained


def _print(summary: dict[str, Any], model: Any, written: list[str]) -> None:
    from onlinesvc.analysis.charts.terminal import printable
    from onlinesvc.analysis.training.summary import figures, headline, remarks

    lines = [headline(summary), ""]
    if summary["method"] == "adtree":
        lines += model.first(PRINTED_ROUNDS).text().splitlines()
        if model.rounds > PRINTED_ROUNDS:
            lines.append(f"These are the first {PRINTED_ROUNDS} of {model.rounds} rounds.")
        lines.append("")
    lines += [f"{label:32}{value}" for label, value in figures(summary).items()]
    for name, found in summary.get("classes", {}).items():
        lines.append(f"{f'Error on {name} ':32}{found['cv_error']:.1%} of {found['rows']:,}")
    if closing := [*remarks(summary), *(f"Wrote {path}." for path in written)]:
        lines += ["", *closing]
    click.echo("\n".join(map(printable, lines)))
