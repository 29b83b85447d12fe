"""The dtypes of features, which decide the precision that a hosted pipeline computes in."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from onlinesvc.client.values import is_absent, is_pandas

_FLOATS = frozenset({np.float32, np.float16})
# Beside those, small integers keep the arithmetic narrow too. Flags do so as uint8 does.
_NAMES: dict[type, str] = {
    kind: np.dtype(kind).name for kind in (*_FLOATS, np.int8, np.int16, np.uint8, np.uint16)
} | {np.bool_: "uint8", bool: "uint8"}


def of_row(cells: Iterable[Any]) -> list[str]:
    return _named(list(map(type, cells)))


def of_array(features: Any, width: int) -> list[str]:
    return _named([np.asarray(features).dtype.type] * width)


def of_columns(features: Any, columns: Sequence[tuple[Any, int]]) -> list[str]:
    """`columns` are those of `features` that hold numbers, each with its width."""
    # A series gives up its cells as Python's floats, so only the row knows their dtype.
    if isinstance(features, list | tuple) and all(map(is_pandas, features)):
        kinds = set(map(_type, features))
        if len(kinds) == 1 and kinds <= _FLOATS:
            return _named([*kinds] * sum(width for _, width in columns))
    return _named([kind for column, width in columns for kind in [_type(column)] * width])


def _named(types: list[type]) -> list[str]:
    return [] if _FLOATS.isdisjoint(types) else [_NAMES.get(kind, "") for kind in types]


def _type(column: Any) -> type:
    """scikit-learn reads pandas' own dtypes, such as Float32, as doubles."""
    if isinstance(column, list | tuple):
        present = {type(cell) for cell in column if not is_absent(cell)}
        kinds = present if present and present <= _FLOATS else set(map(type, column))
        return kinds.pop() if len(kinds) == 1 else float
    dtype = getattr(column, "dtype", None)
    if not isinstance(dtype, np.dtype) or (dtype.kind != "f" and np.ma.is_masked(column)):
        return float
    return dtype.type
