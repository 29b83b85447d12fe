"""Tables from columns in memory. The levels of a pandas index are columns too."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from onlinesvc import identity
from onlinesvc.analysis.tables.table import ROW_NAMES, Table
from onlinesvc.errors import InvalidInput


def as_table(data: Any, source: str = "the data", first_row: int = 0) -> Table:
    """A table from a dict of columns, or from a pandas or polars frame."""
    if isinstance(data, Table):
        return data
    data = data.collect() if isinstance(data, pl.LazyFrame) else data
    data = data.to_dict() if isinstance(data, pl.DataFrame) else data
    pairs: list[tuple[Any, Any]] = list(data.items())
    index = next((values.index for _, values in pairs if _has_index(values)), None)
    columns = {
        str(name): as_column(_in_order(values, index, str(name)), str(name))
        for name, values in pairs
    }
    if len(columns) < len(pairs):
        raise InvalidInput(f"{source} has two columns of one name; rename one")
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        sizes = " and ".join(f'"{name}" has {length:,}' for length, name in lengths.items())
        raise InvalidInput(f"the columns of {source} differ in length: {sizes}")
    rows = first_row + np.arange(max(lengths, default=0))
    if index is None:
        return Table(columns, rows, source, unit="row")
    levels = _levels(index)
    shown = {
        name: level
        for name, level in levels.items()
        if name not in columns and not (name == ROW_NAMES and level.dtype.is_integer())
    }
    labels = Table(levels, rows, source, unit="row")
    return Table(shown | columns, rows, source, unit="row", index=labels)


def as_column(values: Any, name: str) -> pl.Series:
    """Numbers and dates stay what they are, and the rest becomes text."""
    if isinstance(values, pl.Series):
        if values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime, pl.String):
            return values
        if values.dtype in (pl.Categorical, pl.Enum):
            return values.cast(pl.String)
        values = values.to_list()
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    listed = isinstance(values, Iterable) and not isinstance(values, str)
    plain = listed and not hasattr(values, "dtype") and not hasattr(values, "columns")
    array = np.fromiter(values, object) if plain else np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise InvalidInput(f'column "{name}" has shape {array.shape}; give one value a row')
    if array.dtype.kind in "fiu":
        return pl.Series(array, nan_to_null=True)
    if array.dtype.kind == "M":
        return pl.Series(array if array.dtype == "M8[ns]" else array.astype("M8[us]"))
    items = (array.astype("m8[us]") if array.dtype.kind == "m" else array).tolist()
    types = set(map(type, items)) - {type(None)}
    if types <= {float}:
        return pl.Series(items, dtype=pl.Float64).fill_nan(None)
    return pl.Series(items if types == {str} else list(map(_text, items)), dtype=pl.String)


def _text(item: object) -> str | None:
    if isinstance(item, str):
        return item
    if isinstance(item, float | np.floating) and abs(float(item)) > 2**53:
        return str(item)  # `identity` would refuse it as an id, but it is a valid number
    return identity.text(item) or None


def _has_index(values: Any) -> bool:
    return hasattr(getattr(values, "index", None), "nlevels")


def _in_order(values: Any, index: Any, name: str) -> Any:
    """A pandas column, in the order of the first one."""
    if not _has_index(values) or values.index.equals(index):
        return values
    if len(values) == len(index) and values.index.is_unique and values.index.isin(index).all():
        return values.reindex(index)
    raise InvalidInput(
        f'the index of "{name}" has other labels than that of the first column; '
        "join the columns with pandas.DataFrame"
    )


def _levels(index: Any) -> dict[str, pl.Series]:
    levels = {}
    for i, name in enumerate(index.names):
        name = (f"(level {i})" if i else ROW_NAMES) if name is None else str(name)
        levels[name] = as_column(index.get_level_values(i), name)
    return levels
