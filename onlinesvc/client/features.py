"""Putting features into the proto's fields."""

from collections import defaultdict
from datetime import date
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import limits, wire
from onlinesvc.client import dtypes
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows
from onlinesvc.client.values import columns_of, is_absent, numbers, reading, texts, with_levels
from onlinesvc.errors import InvalidInput
from onlinesvc.names import quoted

_NUMBER = Number | np.bool_


def add_features(rows: Rows, roster: Roster, features: Any) -> None:
    """The columns of a bare array are x0, x1 and so on, as in a model trained on one.

    The numbers of a vector named `text` are text_0, text_1 and so on.
    """
    columns = columns_of(with_levels(features, roster.features))
    if columns is None:
        array = numbers("features", features)
        if array.ndim != 2:
            raise InvalidInput(f"features: give a row for each event, not shape {array.shape}")
        rows.headings["number_names"] = [f"x{column}" for column in range(array.shape[1])]
        rows.headings["number_dtypes"] = dtypes.of_array(features, array.shape[1])
        rows.add("numbers", array)
        return
    headings: dict[str, list[str]] = defaultdict(list)
    blocks: dict[str, list[NDArray[Any]]] = defaultdict(list)
    numeric: list[tuple[Any, int]] = []  # as given, with how many numbers each stands for
    for name, values in columns.items():
        if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub":
            kind, block, vectors = "number", values.astype(float, copy=False), None
        else:
            with reading(what := f"feature {quoted(name)}"):
                vectors = _vectors(what, values)
                kind, block = _column(what, values if vectors is None else vectors, roster)
        if block.shape[:1] != (len(rows.ids),) or block.ndim != (1 if vectors is None else 2):
            raise InvalidInput(
                f"feature {quoted(name)}: give one value or one vector for each of the ids"
            )
        named = [name] if vectors is None else [f"{name}_{at}" for at in range(block.shape[1])]
        headings[kind] += named
        blocks[kind].append(block)
        if kind == "number":
            numeric.append((values if vectors is None else vectors, len(named)))
    for kind, named in headings.items():
        rows.headings[f"{kind}_names"] = named
        rows.add(f"{kind}s", np.column_stack(blocks[kind]))
    rows.headings["number_dtypes"] = dtypes.of_columns(features, numeric)


def _vectors(what: str, values: Any) -> NDArray[Any] | None:
    """Events by numbers, if the column holds vectors. An event with none has gaps."""
    cells = values if isinstance(values, list | tuple) else np.atleast_1d(values)
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells if cells.ndim > 1 else None
    first: Any = next((cell for cell in cells if not is_absent(cell)), None)
    if isinstance(first, str | bytes | bytearray | float | int) or not np.ndim(first):
        return None
    if (width := len(first)) > limits.FEATURES:
        raise InvalidInput(f"{what}: {width:,} numbers are over the limit of {limits.FEATURES:,}")
    gap = np.full(width, np.nan, np.float16)  # the narrowest, so that the others' dtype stands
    vectors = [gap if is_absent(cell) else np.asarray(cell) for cell in cells]
    if len({vector.shape for vector in vectors}) > 1:
        raise InvalidInput(f"{what}: its vectors differ in length")
    if any(vector.dtype.kind in "US" for vector in vectors):
        raise InvalidInput(f"{what}: a vector holds numbers, not text")
    return np.array(vectors)


def _column(what: str, values: Any, roster: Roster) -> tuple[str, NDArray[Any]]:
    # As objects, or NumPy would cut the zeros from the end of an image.
    column = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if column.dtype.kind in "OUSM" and column.ndim == 1:
        cells = column.tolist()
        types = set(map(type, cells))
        if any(issubclass(one, bytes | bytearray) for one in types):
            blobs = [b"" if is_absent(cell) else bytes(memoryview(cell)) for cell in cells]
            return "blob", np.array(blobs, object)
        if column.dtype.kind == "M" or any(issubclass(one, str | date) for one in types):
            if roster.learns_features and column.dtype == object and types != {str}:
                _refuse_numbers(what, cells)
            sent = texts(what, column)
            if "" in sent:
                pairs = zip(sent, cells, strict=True)
                sent = [to or (wire.EMPTY_TEXT if isinstance(it, str) else "") for to, it in pairs]
            return "text", np.array(sent, object)
    return "number", numbers(what, column)


def _refuse_numbers(what: str, cells: list[Any]) -> None:
    """Among text they would go as text, and be learned as categories."""
    number = next((it for it in cells if isinstance(it, _NUMBER) and not is_absent(it)), None)
    if number is not None:
        word = next(it for it in cells if isinstance(it, str | date))
        raise InvalidInput(
            f"{what}: it has both numbers ({number}) and text ({quoted(str(word))}). Give "
            "categories all as text, and leave a missing number out"
        )
