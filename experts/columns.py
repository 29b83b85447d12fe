"""Match features to a model by name."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from experts.categories import Categories, is_gap
from experts.protocol import AbsentFeature, Column, FeatureError, Features, Floats, ModelError


def positions(count: int) -> tuple[str, ...]:
    """The feature names of a model that was trained without any."""
    return tuple(f"x{index}" for index in range(count))


def select(features: Features, names: Sequence[str]) -> list[Column]:
    """The columns with these names, which must exist and be equally long."""
    try:
        columns = [np.asarray(features[name]) for name in names]
    except KeyError:
        raise AbsentFeature(_absent(features, names)) from None
    if len({column.shape for column in columns}) > 1 or (columns and columns[0].ndim != 1):
        shapes = {column.shape: name for name, column in zip(names, columns, strict=True)}
        found = ", ".join(f'"{name}" has the shape {shape}' for shape, name in shapes.items())
        raise FeatureError(f"features must be columns of equal length, but {found}")
    return columns


def numbers(name: str, column: Column) -> Floats:
    if column.dtype == object:
        column = np.array([np.nan if is_gap(value) else value for value in column], object)
    try:
        return np.asarray(column, np.float64)
    except (ValueError, TypeError) as error:
        raise FeatureError(f'feature "{name}" must be a number: {error!s:.100}') from None


class Matrix:
    """Lays features out as a model saw them in training, with a code for each category."""

    def __init__(self, names: Sequence[str], categories: Mapping[str, Sequence[Any]]) -> None:
        if unknown := set(categories) - set(names):
            raise ModelError(f'categories are given for "{min(unknown)}", which is not a feature')
        if len(set(names)) < len(names):
            raise ModelError("two of the model's features have the same name")
        self.names = tuple(names)
        self._categories = {
            self.names.index(name): Categories(name, values) for name, values in categories.items()
        }

    def __call__(self, features: Features) -> Floats:
        """(features, rows), with NaN for a gap or a category that training never saw."""
        columns = select(features, self.names)
        for index, known in self._categories.items():
            columns[index] = known.codes(columns[index])
        try:
            return np.array(columns, np.float64)
        except (ValueError, TypeError):
            return np.array(list(map(numbers, self.names, columns)))

    def faults(self) -> Iterator[str]:
        for known in self._categories.values():
            yield from known.faults()


def _absent(features: Features, names: Sequence[str]) -> str:
    absent = [name for name in names if name not in features]
    listed = ", ".join(f'"{name}"' for name in absent[:5]) + ", ..." * (len(absent) > 5)
    message = f"the model needs the feature{'s' * (len(absent) > 1)} {listed}"
    if tuple(names) == positions(len(names)):
        return f"{message}: it was trained without names, so its columns are x0, x1, ... in order"
    spare = [str(name) for name in set(features).difference(names)]
    close = get_close_matches(absent[0], spare, n=1)
    return message + (f' (is "{close[0]}" misspelt?)' if close else "")
