"""Score LightGBM's trees by table look-up, several times faster than walking them.

A tree's leaves are bits, from left to right. A split that sends a row right rules out the leaves
on its left, and the row ends in the first leaf that no split rules out. So each interval of each
feature has a mask for each tree, and a row needs only the AND of its features' masks.

Lucchese et al. (2015), "QuickScorer: a fast algorithm to rank documents with additive ensembles of
regression trees".
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experts.kinds.lightgbm_text import Text, Tree
from experts.protocol import Floats

MAX_BYTES = 32 << 20
MAX_FEATURES = 64  # each costs a mask, so with more it is quicker to walk
BLOCK_BYTES = 1 << 19  # of masks at once, to stay in the processor's cache
FEW_CUTS = 20_000  # comparing with so many is quicker than a search for each feature
ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0


class Split(NamedTuple):
    tree: int
    left_leaves: int  # a bit for each
    decision: int  # bit 0: by category; bit 1: gaps go left; bits 2-3: gaps are 0 (1) or NaN (2)
    threshold: float
    categories: NDArray[Any]  # those that go left


class Tables(NamedTuple):
    columns: NDArray[np.intp]  # the features that some split uses
    cuts: list[Floats]  # for each, the upper ends of its intervals; NaN comes after them
    grid: Floats | None  # (columns, 1, most cuts): the same, padded, if they are few
    starts: NDArray[np.intp]  # (columns, 1): its first row of masks
    gaps: NDArray[np.intp]  # (columns, 1): its last, which is for NaN
    masks: NDArray[Any]  # (intervals, trees)
    leaves: Floats  # (trees, bits)
    width: int
    link: Callable[[Floats], Floats]

    def repay(self, rows: int) -> bool:
        """A search costs a call for each feature, which a few rows of many features do not."""
        return self._are_few(rows) or len(self.columns) <= 10 + 2 * rows

    def predict(self, matrix: Floats) -> Floats:
        """What the booster predicts, (rows, width), from (features, rows)."""
        intervals = self._intervals(matrix.take(self.columns, axis=0))
        sums = np.empty((matrix.shape[1], self.width))
        before_first_leaf = np.arange(-1, self.leaves.size - 1, self.leaves.shape[1])
        block = max(BLOCK_BYTES // (len(self.cuts) * self.masks[0].nbytes), 1)
        for first in range(0, len(sums), block):
            rows = slice(first, first + block)
            alive = np.bitwise_and.reduce(self.masks.take(intervals[:, rows], axis=0))
            values = self.leaves.take(np.bitwise_count(alive ^ (alive - 1)) + before_first_leaf)
            sums[rows] = values.reshape(len(values), self.width, -1).sum(axis=2)
        return self.link(sums)

    def _are_few(self, rows: int) -> bool:
        return self.grid is not None and self.grid.size * rows <= FEW_CUTS

    def _intervals(self, matrix: Floats) -> Any:
        """Each value's row of masks."""
        if self.grid is not None and self._are_few(matrix.shape[1]):
            found = (matrix[:, :, None] <= self.grid).argmax(axis=2)
            return np.where(np.isnan(matrix), self.gaps, found + self.starts)
        pairs = zip(self.cuts, matrix, strict=True)
        return np.array([cuts.searchsorted(values) for cuts, values in pairs]) + self.starts


def tabulate(text: Text) -> Tables | None:
    """None if the model is too large for tables, or has linear leaves or a rare objective."""
    link = _link(text)
    most = max(len(tree["leaf_value"]) for tree in text.trees)
    if link is None or most > 64 or any(np.any(tree.get("is_linear")) for tree in text.trees):
        return None
    dtype = np.dtype(np.uint32 if most <= 32 else np.uint64)
    trees = [tree for k in range(text.width) for tree in text.trees[k :: text.width]]  # by class
    leaves = np.zeros((len(trees), 8 * dtype.itemsize))
    splits: dict[int, list[Split]] = defaultdict(list)
    for index, tree in enumerate(trees):
        values: list[float] = []
        for feature, split in _walk(index, tree, 0 if len(tree["threshold"]) else -1, values):
            splits[feature].append(split)
        leaves[index, : len(values)] = values
    if "average_output" in text.header:
        leaves /= len(trees) // text.width

    cuts = [_cuts(group) for group in splits.values()]
    starts = np.cumsum([0, *(len(ends) + 1 for ends in cuts)])
    if not 0 < len(cuts) <= MAX_FEATURES or starts[-1] * len(trees) * dtype.itemsize > MAX_BYTES:
        return None
    ruled_out = np.zeros((len(trees), starts[-1]), dtype)
    for start, ends, group in zip(starts, cuts, splits.values(), strict=False):
        samples = np.append(np.where(np.abs(ends) <= ZERO, 0, ends), np.nan)
        for split in group:
            right = np.flatnonzero(~_goes_left(split, samples))
            ruled_out[split.tree, start + right] |= dtype.type(split.left_leaves)
    masks = np.ascontiguousarray(~ruled_out.T)
    columns, first, last = np.array(list(splits)), starts[:-1, None], starts[1:, None] - 1
    return Tables(columns, cuts, _grid(cuts), first, last, masks, leaves, text.width, link)


def _grid(cuts: list[Floats]) -> Floats | None:
    if (most := max(map(len, cuts))) * len(cuts) > FEW_CUTS:
        return None
    return np.array([[np.pad(ends, (0, most - len(ends)), "edge")] for ends in cuts])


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
    return np.unique([*thresholds, *np.nextafter(steps, -np.inf), -1, ZERO, np.inf])


def _goes_left(split: Split, values: Floats) -> NDArray[np.bool_]:
    if split.decision & 1:
        return np.isin(np.trunc(values), split.categories)
    gap_is, gaps = split.decision >> 2, np.isnan(values)
    values = np.where(gaps, 0, values)
    if gap_is:
        gaps = values == 0 if gap_is == 1 else gaps
        return np.where(gaps, bool(split.decision & 2), values <= split.threshold)
    return np.asarray(values <= split.threshold)


def _link(text: Text) -> Callable[[Floats], Floats] | None:
    match text.header.get("objective", "").split():
        case ["regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape"]:
            return lambda sums: sums
        case ["poisson" | "gamma" | "tweedie"]:
            return np.exp
        case ["binary", "sigmoid:1"] | ["cross_entropy"]:
            return lambda sums: 1 / (1 + np.exp(np.minimum(-sums, 700)))
        case ["multiclass", _]:  # the caller divides by the sum
            return lambda sums: np.exp(sums - sums.max(axis=1, keepdims=True))
    return None
