"""scikit-learn estimators and pipelines, from skops files."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import sklearn
import skops.io
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from experts import saving
from experts.classes import bare_labels, class_names
from experts.columns import positions, select
from experts.kinds import sklearn_audit, sklearn_forests
from experts.kinds.sklearn_boosted import BOOSTERS, Boosted
from experts.kinds.sklearn_inputs import Input, follow, padded
from experts.notes import Notes, added, in_zip
from experts.protocol import Column, FeatureError, Features, Floats, ModelError, Output

THREADS = ThreadpoolController().select(user_api="openmp")
# How scikit-learn says that it has no answer for the values in a row.
GAP = re.compile(r"contains NaN|np\.nan is an invalid document")
UNANSWERABLE = re.compile(rf"{GAP.pattern}|contains infinity|unknown categories")


class Sklearn:
    def __init__(self, data: bytes, classes: tuple[str, ...]) -> None:
        types, self._versions = sklearn_audit.read_schema(data)
        saved, notes = skops.io.loads(data, trusted=types), in_zip(data)
        parts = sklearn_audit.checked_parts(saved)
        for part in parts:
            sklearn_forests.speed_up(part)
        model = saved["prepare"] if isinstance(saved, dict) else saved
        self.output: Output
        self.classes: tuple[str, ...] = ()
        self._shape: tuple[int, ...] = ()
        self._sign = 1
        if isinstance(saved, dict):
            self._predict = boosted = Boosted(model, saved["booster"], classes, notes)
            self.output, self.classes = boosted.last.output, boosted.last.classes
            self._shape = boosted.last.predict(np.zeros((1, len(boosted.last.features)))).shape[1:]
        elif is_classifier(model):
            if not hasattr(model, "predict_proba"):
                raise ModelError(
                    "this classifier gives no probabilities: wrap it in CalibratedClassifierCV"
                )
            labels = np.asarray(model.classes_)
            self.output = "probabilities"
            self.classes = class_names(labels.tolist(), classes, notes)
            self.labels = bare_labels(labels.tolist(), notes)
            self._predict, self._shape = model.predict_proba, labels.shape
        elif is_outlier_detector(model):
            self.output, self._predict, self._sign = "score", model.score_samples, -1
        elif is_regressor(model):
            self.output, self._predict = "number", model.predict
        else:
            raise ModelError("the model must be a regressor, a classifier or an outlier detector")

        first = model
        while isinstance(first, Pipeline):
            first = next(step for _, step in first.steps if step not in (None, "passthrough"))
        self._named = hasattr(first, "feature_names_in_")
        self._documents = hasattr(first, "build_analyzer")
        if self._named:
            self.features = tuple(map(str, first.feature_names_in_))
        else:
            self.features = ("text",) if self._documents else positions(first.n_features_in_)
        self._inputs = list(map(Input, self.features))
        self._booster = boosted.last if isinstance(saved, dict) else None
        for passed in filter(None, follow(model, self._inputs)):
            passed.verbatim = self._booster is not None
        self._reads_text = any(map(_reads_text, parts))

    def advise(self, features: Features) -> Floats:
        given = select(features, self.features)
        columns = [one(column) for one, column in zip(self._inputs, given, strict=True)]
        advice = np.full((len(columns[0]), *self._shape), np.nan)
        if len(advice):
            with THREADS.limit(limits=1):  # a server has better uses for its other cores
                self._answer(columns, np.arange(len(advice)), advice)
        return advice

    def example(self, rows: int) -> Features:
        return {one.name: one.example(rows) for one in self._inputs}

    def faults(self) -> Iterator[str]:
        for version in self._versions:
            if version.split(".")[:2] != sklearn.__version__.split(".")[:2]:
                yield (
                    f"the model was saved by scikit-learn {version:.20}, whose models "
                    f"{sklearn.__version__} may misread: train it with the latter"
                )
        for part in filter(None, [*self._inputs, self._booster]):
            yield from part.faults()

    def _answer(self, columns: list[Column], rows: Column, advice: Floats) -> None:
        """Fill in `rows` of the advice, leaving asleep just those that the model refuses."""
        taken = [column[rows] for column in columns]
        table = self._table(padded(self._inputs, taken))
        try:
            found = self._predict(table)[: len(rows)]
        except FeatureError:
            raise
        except (ValueError, TypeError, AttributeError) as error:
            if not UNANSWERABLE.search(str(error)):
                raise self._explain(error, taken) from error
            for part in _split(taken, error):
                self._answer(columns, rows[part], advice)
            return
        if np.size(found) != advice[rows].size:
            raise ModelError("models with several targets are not supported")
        advice[rows] = self._sign * np.reshape(found, (len(rows), *self._shape))

    def _table(self, columns: list[Column]) -> Any:
        if self._documents:
            return columns[0]
        if not self._named:
            return np.column_stack(columns)
        if {column.dtype.name for column in columns} in ({"float64"}, {"float32"}):
            return pd.DataFrame(np.column_stack(columns), columns=self.features, copy=False)
        series = (pd.Series(column, dtype=column.dtype) for column in columns)
        return pd.DataFrame(dict(zip(self.features, series, strict=True)))

    def _explain(self, error: Exception, columns: list[Column]) -> ModelError:
        cause = str(error).partition("\n")[0][:200]
        for one, column in zip(self._inputs, columns, strict=True):
            if column.dtype == object and not (one.known or one.documents):
                return FeatureError(f'feature "{one.name}" is text, and the model fails: {cause}')
        return (FeatureError if self._reads_text else ModelError)(f"the model fails: {cause}")


def load(data: bytes, classes: tuple[str, ...]) -> Sklearn:
    return Sklearn(data, classes)


def dump(model: Any, notes: Notes) -> bytes:
    model = getattr(model, "best_estimator_", model)
    check_is_fitted(model)
    if isinstance(model, Pipeline) and saving.library_of(model[-1]) in BOOSTERS:
        if len(model) == 1:
            return saving.save(model[-1], notes)
        model, notes = {"prepare": model[:-1], "booster": saving.save(model[-1], notes)}, {}
    else:
        notes = notes | {"fitted": True}
    data = skops.io.dumps(model, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    return added("sklearn", data, notes)


def _split(columns: list[Column], error: Exception) -> list[Column]:
    """Groups of rows to try apart; none if they must all fail alike."""
    count = len(columns[0])
    if GAP.search(str(error)):
        gaps = np.column_stack([column != column for column in columns])
        _, pattern = np.unique(gaps, axis=0, return_inverse=True)
        if pattern.any():
            return [np.flatnonzero(pattern == index) for index in range(pattern.max() + 1)]
        if gaps.any():
            return []
    return np.array_split(np.arange(count), 2) if count > 1 else []


def _reads_text(part: Any) -> bool:
    categories = getattr(part, "__dict__", {}).get("categories_", ())
    return hasattr(part, "build_analyzer") or any(known.dtype.kind in "OU" for known in categories)
