"""Name the columns of a classifier's probabilities."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from experts.notes import Notes
from experts.protocol import Floats, ModelError


def as_names(labels: Iterable[Any]) -> tuple[str, ...]:
    return tuple(
        str(int(label) if isinstance(label, float) and label.is_integer() else label)
        for label in labels
    )


def class_names(labels: Sequence[Any], pool: tuple[str, ...], notes: Notes) -> tuple[str, ...]:
    """The names of a model's columns, from the labels it was trained on.

    The labels 0, 1, ... and False, True stand for the classes that the user stated, or else are
    positions in the pool's classes, unless the pool uses those very labels as names.
    """
    names, stated = as_names(labels), tuple(notes.get("class_names", ()))
    if list(labels) != list(range(len(labels))):
        if stated and stated != names:
            raise ModelError(f"the model names its own classes, {list(names[:20])}: state none")
        return names
    if stated:
        if not len(labels) == len(stated) == len(set(stated)):
            raise ModelError(f"the model has {len(labels)} classes: state each of them once")
        return stated
    spelt = {name.lower(): name for name in pool}
    for words in ([str(index) for index in range(len(labels))], ["false", "true"]):
        if len(words) == len(labels) and all(word in spelt for word in words):
            return tuple(spelt[word] for word in words)
    if pool and len(pool) != len(labels):
        raise ModelError(f"the model has {len(labels)} classes, but the pool has {len(pool)}")
    # A label encoder numbers classes in sorted order, and a person in the order of the pool.
    if notes.get("fitted") and names[0] == "0" and list(pool) != sorted(pool):
        raise ModelError(
            f"the model calls its classes 0, 1, ..., which may mean {list(pool[:20])} or "
            f"{sorted(pool)[:20]}. Push it with classes=[...] or --classes, in the model's order"
        )
    return pool


def bare_labels(labels: Sequence[Any], notes: Notes) -> tuple[str, ...]:
    """The labels 0, 1, ... of a file, which does not say what they stand for."""
    names = as_names(labels)
    return names if names[0] == "0" and not notes.get("fitted") else ()


def both_classes(second: Floats) -> Floats:
    """(rows, 2), from the probability of the second class."""
    both = np.empty((len(second), 2))
    both[:, 1] = second
    both[:, 0] = 1 - both[:, 1]
    return both
