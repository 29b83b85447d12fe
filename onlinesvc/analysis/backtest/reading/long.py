"""Long tables, with a row for each model and perhaps for each quantile, as forecast hubs keep."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.backtest import columns
from onlinesvc.analysis.backtest.calendar import HUBVERSE
from onlinesvc.analysis.backtest.reading.classes import MOST_CELLS
from onlinesvc.analysis.backtest.reading.quantiles import Asked, Offered, of_array
from onlinesvc.analysis.backtest.reading.roles import Columns
from onlinesvc.analysis.tables import Table, doubts_about_spelling
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput

_MODEL = ["model_id", "model", "model_name", "expert", "forecaster", "method", "team"]
_VALUE = ["value", "forecast", "prediction", "predicted", "pred", "yhat", "y_pred", "advice"]
_LEVEL = ["output_type_id", "quantile", "quantile_level"]
_TYPE = ["output_type", "type"]
_POINTS = ["median", "point", "mean"]  # of those that a model gives, the first counts
_TYPES = {*_POINTS, "quantile", "sample", "pmf", "cdf"}


class Long(NamedTuple):
    """The forecasts of a long table, by event and model. NaN is a forecast that was not made."""

    models: list[str]
    levels: Floats  # (levels,), rising
    quantiles: Floats  # (events, models, levels)
    points: Floats  # (events, models): forecasts without a level
    event_of_row: Ints  # (rows,): -1 in a row of another type, such as a sample
    firsts: Ints  # (events,): the first row of each
    parts: dict[str, str]  # the columns of the "model", the "value", and any "level" and "type"
    shared: list[str]  # the columns that describe an event

    def at_level(self, level: float) -> Floats:
        """(events, models). A point forecast stands in for a median."""
        found = np.flatnonzero(np.isclose(self.levels, level))
        values = self.quantiles[..., found[0]] if len(found) else np.full_like(self.points, np.nan)
        return np.where(np.isnan(values), self.points, values) if level == 0.5 else values


def read_long(table: Table, taken: Collection[str], outcome: str | None) -> Long | None:
    """None if the table has a column for each model. `taken` are the columns that have a role."""
    parts = _parts(table, taken)
    shared = _event_columns(table, parts, taken, outcome) if parts else []
    return _pivoted(table, parts, shared) if shared else None


def _parts(table: Table, taken: Collection[str]) -> dict[str, str]:
    """As in `Long.parts`. Empty unless there are a model and a value."""
    model, value, level, kind = (
        next((name for name in table.matches(usual) if name not in taken), None)
        for usual in (_MODEL, _VALUE, _LEVEL, _TYPE)
    )
    if not model or not value or table.kind(value) == "text":
        return {}
    if kind and _TYPES.isdisjoint(one.lower() for one in table.codes(kind)[1]):
        kind = None
    named = {"model": model, "value": value, "level": level, "type": kind}
    return {part: name for part, name in named.items() if name}


def _event_columns(
    table: Table, parts: dict[str, str], taken: Collection[str], outcome: str | None
) -> list[str]:
    """Those in which the models' rows for one event agree. Empty if events do not repeat so."""
    model, of_a_level = parts["model"], [parts[one] for one in ("level", "type") if one in parts]
    others = [name for name in table.names if name not in (*parts.values(), outcome)]
    labels = columns.label_columns(table, others)
    shared = [n for n in others if n in taken or (n in labels and _is_shared(table, n, model))]
    if not shared or not _one_row_a_model(table, [*shared, *of_a_level], model):
        # Only then may a column of numbers be a label: it could also be each forecast's score.
        whole = (n for n in others if n not in shared and columns.is_whole(table, n))
        shared += [name for name in whole if _is_shared(table, name, model)]
    if table.count(shared) == len(table):
        return []
    return shared if "level" in parts or _one_row_a_model(table, shared, model) else []


