"""LightGBM's trees, behind the same few methods as `Rules`."""

import numpy as np

from experts.kinds.lightgbm_text import parse
from experts.protocol import Floats
from experts.trees import require

THREADED_ROWS = 2000  # below this, starting threads costs more than it saves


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
        self._booster, self._features = lightgbm.Booster(model_str=parsed.checked()), features

    def first(self, rounds: int) -> "Forest":
        trees, later, _ = self.text.partition(f"\nTree={rounds * len(self.root)}\n")
        text = f"{trees}\nend of trees\n" if later else trees
        return Forest(text, self._features, self.root, self.factor)

    def score(self, matrix: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """The sum (rows, outputs) of the rounds from `start` to `stop`. The root is in round 0."""
        count = (self.rounds if stop is None else min(stop, self.rounds)) - start
        scores = np.zeros((len(matrix), len(self.root)))
        if count > 0 and len(matrix):  # to LightGBM, a count of 0 means all
            raw = self._booster.predict(
                matrix,
                start_iteration=start,
                num_iteration=count,
                raw_score=True,
                num_threads=int(len(matrix) < THREADED_ROWS),
            )
            scores += self.factor * np.reshape(raw, scores.shape)
        return scores if start else scores + self.root
