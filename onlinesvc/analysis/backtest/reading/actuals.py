"""Outcomes in a table of their own, by series and time, as a hub's target data has them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onlinesvc.analysis.backtest.calendar import HUBVERSE, NIXTLA, Column
from onlinesvc.analysis.backtest.columns import comparable
from onlinesvc.analysis.tables import Table, as_table, read_table, times
from onlinesvc.analysis.tables.table import ROW_NAMES
from onlinesvc.errors import InvalidInput

_TIMES = [*HUBVERSE.at, *NIXTLA.at, "date"]
_OUTCOMES = ["outcome", "observation", "oracle_value", "y", "value", "actual", "observed", "truth"]
_OF_NUMBERS = {"quantile", "median", "mean", "point", "sample"}  # an oracle's other rows are 0 or 1
_VERSION = "as_of"


class Actuals(NamedTuple):
    table: Table
    time: str
    outcome: str


def find_actuals(given: Any, table: Table, at: str | None) -> Actuals | None:
    """None unless `given` is a file or a frame with times, whose rows are not `table`'s own."""
    if isinstance(given, str | os.PathLike):
        if not at or table.match(str(given)) or not Path(given).is_file():
            return None
        source = read_table(given)
    elif at and hasattr(given, "columns"):
        source = as_table(given, "the outcomes")
    else:
        return None
    dates = [name for name in source.names if source.kind(name) == "date" and name != _VERSION]
    time = next(iter(source.matches([at, *_TIMES])), dates[0] if len(dates) == 1 else "")
    numbers = [name for name in source.names if source.kind(name) == "number" and name != time]
    numbers = [name for name in numbers if not table.match(name)]
    outcome = next(iter(source.matches(_OUTCOMES)), "".join(numbers[:1]))
    if not time or not outcome:
        return None
    if len(numbers) > 1 and not source.matches(_OUTCOMES):
        raise InvalidInput(f'{source.source} has several columns of numbers; call one "outcome"')
    shared = [name for name in source.names if name != outcome and table.match(name)]
    # A file that repeats the table's times and lacks its keys can only go row by row.
    alike = (source.spellings(name).equals(table.spellings(name)) for name in shared)
    lacks_keys = len(shared) == 1 and time in shared and not hasattr(given, "columns")
    return None if lacks_keys and all(alike) else Actuals(source, time, outcome)


def joined(actuals: Actuals, table: Table, at: str, keys: Sequence[str]) -> Table:
    """The actuals, with a row for each of the table's: blank if they have none for it."""
    source, time, outcome = actuals
    for name in keys:
        if not source.match(name) and table.count([name]) > 1:
            raise InvalidInput(f'{source.source} needs a column "{name}", as {table.source} has')
    usual = table.matches(HUBVERSE.series)
    series = [name for name in dict.fromkeys([*keys, *usual]) if source.match(name)]
    for name in filter(source.match, table.names):  # other labels, such as a region, if needed
        is_label = (
            table.kind(name) in ("text", "id")
            and name != ROW_NAMES
            and source.find(name) not in (time, outcome)
        )
        by = [time, *map(source.find, series)]
        if is_label and source.count([*by, source.find(name)]) > source.count(by):
            series.append(name)
    ours, theirs = _targets(Column(table, at), series), _targets(Column(source, time), series)
    on = ours.columns
    values = pl.Series(comparable(source, outcome), nan_to_null=True)
    theirs = theirs.with_row_index("row").with_columns(value=values)
    notes = []
    if version := source.match(_VERSION):
        theirs = theirs.with_columns(version=_times(Column(source, version)))
    if kind := source.match("output_type"):
        theirs = theirs.filter(source.spellings(kind).str.to_lowercase().is_in(_OF_NUMBERS))
    theirs = theirs.drop_nulls("value").join(ours, on, "semi", nulls_equal=True)
    if version:
        theirs = theirs.filter(pl.col("version").eq_missing(pl.col("version").max().over(on)))
        notes.append(f'Each outcome is as of its latest "{version}".')
    if theirs.is_empty():
        example = ", ".join(f'{name} "{table.cell(0, name)}"' for name in [*series, at])
        raise InvalidInput(f"{source.source} has no outcome for any forecast, such as {example}")
    theirs = theirs.sort("row").with_columns(first=pl.col("row").first().over(on))
    differing = theirs.filter(pl.col("value") != pl.col("value").first().over(on))
    for row, first in differing.select("row", "first").head(1).rows():
        raise InvalidInput(
            f"{source.where(row, outcome)} differs from {source.where(first)}, which has the same "
            f"{', '.join([*series, time])}; keep one"
        )
    firsts = theirs.filter(pl.col("row") == pl.col("first"))
    rows = ours.join(firsts, on, "left", nulls_equal=True, maintain_order="left")["row"]
    found = rows.cast(pl.Int64).fill_null(-1).to_numpy()
    if len(lacking := np.flatnonzero(found < 0)):
        example = ", ".join(table.cell(lacking[0], name) for name in [*series, at])
        notes.append(f"Events that {source.source} lacks: {len(lacking):,}, such as {example}.")
    taken = source.take(found)
    taken.notes += [*source.notes, *notes]
    return taken


def _targets(time: Column, series: Sequence[str]) -> pl.DataFrame:
    table = time.table
    keys = {f"key {i}": table.spellings(table.find(name)) for i, name in enumerate(series)}
    return pl.DataFrame(keys | {"time": _times(time)})


def _times(column: Column) -> pl.Series:
    """As texts that are equal if the times are. Those of dates also sort as they do."""
    readings = list(times.read_times(*column).values())
    if len(readings) > 1:
        raise times.day_or_month(*column, 0)
    if not readings:
        return column.table.spellings(column.name)
    return pl.Series(readings[0].instants.astype("datetime64[us]")).cast(pl.String)
