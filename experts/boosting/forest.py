"""LightGBM's trees, behind the same few methods as `Rules`."""

from collections import Counter
from typing import Any

import numpy as np

from experts.kinds.lightgbm_text import THREADED_ROWS, parse
from experts.protocol import Floats
from experts.trees import require


class Forest:
    """A row's score is `root` plus `factor` times the raw score of a model in LightGBM's text."""

    def __init__(self, text: str, features: int, root: Floats, factor: float = 1.0) -> None:
        import lightgbm  # the other ensembles work without it

        parsed = parse(text)
        require((parsed.features, parsed.width) == (features, len(root)), "the trees do not fit")
        self.text, self.root, self.factor = text, root, factor
        self.rounds = len(parsed.trees) // parsed.width
        self.used: list[int] = np.unique(
            np.concatenate([tree["split_feature"] for tree in parsed.trees])
        ).tolist()
        self._parsed, self._booster = parsed, lightgbm.Booster(model_str=parsed.checked())
        self._uses: Counter[tuple[int, int]] = Counter()
        self._tables: dict[tuple[int, int], Any] = {}

    def first(self, rounds: int) -> "Forest":
        trees, later, _ = self.text.partition(f"\nTree={rounds * len(self.root)}\n")
        text = f"{trees}\nend of trees\n" if later else trees
        return Forest(text, self._parsed.features, self.root, self.factor)

    def score(self, matrix: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """The sum (rows, outputs) of the rounds from `start` to `stop`. The root is in round 0."""
        stop = self.rounds if stop is None else min(stop, self.rounds)
        scores = np.zeros((len(matrix), len(self.root)))
        if start < stop:
            scores += self.factor * self._raw(matrix, start, stop).reshape(scores.shape)
        return scores if start else scores + self.root

    def _raw(self, matrix: Floats, start: int, stop: int) -> Floats:
        self._uses[start, stop] += 1
        if self._uses[start, stop] == 2:  # tables are quicker, but too costly to build for one use
            from experts.kinds.lightgbm_tables import tabulate  # it loads Numba

            trees = self._parsed.trees[start * len(self.root) : stop * len(self.root)]
            self._tables[start, stop] = tabulate(trees, len(self.root))
        if not len(matrix):
            return np.empty(0)
        if tables := self._tables.get((start, stop)):
            return np.asarray(tables.raw_scores(matrix.T))
        raw = self._booster.predict(
            matrix,
            start_iteration=start,
            num_iteration=stop - start,
            raw_score=True,
            num_threads=int(len(matrix) < THREADED_ROWS),
        )
        return np.asarray(raw)
