"""Find a model's categories among values that travelled as doubles or as text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from experts.protocol import Column, FeatureError, Floats

FLAGS = {"false": False, "true": True}


def is_gap(value: object) -> bool:
    """The empty text is one too, unless a model has it among its categories."""
    return value is None or value != value or value == ""


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


class Categories:
    """The values that a feature had in training. A value's code is its position."""

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self.name, self.values = name, list(values)
        self._types = set(map(_type, values))
        self._codes = {value: code for code, value in enumerate(values)}

    def __contains__(self, value: object) -> bool:
        return value in self._codes

    def codes(self, column: Column) -> Floats:
        """NaN for a gap, and for a category that training never saw."""
        values = column.tolist()
        codes = {value: self._codes.get(self.read(value), np.nan) for value in set(values)}
        return np.array([codes[value] for value in values], np.float64)

    def read(self, value: Any) -> Any:
        """The value as training would have had it: 7995 for "7995". None for a gap."""
        if value in self._codes:
            return self.values[self._codes[value]]
        if is_gap(value):
            return None
        if float in self._types and (number := _number(value)) is not None:
            if number in self._codes:
                return self.values[self._codes[number]]
            return value if str in self._types else number
        if self.values and _type(value) not in self._types:
            raise FeatureError(
                f'feature "{self.name}" was trained on categories such as {self.values[0]!r:.40}, '
                f"but is given {value!r:.40}"
            )
        return value

    def faults(self) -> Iterator[str]:
        """Categories that a request could not tell from others."""
        for value in filter(is_number, self.values):
            if isinstance(value, int) and abs(value) >= 2**53:
                why = "has more digits than a double"
            elif str(value) in self._codes:
                why = "is there both as a number and as text"
            else:
                continue
            yield f'the category {value} of "{self.name}" {why}: train on that column as text'


def _type(value: object) -> type:
    return float if is_number(value) else type(value)


def _number(value: object) -> float | None:
    if not isinstance(value, str):
        return None
    for kind in (int, float):  # int first, since it keeps every digit
        with suppress(ValueError):
            return kind(value)
    return FLAGS.get(value.lower())
