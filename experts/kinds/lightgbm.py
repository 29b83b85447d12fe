"""LightGBM boosters, from their text format."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import lightgbm
import numpy as np

from experts.columns import Matrix, both_classes, class_names, positions
from experts.kinds.lightgbm_tables import tabulate
from experts.kinds.lightgbm_text import Text, parse
from experts.protocol import Features, Floats, ModelError, Output

NOTES = "onlinesvc:"  # starts a line, ignored by LightGBM, for what its format leaves out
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
        notes = json.loads(_line(text.footer, NOTES) or "{}")
        names = text.header["feature_names"].split(" ")
        unnamed = names == [f"Column_{index}" for index in range(len(names))]
        self.features = positions(len(names)) if unnamed else tuple(names)
        self._needed = frozenset(self.features)
        categories = _categories(text, self.features, notes.get("categories", {}))
        self._matrix = Matrix(self.features, categories)
        self._booster = lightgbm.Booster(model_str=text.checked())
        self._tables = tabulate(text)

        self.output: Output = OUTPUTS.get(text.objective, "number")
        self.classes: tuple[str, ...] = ()
        self._width = text.width
        if self.output == "probabilities":
            labels = notes.get("classes", range(max(text.width, 2)))
            self.classes = class_names(labels, classes)
        elif "classes" in notes or text.width > 1:
            raise ModelError("a classifier with a custom objective gives no probabilities")

    def advise(self, features: Features) -> Floats:
        if not self._needed.issubset(features.keys()):
            features = _underscored(features)
        matrix = self._matrix(features)
        # Tables cost a call for each feature, which a few rows of many features do not repay.
        if self._tables and len(self._tables.columns) <= 10 + 2 * matrix.shape[1]:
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


def dump(model: Any, **notes: Any) -> bytes:
    if isinstance(model, lightgbm.LGBMClassifier):
        notes["classes"] = model.classes_.tolist()
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    body, key, categories = booster.model_to_string().rpartition("\npandas_categorical:")
    return f"{body}\n{NOTES}{json.dumps(notes)}\n{key}{categories}".encode()


def _line(text: str, start: str) -> str:
    found = re.search(f"^{re.escape(start)}(.*)", text, re.MULTILINE)
    return found[1] if found else ""


def _underscored(named: Mapping[str, Any]) -> dict[str, Any]:
    """LightGBM stores the name "a b" as "a_b"."""
    return {str(name).replace(" ", "_"): named[name] for name in sorted(named, key=str)}


def _categories(text: Text, names: Sequence[str], given: dict[str, Any]) -> dict[str, list[Any]]:
    """The file lists the categories of pandas columns in order, but not which columns they are."""
    lists = json.loads(_line(text.footer, "pandas_categorical:") or "null") or []
    if len(given) >= len(lists):
        return _underscored(given)
    seen = text.header["feature_infos"].split(" ")
    declared = re.findall(r"\d+", _line(text.footer, "[categorical_feature:"))
    categorical = {*map(int, declared), *(i for i, info in enumerate(seen) if info[0] not in "[n")}

    def fits(column: int, count: int) -> bool:
        values = [float(value) for value in re.findall(r"-?(?:\d[^]:]*|inf)", seen[column])]
        return all(value.is_integer() and -1 <= value < count for value in values)

    def first_fit(columns: Sequence[int], ordered: Sequence[list[Any]]) -> list[int | None]:
        left = iter(columns)
        return [next((i for i in left if fits(i, len(values))), None) for values in ordered]

    for columns in (sorted(categorical), range(len(names))):
        earliest = first_fit(columns, lists)
        if None not in earliest and earliest == first_fit(columns[::-1], lists[::-1])[::-1]:
            return {names[i]: lists[at] for at, i in enumerate(earliest) if i is not None}
    raise ModelError(
        "this LightGBM model does not record which of its columns were pandas categories. "
        'Save it with experts.dump(model, categories={"column": [its categories], ...}), '
        "naming all of them"
    )
