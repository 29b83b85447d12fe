"""A log of decisions as examples for a model of the reward."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from onlinesvc.analysis.offpolicy import dsjson
from onlinesvc.analysis.offpolicy.features import PREFIX
from onlinesvc.analysis.offpolicy.log import ARM, Layout, Log, is_export, read_log
from onlinesvc.analysis.tables import Table
from onlinesvc.analysis.tables.times import EACH_ROW
from onlinesvc.analysis.training.examples import Examples, Roles, read_examples
from onlinesvc.errors import InvalidInput

_REWARD = "reward"


def as_log(table: Table, outcome: str | None, roles: Roles, unanswered: Any) -> Log | None:
    """A pool's export or a dsjson log, unless the outcome is another column than its reward."""
    is_log = is_export(table) or dsjson.is_dsjson(table)
    if is_log and (outcome is None or table.match(outcome) in (_REWARD, dsjson.COST)):
        # What is not marked as a feature may be asked for, such as the key.
        asked = [name for name in (*roles.features, *roles.categories) if table.match(name)]
        time = None if roles.time == EACH_ROW else roles.time
        features = [name for name in asked if name != ARM]
        return read_log(table, Layout(unanswered=unanswered, time=time, features=features))
    if outcome is None:
        raise InvalidInput(
            f"name the column to predict with --outcome: one of {', '.join(table.names[:20])}"
        )
    if unanswered is not None:
        raise InvalidInput("--unanswered is for a bandit's export or a dsjson log")
    return None


def reward_examples(log: Log, roles: Roles, classify: bool | None) -> Examples:
    """The features as a pool names them, and the arm. The outcome is a number unless asked."""
    log = log.take(np.argsort(log.rows))
    rows = log.rows
    columns = dict(log.features.take(rows).columns)
    if log.actions is not None:
        columns |= log.actions.take(log.chosen_actions()).columns
    for name in {ARM, _REWARD}.intersection(columns).difference(_bare(roles.ignore)):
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
    features = _bare(roles.features)
    bare = Roles(
        weight=weight,
        features=features and list(dict.fromkeys([*features, ARM])),
        ignore=[name for name in _bare(roles.ignore) if name not in (ARM, _REWARD)],
        categories=_bare(roles.categories),
        verbatim=[ARM],
    )
    times = None if roles.time is None else rows if roles.time == EACH_ROW else log.when
    return read_examples(table, _REWARD, bare, classify=bool(classify), times=times)


def _bare(names: Sequence[str]) -> list[str]:
    return [name.removeprefix(PREFIX) for name in names]
