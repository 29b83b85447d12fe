"""A log of decisions as examples for a model of the reward."""

from typing import Any

import numpy as np
import polars as pl

from onlinesvc.analysis.offpolicy import dsjson, features
from onlinesvc.analysis.offpolicy.log import ARM, LARGEST_REWARD, Layout, Log, is_export, read_log
from onlinesvc.analysis.tables import Table
from onlinesvc.analysis.tables.times import EACH_ROW
from onlinesvc.analysis.training.examples import Examples, Roles, read_examples
from onlinesvc.errors import InvalidInput

_ROWS_A_CODE = 10  # on average
_REWARD = "reward"
_OF_A_LOG = (ARM, "probability", _REWARD)


def as_log(table: Table, outcome: str | None, roles: Roles, unanswered: Any) -> Log | None:
    """None unless the table is a log of decisions, and the outcome is its reward or not named."""
    is_dsjson = dsjson.is_dsjson(table)
    is_log = is_dsjson or len(table.matches(_OF_A_LOG)) == len(_OF_A_LOG)
    if not is_log or (outcome and table.find(outcome) not in table.matches([_REWARD, dsjson.COST])):
        if outcome is None:
            names = ", ".join(table.names[:20])
            raise InvalidInput(f"name the column to predict with --outcome: one of {names}")
        if unanswered is not None:
            raise InvalidInput("--unanswered is for the rewards in a log of decisions")
        return None
    asked = table.matches([*roles.features, *roles.categories])
    if not (is_dsjson or is_export(table) or features.in_columns(table).names):
        spoken_for = table.matches([*_OF_A_LOG, roles.time or "", roles.weight or ""])
        asked += [name for name in table.names if name not in spoken_for]
    layout = Layout(
        reward_range=(-LARGEST_REWARD, LARGEST_REWARD),
        unanswered=unanswered,
        time=None if roles.time == EACH_ROW else roles.time,
        features=[name for name in asked if name != table.match(ARM)],
    )
    return read_log(table, layout)


def as_served(table: Table, outcome: str, roles: Roles) -> tuple[Table, Roles]:
    """Of an export, only the features, as a pool names them, and the columns that are named."""
    if not is_export(table) or not (known := features.in_columns(table)).names:
        return table, roles
    named = [outcome, roles.weight or "", roles.time or "", *roles.features, *roles.categories]
    asked = [name for name in table.matches(named) if not name.startswith(features.PREFIX)]
    served = known.beside({name: table.column(name) for name in asked})
    served.notes += table.notes
    return served, _bare(roles)


def reward_examples(log: Log, roles: Roles, classify: bool | None) -> Examples:
    """The features as a pool names them, and the arm. The outcome is a number unless asked."""
    log, roles = log.take(np.argsort(log.rows)), _bare(roles)
    rows = log.rows
    columns = dict(log.features.take(rows).columns)
    if log.actions is not None:
        columns |= log.actions.take(log.chosen_actions()).columns
    for name in {ARM, _REWARD}.intersection(columns).difference(roles.ignore):
        raise InvalidInput(
            f'{log.table.source} has a feature named "{name}", which a model of the reward needs '
            f"for itself: give --ignore {name}"
        )
    columns[ARM] = pl.Series(log.arms, dtype=pl.String)[log.arm]
    columns[_REWARD] = pl.Series(log.gains)
    weight = roles.weight
    if weight is not None:
        columns[weight] = log.table.column(weight)[rows]
    elif log.stands_for is not None:
        columns[weight := "1 / (1 - pdrop)"] = pl.Series(log.stands_for)
    table = log.table.take(rows, log.results[:1]).with_columns(columns)
    table.notes += log.notes
    if log.costs:
        table.notes.append("The reward is the negative of the cost.")
    for name in roles.ignore:  # refuse a misspelt name, which would leave its column in
        (table if table.match(name) else log.table).find(name)
    bare = Roles(
        weight=weight,
        features=roles.features and list(dict.fromkeys([*roles.features, ARM])),
        ignore=[name for name in table.matches(roles.ignore) if name not in (ARM, _REWARD)],
        categories=[*roles.categories, *(_codes(table) if is_export(log.table) else ())],
        verbatim=[ARM],
    )
    times = None if roles.time is None else rows if roles.time == EACH_ROW else log.when
    return read_examples(table, _REWARD, bare, classify=bool(classify), times=times)


def _codes(table: Table) -> list[str]:
    """Features that look like ids but recur, as postcodes do. The pool was given them to use."""
    ids = (name for name in table.names if name != ARM and table.kind(name) == "id")
    return [name for name in ids if table.column(name).n_unique() <= len(table) / _ROWS_A_CODE]


def _bare(roles: Roles) -> Roles:
    """With the features named as a pool names them."""
    asked, ignore, categories = (
        [name.removeprefix(features.PREFIX) for name in names]
        for names in (roles.features, roles.ignore, roles.categories)
    )
    return roles._replace(features=asked, ignore=ignore, categories=categories)
