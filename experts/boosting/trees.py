"""scikit-learn's decision trees: fitting them on categories and gaps, and reading them as rules."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experts.boosting.columns import Columns
from experts.boosting.rules import ANY, Gap, Rule, between
from experts.protocol import Floats

MOST_INDICATORS = 32  # a feature's commonest categories get a column each

# From a tree's column and threshold to (feature, equals, cut).
Translate = Callable[[int, float], tuple[int, bool, float]]


class Design:
    """The matrix that the trees learn from: ranks for numbers, and indicators for categories.

    The trees work in float32 and ignore differences under 1e-7. Ranks keep timestamps and tiny
    measurements apart.
    """

    def __init__(self, matrix: Floats, columns: Columns) -> None:
        self._sources: list[tuple[int, int | Floats]] = []  # a code, or the distinct numbers
        for feature, known in enumerate(columns.categories):
            if known is None:
                column = matrix[:, feature]
                self._sources.append((feature, np.unique(column[~np.isnan(column)])))
            else:
                self._sources += [(feature, code) for code in range(len(known))][:MOST_INDICATORS]
        self.matrix = np.empty((len(matrix), len(self._sources)), np.float32, order="F")
        for place, (feature, source) in enumerate(self._sources):
            column = matrix[:, feature]
            ranks = column != source if isinstance(source, int) else source.searchsorted(column)
            self.matrix[:, place] = np.where(np.isnan(column), np.nan, ranks)

    def translate(self, column: int, threshold: float) -> tuple[int, bool, float]:
        feature, source = self._sources[column]
        if threshold == np.inf:
            return feature, False, ANY
        if isinstance(source, int):
            return feature, True, source
        return feature, False, between(*source[int(threshold) :][:2])


def as_float32(column: int, threshold: float) -> tuple[int, bool, float]:
    """The test of a tree that was fitted elsewhere, and rounds its input to float32."""
    low = np.float32(threshold)
    if float(low) > threshold:
        low = np.nextafter(low, np.float32(-np.inf))
    middle = (float(low) + float(np.nextafter(low, np.float32(np.inf)))) / 2
    cut = middle if np.float32(middle) == low else np.nextafter(middle, -np.inf)
    return column, False, min(float(cut), ANY)


def as_rules(
    trees: Iterable[Any], votes: Iterable[NDArray[Any]], translate: Translate
) -> list[list[Rule]]:
    """One round for each tree. A leaf of class k gets row k of that tree's `votes`."""
    rounds: list[list[Rule]] = []
    count = 0
    for estimator, vote in zip(trees, votes, strict=True):
        tree, rules, under = estimator.tree_, [], {0: 0}
        left, right = tree.children_left, tree.children_right
        values = np.where(left[:, None] < 0, vote[tree.value[:, 0].argmax(axis=1)], 0.0)
        for node in np.flatnonzero(left >= 0).tolist():  # parents come before their children
            test = translate(int(tree.feature[node]), float(tree.threshold[node]))
            gap: Gap = "yes" if tree.missing_go_to_left[node] else "no"
            rules.append(Rule(under[node], *test, gap, values[left[node]], values[right[node]]))
            under[left[node]], under[right[node]] = 2 * count + 1, 2 * count + 2
            count += 1
        if not rules:
            rules.append(Rule(0, 0, False, ANY, "yes", values[0], values[0]))
            count += 1
        rounds.append(rules)
    return rounds
