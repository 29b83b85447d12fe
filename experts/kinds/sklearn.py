"""scikit-learn estimators and pipelines, from skops files."""

import re
import zipfile
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from experts import loading, saving
from experts.columns import class_names, is_gap, positions, select
from experts.kinds import sklearn_audit
from experts.protocol import Column, FeatureError, Features, Floats, ModelError, Output

THREADS = ThreadpoolController().select(user_api="openmp")
BOOSTERS = ("lightgbm", "xgboost")
# How scikit-learn says that it has no answer for the values in a row.
GAP = re.compile(r"contains NaN|np\.nan is an invalid document")
UNANSWERABLE = re.compile(rf"{GAP.pattern}|contains infinity|unknown categories")


class Boosted:
    """A pipeline that ends in LightGBM or XGBoost, whose last step is kept in its native format."""

    def __init__(self, prepare: Pipeline, booster: bytes, classes: tuple[str, ...]) -> None:
        self._kind = loading.recognise(booster)
        if self._kind not in BOOSTERS:
            raise ModelError("the pipeline's last step is neither LightGBM nor XGBoost")
        self._prepare = prepare
        self.last: Any = loading.load(booster, classes)

    def __call__(self, rows: Any) -> Any:
        rows = self._prepare.transform(rows)
        if isinstance(rows, pd.DataFrame):
            return self.last.advise(dict(zip(self.last.features, rows.T.to_numpy(), strict=True)))
        if not sparse.issparse(rows):
            return self.last.predict(np.asarray(rows, np.float64))
        return self.last.predict(sparse.csr_matrix(rows, dtype=np.float64))


class Sklearn:
    def __init__(self, saved: Any, parts: list[Any], classes: tuple[str, ...]) -> None:
        model = saved["prepare"] if isinstance(saved, dict) else saved
        self.output: Output
        self.classes: tuple[str, ...] = ()
        self._shape: tuple[int, ...] = ()
        self._sign = 1
        if isinstance(saved, dict):
            self._predict = boosted = Boosted(model, saved["booster"], classes)
            self.output, self.classes = boosted.last.output, boosted.last.classes
            self._shape = boosted.last.predict(np.zeros((1, len(boosted.last.features)))).shape[1:]
        elif is_classifier(model):
            if not hasattr(model, "predict_proba"):
                raise ModelError(
                    "this classifier gives no probabilities: wrap it in CalibratedClassifierCV"
                )
            labels = np.asarray(model.classes_)
            self.output, self.classes = "probabilities", class_names(labels.tolist(), classes)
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
        self._text = {"text": "some words"} if self._documents else _text_columns(parts)
        self._reads_text = any(any(_samples(part)) for part in parts)

    def advise(self, features: Features) -> Floats:
        columns = list(map(self._column, self.features, select(features, self.features)))
        advice = np.full((len(columns[0]), *self._shape), np.nan)
        if len(advice):
            with THREADS.limit(limits=1):  # a server has better uses for its other cores
                self._answer(columns, np.arange(len(advice)), advice)
        return advice

    def example(self, rows: int) -> Features:
        random = np.random.default_rng(0)
        text = {name: np.full(rows, sample, object) for name, sample in self._text.items()}
        return {name: text.get(name, random.random(rows)) for name in self.features}

    def _column(self, name: str, column: Column) -> Column:
        """With NaN for a gap, as pandas had it in training."""
        if column.dtype.kind not in "OU" and name not in self._text:
            return column
        values = np.array([np.nan if is_gap(value) else value for value in column], object)
        text = [isinstance(value, str | bytes) for value in values if not is_gap(value)]
        if name in self._text and not all(text):
            raise FeatureError(f'feature "{name}" must be text, such as "{self._text[name]}"')
        return values if name in self._text or any(text) else values.astype(np.float64)

    def _answer(self, columns: list[Column], rows: Column, advice: Floats) -> None:
        """Fill in `rows` of the advice, leaving asleep just those that the model refuses."""
        taken = [column[rows] for column in columns]
        try:
            found = self._predict(self._table(taken))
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
        if all(column.dtype == np.float64 for column in columns):
            return pd.DataFrame(np.column_stack(columns), columns=self.features, copy=False)
        series = (pd.Series(column, dtype=column.dtype) for column in columns)
        return pd.DataFrame(dict(zip(self.features, series, strict=True)))

    def _explain(self, error: Exception, columns: list[Column]) -> ModelError:
        cause = str(error).partition("\n")[0][:200]
        for name, column in zip(self.features, columns, strict=True):
            if column.dtype == object and name not in self._text:
                return FeatureError(f'feature "{name}" is text, and the model fails: {cause}')
        return (FeatureError if self._reads_text else ModelError)(f"the model fails: {cause}")


def load(data: bytes, classes: tuple[str, ...]) -> Sklearn:
    saved = skops.io.loads(data, trusted=sklearn_audit.allowed_types(data))
    parts = sklearn_audit.checked_parts(saved)
    return Sklearn(saved, parts, classes)


def dump(model: Any) -> bytes:
    model = getattr(model, "best_estimator_", model)
    check_is_fitted(model)
    if isinstance(model, Pipeline) and saving.library_of(model[-1]) in BOOSTERS:
        if len(model) == 1:
            return saving.dump(model[-1])
        model = {"prepare": model[:-1], "booster": saving.dump(model[-1])}
    data: bytes = skops.io.dumps(model, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    return data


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


def _samples(part: Any) -> list[str | None]:
    """For each column of an encoder, an imputer or a vectoriser, some text that it knows."""
    if hasattr(part, "build_analyzer"):
        return ["some words"]
    learned = getattr(part, "__dict__", {})
    categories = learned.get("categories_", ())
    known = [values[0] for values in categories if len(values)] or learned.get("statistics_", ())
    return [value if isinstance(value, str) else None for value in known]


def _text_columns(parts: list[Any]) -> dict[str, str]:
    return {
        name: sample
        for part in parts
        if (samples := _samples(part))
        for name, sample in zip(getattr(part, "feature_names_in_", ()), samples, strict=False)
        if sample is not None
    }
