"""Options that several commands share, and a command class that refuses repeated ones."""

import csv
from collections import Counter
from collections.abc import Callable

import click

Callback = Callable[..., None]


class Command(click.Command):
    """Refuses two values for an option that takes one, where click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if takes_one and count > 1:
                raise click.UsageError(f"{option.opts[0]} takes one value, and has {count}", ctx)
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command


def shares(_: click.Context, __: click.Parameter, value: str | None) -> list[float]:
    """The callback of an option that takes levels."""
    try:
        return [float(item) for item in value.split(",")] if value else []
    except ValueError:
        raise click.BadParameter("give numbers between 0 and 1, as in 0.5,0.9") from None


def named_numbers(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, _, value in (p.rpartition("=") for p in pairs)}
    except ValueError:
        raise click.BadParameter("give NAME=NUMBER") from None


def _names(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    rows = csv.reader(lists, skipinitialspace=True)
    return [name.strip() for names in rows for name in names if name]


def names_option(option: str, help: str | None = None) -> Callable[[Callback], Callback]:
    return click.option(option, metavar="A,B", multiple=True, callback=_names, help=help)


def _reward_or_ignore(text: str) -> float | str:
    return text if text == "ignore" else float(text)


unanswered_option = click.option(
    "--unanswered",
    type=_reward_or_ignore,
    metavar="REWARD|ignore",
    help="What a blank reward means.",
)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
