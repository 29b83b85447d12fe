"""Vowpal Wabbit's dsjson: the actions on offer, the context's features, and each action's own.

`a` ranks the actions by their numbers from 1, `p` has their probabilities in that order, `c` is the
context, and `c._multi` describes the actions in the order of their numbers.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import polars as pl

from onlinesvc.analysis.offpolicy.choices import Choices, offered
from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput

COST, ACTION, PROBABILITY = "_label_cost", "_label_Action", "_label_probability"
_MULTI = "c._multi"
_MOST_FEATURES = 1024  # of one list or text, and of the actions; the commonest are kept
_MOST_CELLS = 50_000_000  # and fewer, if they would fill more than this
_OTHER_PROBLEMS = {"_outcomes": "several slots", "_label_ca.cost": "continuous actions"}


def is_dsjson(table: Table) -> bool:
    for name, what in _OTHER_PROBLEMS.items():
        if name in table.names:
            raise InvalidInput(
                f"{table.source} is a dsjson log of {what}; only one choice among arms is judged"
            )
    return COST in table.names


def decisions(table: Table) -> Table:
    """Less the lines that only report a reward which came too late to be joined."""
    if "RewardValue" not in table.names:
        return table
    late = table.column("RewardValue").is_not_null() & table.column(COST).is_null()
    kept = table.take((~late).arg_true().to_numpy().astype(np.int64))
    kept.notes += [*table.notes, f"Rewards without a decision are left out: {late.sum():,}."]
    return kept


def choices(table: Table, by_number: bool) -> Choices | None:
    """Arms are named by their tags or ids, since an action's number is only its place in a list.

    None if the log does not list the actions.
    """
    if not {"a", "p"} <= set(table.names):
        return None
    (row, number), (other, chance) = _lists(table, "a"), _lists(table, "p")
    sizes = np.bincount(row, minlength=len(table))
    uneven = np.bincount(other, minlength=len(table)) != sizes
    table.refuse("p", uneven, 'must have a probability for each action in "a"')
    action, names, actions = _actions(table, row, number)
    if names and not by_number:
        distinct, codes = np.unique(names, return_inverse=True)
        arms, arm = distinct.tolist(), codes[action]
    else:
        distinct, arm = np.unique(number.astype(np.int64), return_inverse=True)
        arms = list(map(str, distinct.tolist()))

    first = np.cumsum(sizes) - sizes
    label = _or_else(table, ACTION, number[first])
    chosen = np.flatnonzero(number == label[row])
    once = np.bincount(row[chosen], minlength=len(table)) == 1
    table.refuse("a", ~once, "must list the chosen action once")
    # Two actions with one tag are one arm, which either of them would have drawn.
    twins = (arm == arm[chosen][row]) & (number != label[row])
    probability = _or_else(table, PROBABILITY, chance[chosen])
    probability += np.bincount(row[twins], chance[twins], len(table))
    probability[row[twins]] = np.minimum(probability[row[twins]], 1)

    possible = (chance > 0) | (number == label[row])
    kept = np.flatnonzero(possible)[np.argsort(number[possible], stable=True)]
    kept = kept[np.unique(row[kept] * len(arms) + arm[kept], return_index=True)[1]]
    offers = offered(row[kept], arm[kept], (len(table), len(arms)), action[kept])
    return Choices(arms, arm[chosen], probability, offers, actions)


def features(table: Table) -> Table:
    """The context's, named as `User.age`. A list has a feature for each place or inner name."""
    columns: dict[str, pl.Series] = {}
    for column in table.names:
        *path, last = column.split(".")
        if path[:1] != ["c"] or any(part.startswith("_") for part in path):
            continue
        cells, name = table.column(column), ".".join([*path[1:], last])
        if last == "_text" or (not last.startswith("_") and cells.str.starts_with("[").all()):
            codes, texts = _distinct(cells)
            values = texts if last == "_text" else [_parsed(text) for text in texts]
            prefix = name.removesuffix(last)
            records = [dict(_flat({last: value}, prefix)) for value in values]
            columns |= {n: one[codes] for n, one in _columns([*records, {}]).items()}
        elif not last.startswith("_"):
            columns[name] = cells
    return table.with_columns(columns)


def _lists(table: Table, name: str) -> tuple[Ints, Floats]:
    """The numbers of a column of lists, one after another, and the row of each."""
    lists = table.column(name).fill_null("").str.replace_all(r'[\[\]" ]', "").str.split(",")
    row = np.arange(len(table)).repeat(lists.list.len().to_numpy())
    values = lists.explode().cast(pl.Float64, strict=False).to_numpy()
    wrong = np.bincount(row[~((values >= 0) & (values < 2**53))], minlength=len(table)) > 0
    table.refuse(name, wrong, "must be a list of numbers, 0 or more")
    return row, values


def _or_else(table: Table, name: str, otherwise: Floats) -> Floats:
    values = table.numbers(name) if name in table.names else np.nan
    return np.where(np.isnan(values), otherwise, values)


def _actions(table: Table, row: Ints, number: Floats) -> tuple[Ints, list[str], Table | None]:
    """Each offer's row in a table of the actions' features; their names, if they all have one."""
    nothing = np.zeros(len(row), np.int64), list[str](), None
    if _MULTI not in table.names:
        return nothing
    codes, texts = _distinct(table.column(_MULTI))
    lists = [_parsed(text) for text in texts]
    lists = [one if isinstance(one, list) else [] for one in lists]
    sizes = np.array([*map(len, lists), 0])
    if not ((number >= 1) & (number <= sizes[codes[row]])).all():  # `a` holds ids, not places
        return nothing
    # The same actions come again in other lists, so each is read once.
    texts = [orjson.dumps(one).decode() for actions in lists for one in actions]
    of_place, texts = _distinct(pl.Series(texts, dtype=pl.String))
    described = [one if isinstance(one := _parsed(text), dict) else {} for text in texts]
    records = [dict(_flat(one, "")) for one in described]
    pairs = zip(described, records, strict=True)
    names = [str(one.get("_tag") or flat.get("i.id", "")).strip() for one, flat in pairs]
    action = of_place[(np.cumsum(sizes) - sizes)[codes[row]] + number.astype(np.int64) - 1]
    a_row = np.zeros(len(records), np.int64)  # that lists it, for messages
    a_row[action] = row
    actions = table.take(a_row, [_MULTI]).with_columns(_columns(records))
    return action, names if all(names) else [], actions


def _distinct(cells: pl.Series) -> tuple[Ints, list[str]]:
    """The sorted texts, and each cell's index in them, or -1."""
    codes = cells.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    return codes, cells.drop_nulls().unique().sort().to_list()


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except ValueError:
        return text


def _flat(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """As Vowpal Wabbit reads an object: `_text` is split into words; other `_` names are notes."""
    for name, value in record.items():
        if name == "_text":
            yield from ((prefix + word, "1") for word in str(value).split())
        elif name.startswith("_") or value is None:
            continue
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            for place, item in enumerate(value):
                inner = item if isinstance(item, dict) else {str(place): item}
                yield from _flat(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, bool) else str(value)


def _columns(records: list[dict[str, str]]) -> dict[str, pl.Series]:
    counts = Counter(name for record in records for name in record)
    return {
        name: pl.Series([record.get(name) for record in records], dtype=pl.String)
        for name, _ in counts.most_common(min(_MOST_FEATURES, _MOST_CELLS // len(records)))
    }
