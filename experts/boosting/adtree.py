"""The alternating decision tree: a boosted model small enough to read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from experts.boosting.drawing import Branch, as_svg, as_text
from experts.boosting.growth import grow
from experts.boosting.model import BoostedClassifier
from experts.boosting.rules import ANY, Rule, Rules
from experts.protocol import Floats, ModelError


class AlternatingTree(BoostedClassifier):
    """A classifier whose score adds up the values of all the nodes that a row reaches.

    Each round adds one test, under whichever node gains most. A row with a gap in the tested
    feature takes neither side, unless the test is for a gap. `text` shows the whole model.
    """

    ensemble_: Rules

    def __init__(self, rounds: int = 10) -> None:
        self.rounds = rounds

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_counts(rounds=1)
        matrix, y, weights = self._learn_table(X, y, sample_weight)
        labels = self._learn_classes(y)
        scored = [1] if len(self.classes_) == 2 else np.arange(len(self.classes_))
        signs = np.where(labels[:, None] == scored, 1.0, -1.0)
        categorical = [known is not None for known in self.columns_.categories]
        self.ensemble_, self.scale_ = grow(matrix, categorical, signs, weights, self.rounds), 2.0
        return self

    def branches(self) -> list[Branch]:
        """Every node, each followed by those under it."""
        return [branch for _, branch in self._walk()]

    def explain(self, row: Any) -> list[Branch]:
        """The nodes that a table of one row reaches. Their values add up to its score."""
        matrix = self.encode(row)
        if len(matrix) != 1:
            raise ModelError(f"explain takes a table of one row, not {len(matrix)}")
        reached = {0, *self.ensemble_.reached(matrix[0])}
        return [branch for node, branch in self._walk() if node in reached]

    def text(self) -> str:
        """The tree as an indented list."""
        return as_text(self.branches(), self._key())

    def svg(self) -> str:
        """The tree as a picture."""
        return as_svg(self.branches(), self._key())

    def _key(self) -> str:
        if len(self.classes_) > 2:
            return "The class with the greatest sum wins."
        return f"A sum above 0 means {self.classes_[1]}; otherwise {self.classes_[0]}."

    def _walk(self) -> Iterator[tuple[int, Branch]]:
        check_is_fitted(self)
        children: dict[int, list[tuple[int, str, Floats]]] = defaultdict(list)
        for index, rule in enumerate(self.ensemble_.rules):
            yes, no = self._conditions(rule)
            children[rule.under] += [(2 * index + 1, yes, rule.yes), (2 * index + 2, no, rule.no)]
        stack: list[tuple[int, tuple[str, ...], Floats]] = [(0, (), self.ensemble_.root)]
        while stack:
            node, path, value = stack.pop()
            yield node, Branch((node + 1) // 2, path, self._by_class(value))
            stack += [(child, (*path, test), adds) for child, test, adds in children[node][::-1]]

    def _conditions(self, rule: Rule) -> tuple[str, str]:
        name, known = self.columns_.names[rule.feature], self.columns_.categories[rule.feature]
        if rule.cut == ANY:
            return f"{name} is known", f"{name} is a gap"
        if known and rule.equals:
            return f"{name} = {known[int(rule.cut)]}", f"{name} != {known[int(rule.cut)]}"
        cut = repr(rule.cut).removesuffix(".0")
        return f"{name} <= {cut}", f"{name} > {cut}"

    def _by_class(self, value: Floats) -> float | dict[str, float]:
        if len(value) == 1:
            return float(value[0])
        return dict(zip(map(str, self.classes_), value.tolist(), strict=True))
