"""Finding what a caller gives as the outcome, a time, key or id: columns, values or a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.calendar import Layout, recognise
from onlinesvc.analysis.backtest.columns import only_outcome
from onlinesvc.analysis.tables import Table, as_table, paired, read_table, times
from onlinesvc.analysis.tables.times import EACH_ROW
from onlinesvc.errors import InvalidInput

_SEVERAL = ("key", "id")  # roles that may have more than one column


class Columns(NamedTuple):
    table: Table  # the history's own, or another with a row for each of its rows
    names: list[str]


class Timing(NamedTuple):
    """What is known of time, besides its columns."""

    layout: Layout | None
    unit: str  # a round is the day or week of its column, or `EACH_ROW`
    delay: int | times.Duration | None


def find_roles(
    table: Table, given: Mapping[str, Any], delay: Any
) -> tuple[dict[str, Columns], Timing]:
    """The columns of the roles that are given, and of those that a known layout has."""
    given, unit = dict(given), ""
    if isinstance(name := given.get("round"), str) and not table.match(name):
        column, _, last = name.rpartition(":")
        if name == EACH_ROW or (column and last.lower() in times.UNITS):
            given["round"], unit = column or None, last.lower()
    found = _locate(table, given)
    named = [found[role].names[0] if role in found else None for role in ("issued", "at")]
    taken = {name for role in ("outcome", "issued", "at") for name in found.get(role, (0, []))[1]}
    layout, names = recognise(table, *named)
    if layout and not any(named) and taken.intersection(names):
        layout, names = None, named
    for role, name in zip(("issued", "at"), names, strict=True):
        if name and role not in found:
            found[role] = Columns(table, [name])
    if "at" in found and "key" not in found:
        usual = layout.series if layout else ("unique_id",)
        series = [name for name in table.matches(usual) if name not in taken]
        if series:
            found["key"] = Columns(table, varying(table, series))
    return found, Timing(layout, unit, _delay(delay))


def varying(table: Table, series: list[str]) -> list[str]:
    """The first, and the others that vary: a hub's one target would only lengthen each key."""
    return series[:1] + [name for name in series[1:] if table.count([name]) > 1]


def _delay(given: Any) -> int | times.Duration | None:
    if given is None:
        return None
    is_whole = isinstance(given, int | np.integer | str) and not isinstance(given, np.timedelta64)
    if is_whole and str(given).strip().isdecimal():
        return min(int(given), 1 << 40)
    return times.duration(given)


def _locate(table: Table, given: Mapping[str, Any]) -> dict[str, Columns]:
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
    if "outcome" not in found:
        return found
    source, [outcome] = found["outcome"]
    if sum(other is source and outcome in names for other, names in found.values()) > 1:
        raise InvalidInput(f'"{outcome}" cannot be both the outcome and a round or key, time or id')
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
