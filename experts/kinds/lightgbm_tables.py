"""Score LightGBM's trees by table look-up, several times faster than walking them.

A tree's leaves are bits, from left to right. A split that sends a row right rules out the leaves
on its left, and the row ends in the first leaf that no split rules out. So each interval of each
feature has a mask for each tree, and a row needs only the AND of its features' masks.

Lucchese et al. (2015), "QuickScorer: a fast algorithm to rank documents with additive ensembles of
regression trees".
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from experts.kinds.lightgbm_text import Tree
from experts.protocol import Floats

MAX_BYTES = 32 << 20
MAX_WORDS = 256  # that a row reads for each tree; with more it is quicker to walk
MAX_LEAVES = 512
BITS = 32  # in a word of a mask
BLOCK = 256  # rows whose intervals are searched for together
ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0


class Split(NamedTuple):
    tree: int
    left_leaves: int  # a bit for each
    decision: int  # bit 0: by category; bit 1: gaps go left; bits 2-3: gaps are 0 (1) or NaN (2)
    threshold: float
    categories: NDArray[Any]  # those that go left


class Tables(NamedTuple):
    columns: NDArray[np.intp]  # the features that some split uses
    cuts: Floats  # for each in turn, the upper ends of its intervals, and then NaN
    starts: NDArray[np.intp]  # where each begins in `cuts`, and where the last ends
    masks: NDArray[np.uint32]  # (cuts, trees * words)
    leaves: Floats  # (trees * words, BITS)
    words: int  # for one tree
    width: int

    def raw_scores(self, matrix: Floats) -> Floats:
        """LightGBM's own, to the last bit: (rows, width), from (features, rows)."""
        sums = np.zeros((matrix.shape[1], self.width))
        used = matrix.take(self.columns, axis=0)
        _add_leaves(sums, used, self.cuts, self.starts, self.masks, self.leaves, self.words)
        return sums