def _pivoted(table: Table, parts: dict[str, str], shared: list[str]) -> Long:
    model, events = parts["model"], table.groups(shared)
    model_of_row, models = table.codes(model, keep_na=True)
    for row in np.flatnonzero(model_of_row < 0)[:1]:
        raise InvalidInput(f"{table.where(row, model)}: the model is missing")

    level_of_row, levels = _levels(table, parts.get("level"), parts.get("type"))
    rows = np.flatnonzero(level_of_row >= 0)
    if not len(rows):
        raise InvalidInput(f"{table.source} has neither quantiles nor point forecasts")
    if len(rows) < len(table):
        table.notes.append(f"Rows of other output types were skipped: {len(table) - len(rows):,}.")
    rows = _dated(table, rows)
    present, firsts, event = np.unique(events.codes[rows], return_index=True, return_inverse=True)
    by_name = np.argsort(np.argsort(models))  # so that the order of the rows does not matter
    shape = (
        len(present),
        len(models),
        len(levels) + len(_POINTS) * int(level_of_row.max() >= len(levels)),
    )
    if np.prod(shape, dtype=float) > MOST_CELLS:
        raise InvalidInput(f"{table.source}: events x models x levels is over {MOST_CELLS:,}")
    cells = np.ravel_multi_index((event, by_name[model_of_row[rows]], level_of_row[rows]), shape)
    owners = np.full(np.prod(shape), -1)
    owners[cells] = rows
    for row in np.flatnonzero(owners[cells] != rows)[:1]:
        raise InvalidInput(
            f'{table.where(rows[row])}: "{models[model_of_row[rows[row]]]}" has another forecast '
            f"for the same {', '.join(shared)}, at {table.where(owners[cells[row]])}; "
            "keep one, or name the column that tells them apart with --key"
        )
    values = np.append(table.numbers(parts["value"]), np.nan)[owners].reshape(shape)
    points = np.full(shape[:2], np.nan)
    for slot in range(len(levels), shape[2]):
        points = np.where(np.isnan(points), values[..., slot], points)
    event_of_row = np.full(len(table), -1)
    event_of_row[rows] = event
    quantiles = values[..., : len(levels)]
    return Long(
        sorted(models), levels, quantiles, points, event_of_row, rows[firsts], parts, shared
    )


class Wide(NamedTuple):
    """A table with a row for each event, and its roles."""

    table: Table
    found: dict[str, Columns]
    models: list[str]  # of a long table: its columns of advice
    offered: Offered | None  # or else its quantiles
    written: list[tuple[str, str]]  # its columns, each with its key in `Long.parts`, or ""

    @property
    def roles(self) -> dict[str, list[str]]:
        """Those whose columns are in this table."""
        return {role: one.names for role, one in self.found.items() if one.table is self.table}


def widened(table: Table, found: dict[str, Columns], asked: Asked, notes: list[str]) -> Wide:
    """Any table but a long one stays as it is. The outcome may be missing from `found`."""
    source, [outcome] = found.get("outcome", (None, [""]))
    taken = {name for one in found.values() if one.table is table for name in one.names}
    long = read_long(table, taken, outcome if source is table else None)
    if long is None:
        return Wide(table, found, [], None, [])
    model, value = long.parts["model"], long.parts["value"]
    notes.append(f'Each "{model}" is an expert, with its advice in "{value}".')
    notes += doubts_about_spelling(long.models, "models")
    has_levels = bool(len(long.levels))
    as_quantiles = bool((long.levels != 0.5).any()) if asked.quantiles is None else asked.quantiles
    offered, advice = None, {}
    if as_quantiles and has_levels:
        offered = of_array(long.quantiles, long.models, long.levels.tolist(), "long")
    else:
        advice = dict(zip(long.models, _one_level(table, long, asked.level, notes).T, strict=True))
    kept = [name for name in table.names if name in long.shared or name in taken]
    for name in set(advice).intersection(kept):
        raise InvalidInput(f'{table.source}: "{name}" names a model and a column; rename one')
    rows = long.firsts if source is None else _rows_with_outcome(long, source, outcome)
    wide = table.take(rows, kept).beside(advice)
    moved = {
        role: Columns(wide if one.table is table else one.table.take(rows), one.names)
        for role, one in found.items()
    }
    parts = {name: part for part, name in long.parts.items()}
    written = [(name, parts.get(name, "")) for name in table.names if name in {*kept, *parts}]
    return Wide(wide, moved, list(advice), offered, written)


