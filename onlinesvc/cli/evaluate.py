"""`onlinesvc evaluate`: judge policies on a log of decisions."""

import json
from typing import Literal

import click

from onlinesvc.cli.options import Command


def _silence(text: str) -> float | Literal["ignore"]:
    return "ignore" if text == "ignore" else float(text)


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
@click.option("--arm", metavar="COL", help="The column of the chosen arms.")
@click.option("--probability", metavar="COL", help="The column of their probabilities.")
@click.option("--reward", metavar="COL", help="The column of the rewards.")
@click.option(
    "--reward-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The least and the greatest possible reward.  [default: 0 1]",
)
@click.option(
    "--unanswered", type=_silence, metavar="REWARD|ignore", help="What a blank reward means."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def evaluate(
    path: str,
    policy: tuple[str, ...],
    policy_arm: tuple[str, ...],
    policy_probability: tuple[str, ...],
    arm: str | None,
    probability: str | None,
    reward: str | None,
    reward_range: tuple[float, float] | None,
    unanswered: float | Literal["ignore"] | None,
    as_json: bool,
) -> None:
    """Estimate what each fixed arm, or a given policy, would have earned on a log.

    LOG is a table with a row for each decision: the arm, the probability it was drawn with, and
    the reward. Exports of a pool, Open Bandit files and dsjson logs need no options. Each policy
    option may be repeated.
    """
    from onlinesvc.analysis.offpolicy import evaluation, policies, text
    from onlinesvc.analysis.offpolicy.log import Layout, read_log
    from onlinesvc.analysis.tables import read_table

    log = read_log(read_table(path), Layout(arm, probability, reward, reward_range, unanswered))
    given = [
        *(policies.fixed(log, shares) for shares in policy),
        *(policies.from_arms(log, column) for column in policy_arm),
        *(policies.from_probabilities(log, column) for column in policy_probability),
    ]
    result = evaluation.evaluate(log, given)
    click.echo(json.dumps(result.as_json(), indent=2) if as_json else text.render(result))