def tabulate(trees: Sequence[Tree], width: int) -> Tables | None:
    """None if the model is too large for tables, or has linear leaves."""
    if numba.config.DISABLE_JIT or any(np.any(tree.get("is_linear")) for tree in trees):
        return None
    words = -(-max(len(tree["leaf_value"]) for tree in trees) // BITS)
    features = np.unique(np.concatenate([tree["split_feature"] for tree in trees]))
    if not 0 < len(features) * words <= MAX_WORDS or words * BITS > MAX_LEAVES:
        return None
    leaves = np.zeros((len(trees), words * BITS))
    splits: dict[int, list[Split]] = defaultdict(list)
    for index, tree in enumerate(tree for k in range(width) for tree in trees[k::width]):
        values: list[float] = []
        for feature, split in _walk(index, tree, 0 if len(tree["threshold"]) else -1, values):
            splits[feature].append(split)
        leaves[index, : len(values)] = values

    cuts = list(map(_cuts, splits.values()))
    starts = np.cumsum([0, *map(len, cuts)])
    if starts[-1] * leaves.size // 8 > MAX_BYTES:
        return None
    ruled_out = np.zeros((len(trees), starts[-1], words), np.uint32)
    for start, ends, group in zip(starts, cuts, splits.values(), strict=False):
        samples = np.where(np.abs(ends) <= ZERO, 0, ends)
        for split in group:
            bits = np.frombuffer(split.left_leaves.to_bytes(words * BITS // 8, "little"), "<u4")
            ruled_out[split.tree, start + np.flatnonzero(~_goes_left(split, samples))] |= bits
    masks = np.ascontiguousarray(~ruled_out.swapaxes(0, 1)).reshape(starts[-1], -1)
    columns, leaves = np.array(list(splits)), leaves.reshape(-1, BITS)
    return Tables(columns, np.concatenate(cuts), starts, masks, leaves, words, width)


def _compiled(function: Any) -> Any:
    """Now, so that the workers which are forked from one process share the code."""
    shapes = [("float64", 2), ("float64", 1), ("intp", 1), ("uint32", 2), ("float64", 2)]
    read = [numba.types.Array(getattr(numba, t), n, "C", readonly=True) for t, n in shapes]
    signature = numba.void(numba.float64[:, ::1], *read, numba.intp)
    try:
        return numba.njit(signature, nogil=True, cache=True)(function)
    except (RuntimeError, OSError):  # there is no folder that it may write to
        return numba.njit(signature, nogil=True)(function)


@_compiled
def _add_leaves(
    sums: Floats, matrix: Floats, cuts: Floats, starts: Any, masks: Any, leaves: Floats, words: int
) -> None:
    """Plain loops, which the compiler vectorises. Unsigned indices save it a test of their sign."""
    intervals = np.empty((len(matrix), BLOCK), np.uintp)
    alive = np.empty(masks.shape[1], np.uint32)
    per_class = len(alive) // sums.shape[1]
    for first in range(0, len(sums), BLOCK):
        rows = min(BLOCK, len(sums) - first)
        for column in range(len(matrix)):
            values, found = matrix[column, first:], intervals[column]
            gap = starts[column + 1] - 1
            found[:rows], size = starts[column], gap - starts[column]
            while size > 1:  # one step of a binary search, for all the rows
                half = size // 2
                below = cuts[half - 1 :]
                for row in range(rows):
                    found[row] += np.uintp(half * (below[found[row]] < values[row]))
                size -= half
            for row in range(rows):
                if np.isnan(values[row]):
                    found[row] = gap
        for row in range(rows):
            alive[:] = 2**BITS - 1
            for column in range(len(matrix)):
                mask = masks[intervals[column, row]]
                for word in range(len(alive)):
                    alive[word] &= mask[word]
            for output in range(sums.shape[1]):
                total = 0.0
                for tree in range(output * per_class, (output + 1) * per_class, words):
                    at = np.uintp(tree)
                    while not alive[at]:  # no split rules out the last leaf
                        at += np.uintp(1)
                    total += leaves[at, trailing_zeros(alive[at])]
                sums[first + row, output] = total


def _walk(index: int, tree: Tree, node: int, values: list[float]) -> Iterator[tuple[int, Split]]:
    """The feature and split of each node under `node`. Its leaves go to `values`, left first."""
    if node < 0:
        values.append(tree["leaf_value"][~node])
        return
    first = len(values)
    yield from _walk(index, tree, tree["left_child"][node], values)
    decision, threshold = int(tree["decision_type"][node]), tree["threshold"][node]
    categories = np.empty(0, np.intp)
    if decision & 1:
        start, stop = tree["cat_boundaries"][int(threshold) :][:2]
        bits = tree["cat_threshold"][start:stop].astype("<u4").view(np.uint8)
        categories = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
    left_leaves = (1 << len(values)) - (1 << first)
    yield tree["split_feature"][node], Split(index, left_leaves, decision, threshold, categories)
    yield from _walk(index, tree, tree["right_child"][node], values)


def _cuts(splits: list[Split]) -> Floats:
    """Ends of intervals within which every one of the splits decides alike."""
    thresholds = [split.threshold for split in splits if not split.decision & 1]
    categories = np.concatenate([split.categories for split in splits])
    steps = np.concatenate([[-ZERO], categories, categories + 1])  # where intervals begin
    return np.unique([*thresholds, *np.nextafter(steps, -np.inf), -1, ZERO, np.inf, np.nan])


def _goes_left(split: Split, values: Floats) -> NDArray[np.bool_]:
    if split.decision & 1:
        return np.isin(np.trunc(values), split.categories)
    gap_is, gaps = split.decision >> 2, np.isnan(values)
    values = np.where(gaps, 0, values)
    if gap_is:
        gaps = values == 0 if gap_is == 1 else gaps
        return np.where(gaps, bool(split.decision & 2), values <= split.threshold)
    return np.asarray(values <= split.threshold)
