"""`onlinesvc train`: from a table to an expert."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from onlinesvc.analysis.words import printable
from onlinesvc.cli.options import Command, json_option, names_option, unanswered_option
from onlinesvc.errors import Error, InvalidInput

PRINTED_ROUNDS = 20


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--outcome", metavar="COL", help="The column to predict. A bandit's log needs none.")
@click.option(
    "--time",
    metavar="COL",
    help='Test on later rows, by this column or by "row". Default: shuffled folds.',
)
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
@unanswered_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Shuffles the folds.")
@click.option("--out", metavar="MODEL", type=click.Path(dir_okay=False), help="Write the model.")
@click.option("--report", metavar="HTML", type=click.Path(dir_okay=False), help="Write a report.")
@json_option
def train(file: str, out: str | None, report: str | None, as_json: bool, **choices: Any) -> None:
    """Train a boosted expert on the table FILE, and measure it on rows that it has not seen.

    From a log of decisions, such as a bandit's export, it trains a model of the reward.
    """
    from rich.console import Console

    from experts import ModelError
    from onlinesvc.analysis.tables import replacing

    paths = [path for path in (file, out, report) if path]
    if "-" in paths[1:] or len({Path(path).resolve() for path in paths}) < len(paths):
        raise InvalidInput("--out and --report must each name a file of its own, and not FILE")
    with ExitStack() as stack:  # opened first, so that a wrong path costs no training
        files = {path: stack.enter_context(replacing(path)) for path in paths[1:]}
        try:
            from onlinesvc.analysis.training import report as reporting

            with Console(stderr=True).status("Training"):
                summary, examples, trained, data = _run(file, **choices)
        except ModuleNotFoundError as error:
            raise Error(
                f'training needs the module "{error.name}", which is not installed: '
                'run `pip install ".[train]"` in the onlinesvc clone'
            ) from error
        except ModelError as error:
            raise InvalidInput(f"{file}: {error}") from error
        if out:
            files[out].write(data)
        if report:
            files[report].write(reporting.report(summary, examples, trained).encode())
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        _print(summary, trained.model, list(files))


def _run(
    file: str,
    outcome: str | None,
    method: str,
    rounds: int | None,
    folds: int | None,
    seed: int,
    unanswered: Any,
    **options: Any,
) -> tuple[Any, ...]:
    """The summary, the examples, the result of training, and the model's file."""
    from experts import dump
    from onlinesvc.analysis.offpolicy import provenance
    from onlinesvc.analysis.tables import read_table
    from onlinesvc.analysis.training import logs, methods, validation
    from onlinesvc.analysis.training.examples import Roles, read_examples
    from onlinesvc.analysis.training.summary import summarise

    roles = Roles(**{name: options.pop(name) for name in Roles._fields if name in options})
    settings = {name: value for name, value in options.items() if value is not None}
    classify, table = methods.classifies(method, settings), read_table(file)
    if log := logs.as_log(table, outcome, roles, unanswered):
        examples = logs.reward_examples(log, roles, classify)
    else:
        table, roles = logs.as_served(table, str(outcome), roles)
        examples = read_examples(table, str(outcome), roles, classify=classify)
    estimator = methods.estimator(method, settings, len(examples.classes) > 0)
    limits = [rounds] if rounds else methods.METHODS[method].limits
    trained = validation.train(estimator, examples, limits, folds, choose=not rounds, seed=seed)
    data = dump(trained.model)
    data = provenance.recorded(data, trained.model, log) if log else data
    return summarise(method, examples, trained), examples, trained, data


def _print(summary: dict[str, Any], model: Any, written: list[str]) -> None:
    from onlinesvc.analysis.training.summary import figures, headline, remarks

    lines = [headline(summary), ""]
    if summary["method"] == "adtree":
        lines += model.first(PRINTED_ROUNDS).text().splitlines()
        if model.rounds > PRINTED_ROUNDS:
            lines.append(f"These are the first {PRINTED_ROUNDS} of {model.rounds} rounds.")
        lines.append("")
    lines += [f"{label + ' ':36}{value}" for label, value in figures(summary).items()]
    for name, found in summary.get("classes", {}).items():
        lines.append(f"{f'Error on {name} ':36}{found['cv_error']:.1%} of {found['rows']:,}")
    if closing := [*remarks(summary), *(f"Wrote {path}." for path in written)]:
        lines += ["", *closing]
    click.echo("\n".join(map(printable, lines)))
