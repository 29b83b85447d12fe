"""`onlinesvc evaluate`: judge policies on a log of decisions."""

import json
from typing import Any

import click

from onlinesvc.cli.options import Command, json_option, names_option, unanswered_option


@click.command(cls=Command)
@click.argument(
    "path", metavar="LOG", type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option(
    "--policy", multiple=True, metavar="ARM=P,...", help="Fixed probabilities, or an arm."
)
@click.option(
    "--policy-arm", multiple=True, metavar="COL", help="A column of the arms a policy would choose."
)
@click.option(
    "--policy-probability",
    multiple=True,
    metavar="COL",
    help="A column of the probabilities a policy gives to the logged arms.",
)
@click.option(
    "--model",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help='A classifier of the arms, or a model of the reward with a feature "arm".',
)
@click.option("--greedy", is_flag=True, help="Take a classifier's likeliest arm, and do not draw.")
@names_option("--classes", "The arms that a classifier's labels 0, 1, ... stand for.")
@click.option("--arm", metavar="COL", help="The column of the chosen arms.")
@click.option("--probability", metavar="COL", help="The column of their probabilities.")
@click.option("--reward", metavar="COL", help="The column of the rewards.")
@click.option(
    "--reward-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The least and the greatest possible reward.  [default: 0 1]",
)
@click.option("--time", metavar="COL", help="The column that puts the decisions in order.")
@names_option("--features", "Columns that were known before the choice, to narrow the intervals.")
@unanswered_option
@json_option
def evaluate(
    path: str,
    policy: tuple[str, ...],
    policy_arm: tuple[str, ...],
    policy_probability: tuple[str, ...],
    model: tuple[str, ...],
    greedy: bool,
    classes: list[str],
    as_json: bool,
    **layout: Any,
) -> None:
    """Estimate what each fixed arm, or a given policy, would have earned on a log.

    LOG is a table with a row for each decision: the arm, the probability it was drawn with, and
    the reward. Exports of a pool, Open Bandit files and dsjson logs need no options. Each policy
    option may be repeated.
    """
    from onlinesvc.analysis.offpolicy import evaluation, models, policies, text
    from onlinesvc.analysis.offpolicy.log import Layout, read_log
    from onlinesvc.analysis.tables import read_table

    if (greedy or classes) and not model:
        raise click.UsageError("--greedy and --classes go with --model")
    files = [models.read_model(file, classes) for file in model]
    log = models.unseen_part(read_log(read_table(path), Layout(**layout)), files)
    given = [
        *(policies.fixed(log, shares) for shares in policy),
        *(policies.from_arms(log, column) for column in policy_arm),
        *(policies.from_probabilities(log, column) for column in policy_probability),
        *(models.as_policy(log, file, greedy) for file in files),
    ]
    result = evaluation.evaluate(log, given)
    click.echo(json.dumps(result.as_json(), indent=2) if as_json else text.render(result))
