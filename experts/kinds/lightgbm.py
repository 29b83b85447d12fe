"""LightGBM boosters, from their text format."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import lightgbm
import numpy as np

from experts.classes import bare_labels, both_classes, class_names
from experts.columns import Matrix, positions
from experts.kinds.lightgbm_categories import InferredMatrix, stated
from experts.kinds.lightgbm_tables import tabulate
from experts.kinds.lightgbm_text import THREADED_ROWS, Text, parse
from experts.notes import Notes, added, in_lines
from experts.protocol import Features, Floats, ModelError, Output

OUTPUTS: dict[str, Output] = {
    "binary": "probabilities",
    "cross_entropy": "probabilities",
    "multiclass": "probabilities",
    "multiclassova": "probabilities",
    "lambdarank": "score",
    "rank_xendcg": "score",
}


class LightGBM:
    def __init__(self, text: Text, classes: tuple[str, ...]) -> None:
        notes = in_lines(text.footer)
        names = text.header["feature_names"].split(" ")
        unnamed = names == [f"Column_{index}" for index in range(len(names))]
        self.features = positions(len(names)) if unnamed else tuple(names)
        self._needed = frozenset(self.features)
        self._matrix = _matrix(text, self.features, notes)
        self.faults = self._matrix.faults
        self._booster = lightgbm.Booster(model_str=text.checked())
        self._link = _link(text)
        self._tables = tabulate(text.trees, text.width) if self._link else None

        self.output: Output = OUTPUTS.get(text.objective, "number")
        self.classes: tuple[str, ...] = ()
        self._width = text.width
        if self.output == "probabilities":
            labels = notes.get("classes", range(max(text.width, 2)))
            self.classes = class_names(labels, classes, notes)
            self.labels = bare_labels(labels, notes)
        elif "classes" in notes or text.width > 1:
            raise ModelError("a classifier with a custom objective gives no probabilities")

    def advise(self, features: Features) -> Floats:
        if not self._needed.issubset(features.keys()):
            features = _underscored(features)
        matrix = self._matrix(features)
        if self._tables and self._link:
            return self._shape(self._link(self._tables.raw_scores(matrix)))
        return self.predict(matrix.T)

    def predict(self, rows: Any) -> Floats:
        """Advice from a dense or sparse matrix of (rows, features)."""
        threads = int(rows.shape[0] < THREADED_ROWS)
        found = np.asarray(self._booster.predict(rows, num_threads=threads))
        return self._shape(found.reshape(-1, self._width))

    def _shape(self, found: Floats) -> Floats:
        if self.output != "probabilities":
            return found[:, 0]
        if self._width == 1:
            return both_classes(found[:, 0])
        shares: Floats = found / found.sum(axis=1, keepdims=True)
        return shares


def load(data: bytes, classes: tuple[str, ...]) -> LightGBM:
    return LightGBM(parse(data.decode()), classes)


def dump(model: Any, notes: Notes) -> bytes:
    if isinstance(model, lightgbm.LGBMClassifier):
        notes = notes | {"classes": model.classes_.tolist(), "fitted": True}
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    return added("lightgbm", booster.model_to_string().encode(), notes)


def _link(text: Text) -> Callable[[Floats], Floats] | None:
    """From raw scores to predictions, for the common objectives."""
    count = len(text.trees) // text.width if "average_output" in text.header else 1
    match text.header.get("objective", "").split():
        case ["regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape"]:
            return lambda sums: sums / count
        case ["poisson" | "gamma" | "tweedie"]:
            return lambda sums: np.exp(sums / count)
        case ["binary", "sigmoid:1"] | ["cross_entropy"]:
            return lambda sums: 1 / (1 + np.exp(np.minimum(-sums / count, 700)))
        case ["multiclass", _]:  # the caller divides by the sum
            return lambda sums: np.exp((sums - sums.max(axis=1, keepdims=True)) / count)
    return None


def _underscored(named: Mapping[str, Any]) -> dict[str, Any]:
    """LightGBM stores the name "a b" as "a_b"."""
    return {str(name).replace(" ", "_"): named[name] for name in sorted(named, key=str)}


def _matrix(text: Text, names: tuple[str, ...], notes: Notes) -> Matrix | InferredMatrix:
    line = re.search("^pandas_categorical:(.*)", text.footer, re.MULTILINE)
    lists, given = (line and json.loads(line[1])) or [], notes.get("categories", {})
    if lists and (not given or (isinstance(given, dict) and len(given) < len(lists))):
        return InferredMatrix(text, names, lists)
    return Matrix(names, stated(names, lists, given))
