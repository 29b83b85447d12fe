"""Tables from columns in memory."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from onlinesvc.analysis.tables.table import Table
from onlinesvc.errors import InvalidInput


def as_table(data: Any, source: str = "the data", first_row: int = 0) -> Table:
    """A table from a dict of columns, or from a pandas or polars frame."""
    if isinstance(data, Table):
        return data
    data = data.collect() if isinstance(data, pl.LazyFrame) else data
    pairs = list(data.to_dict().items() if isinstance(data, pl.DataFrame) else data.items())
    columns = {str(name): as_column(values, str(name)) for name, values in pairs}
    if len(columns) < len(pairs):
        raise InvalidInput(f"{source} has two columns of one name; rename one")
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        sizes = " and ".join(f'"{name}" has {length:,}' for length, name in lengths.items())
        raise InvalidInput(f"the columns of {source} differ in length: {sizes}")
    return Table(columns, first_row + np.arange(max(lengths, default=0)), source, unit="row")


def as_column(values: Any, name: str) -> pl.Series:
    """Numbers and dates stay what they are, and the rest becomes text."""
    if isinstance(values, pl.Series):
        if values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime, pl.String):
            return values
        if values.dtype in (pl.Categorical, pl.Enum, pl.Boolean):
            return values.cast(pl.String)
        values = values.to_list()
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    listed = isinstance(values, Iterable) and not isinstance(values, str)
    plain = listed and not hasattr(values, "dtype")
    array = np.fromiter(values, object) if plain else np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise InvalidInput(f'column "{name}" has shape {array.shape}; give one value a row')
    if array.dtype.kind in "fiu":
        return pl.Series(array, nan_to_null=True)
    if array.dtype.kind == "M":
        return pl.Series(array.astype("datetime64[us]"))
    items = array.tolist()
    if all(type(item) is float or item is None for item in items):
        return pl.Series(items, dtype=pl.Float64).fill_nan(None)
    return pl.Series([_text(item) for item in items], dtype=pl.String)


def _text(item: object) -> str | None:
    if isinstance(item, str):
        return item
    return None if item is None or str(item) in ("nan", "<NA>", "NaT") else str(item)
