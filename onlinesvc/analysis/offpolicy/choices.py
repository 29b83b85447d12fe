"""The arm that each row of a log chose, and the arms that it could have chosen."""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats, Ints

_OF_AN_ARM = "probability:"  # as an export names them

# A sparse matrix (rows, arms), with an entry where the arm could be drawn: 1 more than the row of
# its own features.
Offers = Any


class Choices(NamedTuple):
    arms: list[str]
    arm: Ints  # (rows,): index into `arms`
    probability: Floats
    offers: Offers | None = None  # None if the log does not say
    actions: Table | None = None  # features that differ from arm to arm


def in_columns(table: Table, arm_column: str, probability_column: str) -> Choices:
    arm, arms = table.codes(arm_column, keep_na=True)
    table.refuse(arm_column, arm < 0, "must name the arm that was chosen")
    probability = table.numbers(probability_column)
    columns = [name for name in table.names if name.lower().startswith(_OF_AN_ARM)]
    if not columns:
        return Choices(arms, arm, probability)
    named = identity.spelled_as(arms, [name[len(_OF_AN_ARM) :].strip() for name in columns])
    column_of = dict(zip(named, columns, strict=True))
    arms, rows = list(dict.fromkeys([*arms, *named])), []
    for index, name in enumerate(arms):
        chosen, chances = arm == index, np.full(len(table), np.nan)
        if column := column_of.get(name):
            chances = table.numbers(column)
            wrong = (chances < 0) | (chances > 1) | (chosen & (chances == 0))
            table.refuse(column, wrong, "must be from 0 to 1, and above 0 if that arm was chosen")
        # Rows that do not say are taken to offer every arm that any of them chose.
        unknown = np.isnan(chances)
        rows.append(np.flatnonzero((chances > 0) | (unknown & chosen[unknown].any())))
    of_row = np.arange(len(arms)).repeat([len(some) for some in rows])
    offers = offered(np.concatenate(rows), of_row, (len(table), len(arms)))
    return Choices(arms, arm, probability, offers)


def offered(row: Ints, arm: Ints, shape: tuple[int, int], action: Ints | int = 0) -> Offers:
    from scipy.sparse import csr_array  # slow to import, and a plain log needs none

    return csr_array((np.ones(len(row), np.int64) + action, (row, arm)), shape)
