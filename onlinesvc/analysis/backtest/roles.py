"""Finding what a caller gives as the outcome, round, key or id: columns, values or a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onlinesvc.analysis.backtest.columns import only_outcome
from onlinesvc.analysis.tables import Table, as_table, paired, read_table
from onlinesvc.errors import InvalidInput

_SEVERAL = ("key", "id")  # roles that may have more than one column


class Columns(NamedTuple):
    table: Table  # the history's own, or another with a row for each of its rows
    names: list[str]


def locate(table: Table, given: Mapping[str, Any]) -> dict[str, Columns]:
    """The columns of each role that is not None."""
    found, anchor = {}, table
    for role, value in given.items():
        if value is None:
            continue
        if names := _names(table, role, value):
            found[role] = Columns(table, names)
            continue
        source, names = _values(role, value)
        source = paired(source, table if source.index is None else anchor)
        if anchor.index is None and source.index is not None:
            anchor = source  # paired by position, so its index now labels the rows
        found[role] = Columns(source, names)
    source, [outcome] = found["outcome"]
    if sum(other is source and outcome in names for other, names in found.values()) > 1:
        raise InvalidInput(f'"{outcome}" cannot be both the outcome and a round or key, or an id')
    return found


def _names(table: Table, role: str, value: Any) -> list[str]:
    """The columns of the table that a value names; none if it is a file, or holds the values."""
    if isinstance(value, str | int | os.PathLike):
        name = str(value)
        is_file = role == "outcome" and not table.match(name) and Path(name).is_file()
        return [] if is_file else [table.find(name)]
    if role not in _SEVERAL or not isinstance(value, list | tuple):
        return []
    if not all(isinstance(one, str) for one in value) or len(value) > len(table.names):
        return []
    if len(value) == len(table) and len({*map(table.match, value)} - {None}) < len(value):
        return []
    return list(dict.fromkeys(map(table.find, value)))


def _values(role: str, value: Any) -> Columns:
    if isinstance(value, str | os.PathLike):
        source = read_table(value)
        return Columns(source, [only_outcome(source)])
    if role in _SEVERAL and hasattr(value, "columns"):
        return Columns(as_table(value, f"the {role}"), list(map(str, value.columns)))
    return Columns(as_table({role: value}, f"the {role}"), [role])
