"""Give a scikit-learn model each column in the form that it had in training.

A model does not record its input's dtypes, but its encoders list the values that they met. So each
column is followed through the steps that leave its values alone, to whatever reads it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from experts.categories import Categories, is_gap, is_number
from experts.protocol import Column, FeatureError

# Where an estimator keeps fitted ones that get the same input as itself.
INNER = ("_preprocessor", "calibrated_classifiers_", "estimators_", "learners_", "regressor_")
WRAPPERS = ("_CalibratedClassifier", "FrozenEstimator")  # these keep theirs in `estimator`


@dataclass
class Input:
    """One feature, and what the model is known to expect of it."""

    name: str
    known: list[Any] = field(default_factory=list)  # categories, with None or NaN for gaps
    dtype: Any = None  # of the categories
    documents: bool = False
    imputed: bool = False  # NaN is filled in, so a gap that an encoder met was None
    filled_as: Any = None  # the float dtype of an imputer's constant, which integers cannot take
    verbatim: bool = False  # it goes on to a booster, which reads it for itself

    def __call__(self, column: Column) -> Column:
        if self.filled_as is not None and column.dtype.kind in "iu":
            column = column.astype(np.promote_types(column.dtype, self.filled_as))
        if self.verbatim and self.dtype is None:
            return column
        if self.documents:
            texts = [value if value == "" or not is_gap(value) else np.nan for value in column]
            if any(is_number(value) and value == value for value in texts):
                raise FeatureError(f'feature "{self.name}" must be text')
            return np.array(texts, object)
        if self.dtype is not None and self.dtype.kind == "M":
            return self._dates(column)
        if column.dtype.kind not in "OU" and (self.dtype is None or self.dtype.kind in "biuf"):
            return column
        read = {value: self._categories.read(value) for value in set(column.tolist()) - {None}}
        cells = [self._gap if (v := read.get(value)) is None else v for value in column.tolist()]
        objects = self.dtype is not None and self.dtype.kind in "OUS"
        text = any(isinstance(value, str | bytes) for value in read.values())
        return np.array(cells, object if objects or text else np.float64)

    def example(self, rows: int) -> Column:
        if values := ["some words"] if self.documents else self._categories.values:
            return np.resize(np.array(values, object), rows)
        return np.random.default_rng(0).random(rows)

    def faults(self) -> Iterator[str]:
        yield from self._categories.faults()
        if self.dtype is not None and self.dtype.kind == "m":
            yield f'feature "{self.name}" holds durations, which cannot be sent: train on seconds'
        if None in self.known and any(value != value for value in self.known):
            yield (
                f'feature "{self.name}" has both None and NaN as categories, which are one gap '
                "when sent: train with one of them"
            )

    @cached_property
    def padding(self) -> list[str]:
        """A category that is text, if there is one and a gap is None."""
        values = self._categories.values if self._gap is None and self.dtype == object else []
        return [value for value in values if isinstance(value, str)][:1]

    @cached_property
    def _categories(self) -> Categories:
        values = [value for value in self.known if value == "" or not is_gap(value)]
        return Categories(self.name, list(dict.fromkeys(values)))

    @cached_property
    def _gap(self) -> float | None:
        return None if None in self.known else np.nan

    def _dates(self, column: Column) -> Column:
        with suppress(ValueError, TypeError):
            if all(is_gap(value) or isinstance(value, str) for value in column):
                times = pd.to_datetime(column, format="ISO8601")
                if times.tz is None:
                    return np.asarray(times, self.dtype)
        raise FeatureError(f'feature "{self.name}" must be a date, or a time without a zone')


Inputs = Sequence[Input | None]  # for each column at some step, the feature that it still is


def padded(inputs: Sequence[Input], columns: list[Column]) -> list[Column]:
    """The columns, with one more row if an answer could depend on the rest of its batch.

    Between steps, pandas turns None into NaN, but only in a column that has some text.
    """
    if not any(one.padding for one in inputs):
        return columns
    return [
        np.append(column, np.array(one.padding or column[:1], column.dtype))
        for one, column in zip(inputs, columns, strict=True)
    ]


def follow(step: Any, inputs: Inputs) -> Inputs:
    """Note what a fitted step expects of its inputs. Returns its outputs, as far as known."""
    if not any(inputs) or step is None or isinstance(step, str):
        return [] if step == "drop" else inputs
    if isinstance(step, FunctionTransformer):
        return inputs if step.func is None else []
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            inputs = follow(inner, inputs)
        return inputs
    if isinstance(step, ColumnTransformer):
        return _follow_columns(step, inputs)
    if isinstance(step, SimpleImputer):
        return _follow_imputer(step, inputs)
    if hasattr(step, "get_support"):
        return _take(inputs, step.get_support(indices=True))
    if hasattr(step, "build_analyzer"):
        for text in filter(None, inputs):
            text.documents = True
    for one, values in zip(inputs, vars(step).get("categories_", ()), strict=False):
        if one:
            one.dtype = values.dtype
            if values.dtype.kind in "mM":
                values = values.astype(str)
            plain = (v.item() if isinstance(v, np.generic) else v for v in values)
            one.known += [None if one.imputed and v != v else v for v in plain]
    for inner, columns in _inner(step):
        passed = follow(inner, inputs if columns is None else _take(inputs, columns))
        if hasattr(step, "transform") and type(step).__name__ in WRAPPERS:
            return passed
    return []


def _follow_columns(step: ColumnTransformer, inputs: Inputs) -> Inputs:
    outputs: list[Input | None] = [None] * max(at.stop for at in step.output_indices_.values())
    for name, inner, _ in step.transformers_:
        if columns := step._transformer_to_input_indices[name]:
            place = range(len(outputs))[step.output_indices_[name]]
            for at, one in zip(place, follow(inner, _take(inputs, columns)), strict=False):
                outputs[at] = one
    return outputs


def _follow_imputer(step: SimpleImputer, inputs: Inputs) -> Inputs:
    marker = step.missing_values
    for one in filter(None, inputs):
        if marker is None or isinstance(marker, str):
            one.known.append(marker)
            one.dtype = np.dtype(object)
        one.imputed = marker != marker
        if step.strategy == "constant" and step._fit_dtype.kind == "f":
            one.filled_as = step._fit_dtype
    kept = step.keep_empty_features | (step.statistics_ == step.statistics_)  # None is a value
    return _take(inputs, np.flatnonzero(kept))


def _inner(step: Any) -> Iterator[tuple[Any, Any]]:
    """Fitted estimators within this one, each with the columns that it gets if not all."""
    if isinstance(step, FeatureUnion):
        yield from ((inner, None) for _, inner in step.transformer_list)
    fields = vars(step)
    for name in ("estimator",) if type(step).__name__ in WRAPPERS else INNER:
        found = fields.get(name)
        for at, inner in enumerate(found if isinstance(found, list) else [found]):
            if "views_" in fields:
                yield inner, list(map(list(step.feature_names_in_).index, step.views_[at]))
            elif hasattr(inner, "__dict__"):
                yield (
                    inner,
                    step.estimators_features_[at] if "estimators_features_" in fields else None,
                )


def _take(inputs: Inputs, columns: Any) -> Inputs:
    return [inputs[at] if at < len(inputs) else None for at in columns]
