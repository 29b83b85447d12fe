"""Columns as the dictionaries that river reads."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from experts.categories import is_gap
from experts.columns import numbers, select
from experts.protocol import Column, FeatureError, Features, ModelError

Row = dict[str, Any]
LARGEST = 1e30  # the square of a larger value could overflow a running variance for good


class Rows:
    """Gives the listed features or, with no list, every number and the columns named in `text`.

    A gap in a number is left out of its row, and a gap in text is the empty string.
    """

    def __init__(self, names: Sequence[str], text: Sequence[str], needed: Set[str]) -> None:
        self._needed = {*names, *text, *needed}
        if names and (unlisted := self._needed - set(names)):
            raise ModelError(f'the spec uses "{min(unlisted)}", so it must be in "features" too')
        self.names, self._text = tuple(names), frozenset(text)

    def __call__(self, features: Features) -> list[Row]:
        # Sorted, since river's sums and random choices follow the order of the keys.
        names = sorted(self.names or {*features, *self._needed})
        if not names:
            raise FeatureError("the model needs at least one feature")
        columns = map(self._values, names, select(features, names))
        return [
            {name: value for name, value in zip(names, row, strict=True) if value == value}
            for row in zip(*columns, strict=True)
        ]

    def example(self, rows: int) -> Features:
        random = np.random.default_rng(0)
        words = np.array(["one word", "another", None], object)
        return {
            name: random.choice(words, rows) if name in self._text else random.random(rows)
            for name in self.names or ("x0", "x1", *sorted(self._needed))
        }

    def _values(self, name: str, column: Column) -> list[Any]:
        if name in self._text:
            if column.dtype.kind in "iu":  # "1.0", as when it is learned from the stored double
                column = column.astype(np.float64)
            return ["" if is_gap(value) else str(value) for value in column.tolist()]
        if column.dtype.kind in "OUS":
            text = [isinstance(value, str | bytes) and not is_gap(value) for value in column]
            if name in self._needed and any(text):
                raise FeatureError(f'feature "{name}" must be a number, or be listed in "text"')
            column = np.where(text, np.nan, column.astype(object))
        values = numbers(name, column).tolist()
        return [value if -LARGEST <= value <= LARGEST else np.nan for value in values]
