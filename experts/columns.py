"""Match features and classes to a model by name."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from experts.protocol import Column, FeatureError, Features, Floats, ModelError


def positions(count: int) -> tuple[str, ...]:
    """The feature names of a model that was trained without any."""
    return tuple(f"x{index}" for index in range(count))


def select(features: Features, names: Sequence[str]) -> list[Column]:
    """The columns with these names, which must exist and be equally long."""
    try:
        columns = [np.asarray(features[name]) for name in names]
    except KeyError:
        raise FeatureError(_absent(features, names)) from None
    if len({column.shape for column in columns}) > 1 or (columns and columns[0].ndim != 1):
        shapes = {column.shape: name for name, column in zip(names, columns, strict=True)}
        found = ", ".join(f'"{name}" has the shape {shape}' for shape, name in shapes.items())
        raise FeatureError(f"features must be columns of equal length, but {found}")
    return columns


def is_gap(value: object) -> bool:
    return value is None or value != value


def numbers(name: str, column: Column) -> Floats:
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
        self._codes = [
            (self.names.index(name), {value: float(code) for code, value in enumerate(values)})
            for name, values in categories.items()
        ]
        self._types = {name: set(map(_type, values)) for name, values in categories.items()}

    def __call__(self, features: Features) -> Floats:
        """(features, rows), with NaN for a gap or a category that training never saw."""
        columns = select(features, self.names)
        for index, codes in self._codes:
            columns[index] = self._encode(self.names[index], columns[index].tolist(), codes)
        try:
            return np.array(columns, np.float64)
        except (ValueError, TypeError):
            return np.array(list(map(numbers, self.names, columns)))

    def _encode(self, name: str, values: list[Any], codes: dict[Any, float]) -> Floats:
        for value in set(values).difference(codes):
            if codes and not is_gap(value) and _type(value) not in self._types[name]:
                raise FeatureError(
                    f'feature "{name}" was trained on categories such as {next(iter(codes))!r}, '
                    f"but is given {value!r:.40}"
                )
        return np.array([codes.get(value, np.nan) for value in values])


def class_names(labels: Sequence[Any], pool: tuple[str, ...]) -> tuple[str, ...]:
    """The names of a model's columns, from the labels it was trained on.

    The labels 0, 1, ... and False, True are positions in the pool's classes, unless the pool uses
    those very labels as names.
    """
    names = tuple(
        str(int(label) if isinstance(label, float) and label.is_integer() else label)
        for label in labels
    )
    if list(labels) != list(range(len(labels))):
        return names
    spelt = {name.lower(): name for name in pool}
    for words in ([str(index) for index in range(len(labels))], ["false", "true"]):
        if len(words) == len(labels) and all(word in spelt for word in words):
            return tuple(spelt[word] for word in words)
    if pool and len(pool) != len(labels):
        raise ModelError(f"the model has {len(labels)} classes, but the pool has {len(pool)}")
    return pool


def both_classes(second: Floats) -> Floats:
    """(rows, 2), from the probability of the second class."""
    both = np.empty((len(second), 2))
    both[:, 1] = second
    both[:, 0] = 1 - both[:, 1]
    return both


def _type(value: object) -> type:
    return float if isinstance(value, int | float) else type(value)


def _absent(features: Features, names: Sequence[str]) -> str:
    absent = [name for name in names if name not in features]
    listed = ", ".join(f'"{name}"' for name in absent[:5]) + ", ..." * (len(absent) > 5)
    message = f"the model needs the feature{'s' * (len(absent) > 1)} {listed}"
    if tuple(names) == positions(len(names)):
        return f"{message}: it was trained without names, so its columns are x0, x1, ... in order"
    spare = [str(name) for name in set(features).difference(names)]
    close = get_close_matches(absent[0], spare, n=1)
    return message + (f' (is "{close[0]}" misspelt?)' if close else "")
