"""Named columns of numbers, categories and gaps, as one matrix of floats."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from experts.columns import Matrix
from experts.protocol import FeatureError, Features, Floats

MOST_CATEGORIES = 255

_NUMBERS = ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty")


class Columns:
    """The features of a model. A category's code is its position; an unknown one is a gap."""

    def __init__(self, names: tuple[str, ...], categories: Mapping[str, list[Any]]) -> None:
        self.names = names
        self.categories = [categories.get(name) for name in names]  # None for numbers
        self._matrix = Matrix(names, categories)
        self.faults = self._matrix.faults

    @classmethod
    def learn(cls, table: Mapping[str, Any]) -> "Columns":
        """Find out which columns are categories, and list theirs, commonest first."""
        categories = {}
        for name, values in table.items():
            kind = pd.api.types.infer_dtype(values)
            if kind in ("string", "categorical"):
                counts = pd.Series(values).value_counts()
                known = zip(counts.index.tolist(), counts.tolist(), strict=True)
                ranked = sorted(known, key=lambda pair: (-pair[1], str(pair[0])))
                categories[name] = [value for value, count in ranked[:MOST_CATEGORIES] if count]
            elif kind not in _NUMBERS:
                raise FeatureError(f'feature "{name}" holds {kind} values: give numbers or text')
        return cls(tuple(table), categories)

    def encode(self, table: Mapping[str, Any]) -> Floats:
        """The matrix (rows, features) of a table. Other columns are ignored."""
        return self._matrix({name: plain(column) for name, column in table.items()}).T

    def example(self, rows: int) -> Features:
        """Rows of the right types, to try a model on."""
        return {
            name: np.resize(np.array([*known, None], object) if known else [0, 1, np.nan], rows)
            for name, known in zip(self.names, self.categories, strict=True)
        }


def named(table: Any) -> Mapping[str, Any] | None:
    """The columns of a frame or a mapping by name, or None for a bare array."""
    if isinstance(table, Mapping) and not issparse(table):  # one sparse format is a dict
        return table
    if not hasattr(table, "columns"):
        return None
    columns = {str(name): table[name] for name in table.columns}
    if len(columns) < len(table.columns):
        raise FeatureError("two columns have the same name: rename one")
    return columns


def plain(column: Any) -> Any:
    """NumPy would read a list of text and NaN as all text, and cannot read pandas' own NA."""
    if isinstance(column, list | tuple):
        return np.array(column, object)
    if isinstance(column, pd.Series) and column.dtype not in (np.float64, np.int64):
        return column.astype(object).to_numpy(na_value=None)
    return column
