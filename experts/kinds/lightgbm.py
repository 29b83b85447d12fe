"""LightGBM boosters, from their text format."""

import json
import re
from collections.abc import Mapping
from typing import Any

import lightgbm
import numpy as np

from experts.classes import bare_labels, both_classes, class_names
from experts.columns import Matrix, positions
from experts.kinds.lightgbm_categories import InferredMatrix, stated
from experts.kinds.lightgbm_tables import tabulate
from experts.kinds.lightgbm_text import Text, parse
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
THREADED_ROWS = 2000  # below this, starting threads costs more than it saves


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
        self._tables = tabulate(text)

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
        if self._tables and self._tables.repay(matrix.shape[1]):
            return self._shape(self._tables.predict(matrix))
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


def _underscored(named: Mapping[str, Any]) -> dict[str, Any]:
    """LightGBM stores the name "a b" as "a_b"."""
    return {str(name).replace(" ", "_"): named[name] for name in sorted(named, key=str)}


def _matrix(text: Text, names: tuple[str, ...], notes: Notes) -> Matrix | InferredMatrix:
    line = re.search("^pandas_categorical:(.*)", text.footer, re.MULTILINE)
    lists, given = (line and json.loads(line[1])) or [], notes.get("categories", {})
    if lists and (not given or (isinstance(given, dict) and len(given) < len(lists))):
        return InferredMatrix(text, names, lists)
    return Matrix(names, stated(names, lists, given))
