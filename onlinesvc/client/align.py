"""Matching the rows of a call's arguments by their labels."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from onlinesvc.client.values import (
    columns_of,
    is_numbered,
    is_pandas,
    may_number_rows,
    reading,
    texts,
)
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import canonical
from onlinesvc.names import quoted

_BY_POSITION = "To pair rows by position, give `.reset_index(drop=True)`"


class Aligner:
    """Puts each argument in the order of the ids, or of the first pandas object that it is given.

    What has no labels keeps its order. So does a pandas object with the default index, unless
    another has the same row numbers in another order.
    """

    def __init__(self, ids: Any) -> None:
        self.ids = None if ids is None else texts("ids", one_column(ids))
        self._leaders = [("ids", ids.index)] if is_pandas(ids) else []
        self._given = ids

    def table(self, what: str, table: Any) -> Any:
        """A frame, or a dict whose columns may be series, frames or such dicts."""
        if isinstance(table, Mapping):
            return {name: self.table(f'{what} "{name}"', one) for name, one in table.items()}
        if not is_pandas(table):
            return table
        with reading(what):
            order = self._order(what, table.index)
        return table if order is None else table.iloc[order]

    def column(self, what: str, values: Any) -> Any:
        """One value for each event. A dict has them by id."""
        if not isinstance(values, Mapping):
            return one_column(self.table(what, values))
        if self.ids is None:
            raise InvalidInput(f"{what}: a dict is read by id, and there are no ids")
        by_id = dict(zip(_labels(values), values.values(), strict=True))
        for id_, label in zip(self.ids, self._id_labels, strict=True):
            if label not in by_id:
                raise InvalidInput(f"{what}: the dict has no id {quoted(id_)}")
        return [by_id[label] for label in self._id_labels]

    @cached_property
    def _id_labels(self) -> list[str]:
        return canonical(self.ids or [])

    def _order(self, what: str, index: Any) -> list[int] | None:
        """The row that goes with each event, or None if they are in order."""
        if any(index.names == own.names and index.equals(own) for _, own in self._leaders):
            return None
        if not may_number_rows(index) and index.equals(self._given):  # saves printing it
            return None
        numbers = may_number_rows(index)
        readings = [] if is_numbered(index) or not self.ids else _readings(index)
        by_id = next((one for one in readings if set(one) == set(self._id_labels)), None)
        if by_id and not numbers:
            return _positions(what, by_id, self._id_labels)
        for _, own in self._leaders:
            swapped = index.nlevels > 1 and Counter(index.names) == Counter(set(own.names))
            labels = _labels(index.reorder_levels(own.names) if swapped else index)
            if set(labels) == set(wanted := _labels(own)):
                return _positions(what, labels, wanted)
        if by_id:
            if by_id != self._id_labels and (index.min(), index.max()) == (0, len(index) - 1):
                raise InvalidInput(
                    f"{what}: its index could be row numbers, or the ids in another order. If it "
                    f"has the ids, give it a name. {_BY_POSITION}"
                )
            return _positions(what, by_id, self._id_labels)
        for name, own in self._leaders:
            if not (is_numbered(index) or is_numbered(own)):
                raise _mismatch(what, _labels(index), name, _labels(own))
        if readings and not numbers and not set(readings[0]).isdisjoint(self._id_labels):
            raise _mismatch(what, readings[0], "ids", self._id_labels)
        self._leaders.append((what, index))
        return None


def one_column(values: Any) -> Any:
    """A frame's only column, or its rows as tuples."""
    if isinstance(values, Mapping | list | tuple) or not (columns := columns_of(values)):
        return values
    if len(columns) == 1:
        return next(iter(columns.values()))
    cells = (one.tolist() if isinstance(one, np.ndarray) else one for one in columns.values())
    return list(zip(*cells, strict=True))


def _labels(values: Any) -> list[str]:
    return canonical(texts("index", values))


def _readings(index: Any) -> list[list[str]]:
    """The ids may be the whole index, or one of its levels."""
    levels = map(index.get_level_values, range(index.nlevels) if index.nlevels > 1 else ())
    return [_labels(index), *(_labels(one) for one in levels if not may_number_rows(one))]


def _positions(what: str, labels: list[str], wanted: list[str]) -> list[int] | None:
    if labels == wanted:
        return None
    rows = {label: row for row, label in enumerate(labels)}
    if len(rows) < len(labels):
        [(twice, _)] = Counter(labels).most_common(1)
        raise InvalidInput(
            f"{what}: its index is in another order and has {quoted(twice)} twice, so its rows "
            f"cannot be matched. {_BY_POSITION}"
        )
    return [rows[label] for label in wanted]


def _mismatch(what: str, labels: Collection[str], name: str, wanted: Collection[str]) -> Exception:
    lacking = set(wanted).difference(labels)
    odd = quoted(min(lacking or set(labels).difference(wanted)))
    fault = f"lacks {odd}, which is in" if lacking else f"has {odd}, which is not in"
    return InvalidInput(f"{what}: its index {fault} {name}. {_BY_POSITION}")
