"""Pairing the rows of two tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables.table import ROW_NAMES, Table
from onlinesvc.errors import InvalidInput

_BY_POSITION = "give its `.to_numpy()` to pair the rows by position"


def paired(given: Table, table: Table) -> Table:
    """`given` with a row for each row of `table`: by a pandas index, or else by position.

    A row whose label `given` lacks is blank.
    """
    index = given.index
    if index is not None and not (_is_count(index) and table.index is None):
        for labels, names in _counterparts(index, table):
            if (rows := _rows_of(index, labels, names)) is not None:
                taken = given.take(rows)
                if lacking := np.count_nonzero(rows < 0):
                    taken.notes.append(f"Rows not in the index of {given.source}: {lacking:,}.")
                return taken
        labelled = table.index is not None and not _is_count(table.index)
        if (labelled and not _is_count(index)) or (_dates(index) and _dates(table)):
            raise InvalidInput(
                f"the index of {given.source} matches no labels of {table.source}; {_BY_POSITION}"
            )
    _check_side_by_side(given, table)
    return given


def _counterparts(index: Table, table: Table) -> Iterator[tuple[Table, list[str]]]:
    """The columns that may hold the same labels as an index, the likeliest first."""
    named = table.matches(index.names)
    if len(named) == len(index.names):
        yield table, named
    if table.index is not None and len(table.index.names) == len(index.names):
        yield table.index, table.index.names
    if len(index.names) > 1 or index.column(index.names[0]).dtype.is_numeric():
        return
    if not _dates(index):
        yield from ((table, [name]) for name in table.names if table.kind(name) in ("id", "text"))
    elif len(dates := _dates(table)) == 1:
        yield table, dates


def _dates(table: Table) -> list[str]:
    return [name for name in table.names if table.kind(name) == "date"]


def _rows_of(index: Table, labels: Table, names: list[str]) -> NDArray[np.int64] | None:
    """Where each row's label is in the index, or -1. None if no label is there."""
    pairs = list(zip(index.names, names, strict=True))
    if all(index.column(a).equals(labels.column(b), check_dtypes=True) for a, b in pairs):
        return np.arange(len(index))
    theirs = pl.DataFrame({a: index.spellings(a) for a, _ in pairs})
    ours = pl.DataFrame({a: labels.spellings(b) for a, b in pairs})
    if theirs.equals(ours):
        return np.arange(len(index))
    place = "\0"  # no level has this name
    found = ours.join(
        theirs.with_row_index(place).unique(theirs.columns),
        on=theirs.columns,
        how="left",
        maintain_order="left",
    )[place]
    if not found.count():
        return None
    for row in theirs.is_duplicated().arg_true().head(1):
        label = ", ".join(map(str, theirs.row(row)))
        raise InvalidInput(f'the index of {index.source} has "{label}" twice; {_BY_POSITION}')
    if found.has_nulls() and found.drop_nulls().n_unique() < len(index) and _is_numbered(index):
        raise InvalidInput(
            f"{index.source} and {labels.source} number their rows differently; {_BY_POSITION}"
        )
    return found.cast(pl.Int64).fill_null(-1).to_numpy()


def _is_numbered(index: Table) -> bool:
    return index.names == [ROW_NAMES] and index.column(ROW_NAMES).dtype.is_integer()


def _is_count(index: Table) -> bool:
    """Whether it is pandas' default, which says no more than a position does."""
    return _is_numbered(index) and np.array_equal(index.column(ROW_NAMES), np.arange(len(index)))


def _check_side_by_side(given: Table, table: Table) -> None:
    if len(given) != len(table):
        raise InvalidInput(
            f"{given.source} has {len(given):,} rows and {table.source} has {len(table):,}; "
            "they must match row by row"
        )
    for name in given.names:
        if len(given.names) > 1 and table.match(name) and given.kind(name) in ("id", "date"):
            for row in given.spellings(name).ne_missing(table.spellings(name)).arg_true().head(1):
                raise InvalidInput(
                    f"{given.where(row, name)} differs from {table.where(row)}; "
                    "the two must match row by row"
                )