def _one_level(table: Table, long: Long, level: float, notes: list[str]) -> Floats:
    advice = long.at_level(level if len(long.levels) else 0.5)
    if len(long.levels) and np.isnan(advice).all():
        levels = ", ".join(f"{one:g}" for one in long.levels)
        raise InvalidInput(
            f"{table.source} has no quantile at level {level:g}, only at {levels}; "
            f"choose one as in --loss pinball:{long.levels[-1]:g}"
        )
    if len(long.levels) > 1:
        which = "the median" if level == 0.5 else f"level {level:g}"
        notes.append(f"Of {len(long.levels)} quantile levels, only {which} is replayed.")
    return advice


def _rows_with_outcome(long: Long, source: Table, outcome: str) -> Ints:
    """For each event, a row that has its outcome if any does. Its rows must not disagree."""
    values = columns.comparable(source, outcome)
    rows = np.flatnonzero(~np.isnan(values) & (long.event_of_row >= 0))
    chosen = long.firsts.copy()
    chosen[long.event_of_row[rows]] = rows
    others = chosen[long.event_of_row[rows]]
    for i in np.flatnonzero(~np.isclose(values[rows], values[others], 1e-6, 0))[:1]:
        raise InvalidInput(
            f"{source.where(rows[i], outcome)} differs from {source.where(others[i])}, which has "
            f"the same {', '.join(long.shared)}; name the column that tells them apart with --key"
        )
    return chosen


def _dated(table: Table, rows: Ints) -> Ints:
    """Without the rows of a hub's targets that never have a date, such as a season's peak."""
    at, target = next(iter(table.matches(HUBVERSE.at)), None), table.match("target")
    if not at or not target:
        return rows
    targets, names = table.codes(target, keep_na=True)
    dated = np.isin(targets[rows], np.unique(targets[table.codes(at)[0] >= 0]))
    if dated.all() or not dated.any():
        return rows
    skipped = ", ".join([*names, ""][code] for code in np.unique(targets[rows[~dated]]))
    table.notes.append(f'Targets without a "{at}" were skipped: {skipped}.')
    return rows[dated]


def _one_row_a_model(table: Table, names: list[str], model: str) -> bool:
    """Whether most rows are the only one of their model among those alike in these columns."""
    return 2 * table.count([*names, model]) > len(table)


def _is_shared(table: Table, name: str, model: str) -> bool:
    """Whether models have a value of it in common, unlike a row's number or a model's version."""
    if len(table.codes(model, keep_na=True)[1]) == 1:
        return table.count([name]) < len(table)
    values, models = table.groups([name]), table.codes(model, keep_na=True)[0]
    return bool((models[values.firsts][values.codes] != models).any())


def _levels(table: Table, level: str | None, kind: str | None) -> tuple[Ints, Floats]:
    """Each row's index in the levels and then `_POINTS`, or -1; and the levels."""
    codes, labels = table.codes(kind) if kind else (np.full(len(table), -1), [])
    types = [*(label.lower() for label in labels), ""]
    numbers = np.full(len(table), np.nan)
    if level:
        is_quantile = np.array([one in ("quantile", "") for one in types])[codes]
        rows = np.flatnonzero(is_quantile)
        quantiles = table if is_quantile.all() else table.take(rows, [level])
        numbers[rows] = quantiles.numbers(level).round(6)  # 0.15 is often 0.15000000000000002
        unnamed = np.isnan(numbers) & is_quantile & (codes >= 0)
        for row in np.flatnonzero((numbers < 0) | (numbers > 1) | unnamed)[:1]:
            raise InvalidInput(f"{table.where(row, level)}: a quantile's level is from 0 to 1")
    levels = np.unique(numbers[~np.isnan(numbers)])
    slots = {name: len(levels) + i for i, name in enumerate(_POINTS)}
    of_type = np.array([slots.get(one or "point", -1) for one in types])[codes]
    return np.where(np.isnan(numbers), of_type, np.searchsorted(levels, numbers)), levels
