"""Values as Python programs hold them. Whatever has labels is read by its labels."""

import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import identity
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import is_absent as is_absent
from onlinesvc.identity import text as text
from onlinesvc.names import quoted

Id = str | int
Outcome = float | str
_OF_VALUES = (TypeError, ValueError, OverflowError)


class reading:
    """A block in which what Python, NumPy or protobuf raise of a value is the caller's mistake."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if isinstance(error, _OF_VALUES) and not isinstance(error, InvalidInput):
            raise InvalidInput(f"{self._what}: {error}") from None


def texts(what: str, values: Any) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInput(f"{what}: give a list, not {type(values).__name__}")
    if isinstance(values, set | frozenset):
        raise InvalidInput(f"{what}: a set has no order; give a list")
    with reading(what):
        return identity.texts(values)


def numbers(what: str, values: Any) -> NDArray[np.float64]:
    with reading(f"{what}: expected numbers"):
        array = np.asanyarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"these are {array.dtype}")
        if hasattr(array, "mask"):
            return np.asarray(array.astype(np.float64).filled(np.nan))
        if array.dtype == object:
            cells = [math.nan if is_absent(cell) else cell for cell in array.flat]
            return np.array(cells, np.float64).reshape(array.shape)
        return np.asarray(array, np.float64)


def is_pandas(values: Any) -> bool:
    """A series or a frame."""
    return hasattr(values, "iloc")


def may_number_rows(index: Any) -> bool:
    """Unnamed integers are what sorting or filtering leaves of pandas' default index."""
    return bool(index.names == [None] and index.dtype.kind in "iu")


def is_numbered(index: Any) -> bool:
    """Whether it is pandas' default index, which labels nothing."""
    return may_number_rows(index) and np.array_equal(index, np.arange(len(index)))


def labelled(row: Any) -> Mapping[Any, Any] | None:
    """A dict, a named tuple, or a pandas series with an index of its own, as a mapping."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if is_pandas(row) and not (row.ndim == 1 and is_numbered(row.index)):
        return dict(row.items())
    return None


def by_name(what: str, given: Any, known: Collection[str]) -> dict[str, Any]:
    """A dict or a series, with its keys spelled as `known` spells them."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InvalidInput(f"{what}: give a dict by name, not {type(given).__name__}")
    named = dict(given.items())
    return dict(zip(identity.spelled_as(known, texts(what, named)), named.values(), strict=True))


def columns_of(table: Any) -> dict[str, Any] | None:
    """The columns of a dict, a data frame, or a list of labelled rows."""
    if isinstance(table, list | tuple) and table and labelled(table[0]) is not None:
        rows = [labelled(row) or dict(row) for row in table]
        table = {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain(*rows))}
    if isinstance(table, Mapping):
        return {text(name): column for name, column in table.items()}
    if is_pandas(table) and table.ndim == 2:
        return _columns_of_frame(table)
    headings = getattr(table, "column_names", None) or getattr(table, "columns", None)
    return None if headings is None else {text(name): table[name] for name in headings}


def _columns_of_frame(frame: Any) -> dict[str, Any]:
    """Plain numbers come as arrays, since each look at a series takes microseconds."""
    headings, kinds = identity.texts(frame.columns), frame.dtypes.tolist()
    if len(set(headings)) < len(headings):
        [(twice, _)] = Counter(headings).most_common(1)
        raise InvalidInput(f"the frame has two columns named {quoted(twice)}")
    plain = {kind for kind in set(kinds) if isinstance(kind, np.dtype) and kind.kind in "fiub"}
    if len(plain) == len(set(kinds)) == 1:
        return dict(zip(headings, frame.to_numpy().T, strict=True))
    columns = zip(headings, kinds, frame.items(), strict=True)
    return {name: one.values if kind in plain else one for name, kind, (_, one) in columns}


def by_expert(columns: dict[str, Any], experts: Container[str]) -> dict[str, Any]:
    """Columns named `expert:class` or `expert:level` become one table for the expert."""
    grouped: dict[str, Any] = {}
    for name, column in columns.items():
        expert, _, part = name.rpartition(":")
        if name not in experts and expert in experts:
            grouped.setdefault(expert, {})[part] = column
        else:
            grouped[name] = column
    return grouped


def with_levels(table: Any, wanted: Container[str]) -> Any:
    """A frame's columns, and those levels of its index that are wanted as columns."""
    levels = [name for name in levels_of(table) if text(name) in wanted]
    if not levels:
        return table
    return {name: table.index.get_level_values(name) for name in levels} | dict(table.items())


def levels_of(table: Any) -> list[Any]:
    """The names in a pandas frame's index."""
    is_frame = is_pandas(table) and table.ndim == 2
    return [name for name in table.index.names if name is not None] if is_frame else []
