"""Check the indices in a tree. The libraries follow them in native code without looking."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from experts.protocol import ModelError


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ModelError(f"the model is corrupt: {fault}")


def require_within(indices: ArrayLike, count: int, what: str) -> None:
    values = np.asarray(indices)
    inside = values.size == 0 or (values.min() >= 0 and values.max() < count)
    require(inside, f"{what} is out of range")


def check_tree(
    left: NDArray[Any], right: NDArray[Any], feature: NDArray[Any], nodes: int, features: int
) -> None:
    """Every walk from node 0 must end at a leaf. The arrays have an entry for each split.

    It does if no node has two parents and the root has none: a walk can then enter no cycle.
    """
    require(nodes > 0, "a tree is empty")
    children = np.concatenate([left, right]).astype(np.int64)
    require_within(children, nodes, "a tree's child index")
    require_within(feature, features, "a tree's feature index")
    parents = np.bincount(children, minlength=1)
    require(parents[0] == 0 and parents.max() <= 1, "a tree has a cycle or a shared branch")
