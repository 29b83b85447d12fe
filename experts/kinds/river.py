"""River models from a spec: here its regressors and classifiers, which learn from outcomes."""

from dataclasses import astuple
from typing import Any

import numpy as np
from river import base, compose

from experts import specs
from experts.kinds import river_snapshot, river_spec
from experts.kinds.river_detector import Detector
from experts.kinds.river_outliers import Range
from experts.kinds.river_rows import LARGEST, Rows
from experts.protocol import Column, FeatureError, Features, Floats, Learning, ModelError, Output

FIELDS: dict[str, Any] = {"model": None, "features": [], "text": [], "classes": []}


class Learner:
    changes_on_see = False

    def __init__(self, steps: list[Any], rows: Rows, classes: tuple[str, ...]) -> None:
        self._model: Any = compose.Pipeline(*steps) if len(steps) > 1 else steps[0]
        self._learned: set[str] = set()  # the features it has met
        self._spare: Any = None  # a copy of the model, for rows with other features
        self._range, self._rows = Range(), rows
        self.features, self.example = rows.names, rows.example
        classifies = isinstance(steps[-1], base.Classifier)
        self.output: Output = "probabilities" if classifies else "number"
        self.classes = classes if classifies else ()
        if len(self.classes) > 2 and not steps[-1]._multiclass:
            raise ModelError(
                f"{type(steps[-1]).__name__} knows two classes, not {len(classes)}: use "
                "linear_model.SoftmaxRegression, or wrap it in multiclass.OneVsRestClassifier"
            )
        # River's binary models want booleans. Unlike names, these and integers also hash alike
        # in every process, which keeps the order of river's sets.
        label = bool if len(self.classes) == 2 else int
        self._labels = {name: label(index) for index, name in enumerate(self.classes)}

    @property
    def untaught(self) -> bool:
        return not self._learned

    def advise(self, features: Features) -> Floats:
        rows = self._rows(features)
        model = self._model
        if self.untaught:
            width = () if self.output == "number" else (len(self._known_labels()),)
            return np.full((len(rows), *width), np.nan)
        if not all(map(self._learned.issuperset, rows)):
            if self._spare is None:  # river notes a new feature even while it predicts
                self._spare = river_snapshot.copy(model)
            model = self._spare
        if self.output == "number":
            numbers = np.array([model.predict_one(row) for row in rows], np.float64)
            return np.where(np.isfinite(numbers), numbers, np.nan)
        labels = self._known_labels().values()
        answers = map(model.predict_proba_one, rows)
        shares = np.array([[answer.get(label, 0.0) for label in labels] for answer in answers])
        shares = shares.reshape(len(rows), len(labels))
        shares[~shares.any(axis=1)] = np.nan  # it has no opinion yet
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    see = advise

    def learn(self, features: Features, outcomes: Column) -> None:
        rows = self._rows(features)
        if len(rows) != len(outcomes):
            raise FeatureError(f"there are {len(rows)} rows, but {len(outcomes)} outcomes")
        targets = np.asarray(outcomes, np.float64 if self.output == "number" else object).tolist()
        if self.output == "probabilities":
            labels = self._known_labels()
            for name in set(targets):
                specs.require_known(str(name), labels, "one of the model's classes")
            targets = [labels[str(name)] for name in targets]
        self._spare = None
        for row, target in zip(rows, targets, strict=True):
            if row and abs(target) <= LARGEST and (self.classes or self._range.admits(target)):
                self._learned.update(row)
                self._model.learn_one(row, target)

    def snapshot(self) -> bytes:
        return river_snapshot.save((self._model, sorted(self._learned), *astuple(self._range)))

    def restore(self, snapshot: bytes) -> None:
        self._model, learned, *outcomes = river_snapshot.read(snapshot)
        self._learned, self._range, self._spare = set(learned), Range(*outcomes), None

    def _known_labels(self) -> dict[str, Any]:
        if not self._labels:
            raise ModelError('a river classifier needs "classes", from its spec or its pool')
        return self._labels


def load(data: bytes, classes: tuple[str, ...]) -> Learning:
    spec = specs.read(data, FIELDS)
    steps = river_spec.build(spec["model"], spec["text"])
    rows = Rows(spec["features"], spec["text"], river_spec.selected(steps[0]))
    *transformers, last = steps
    for step in transformers:
        if not hasattr(step, "transform_one"):
            raise ModelError(f"{type(step).__name__} is no transformer, so it can only come last")
    if isinstance(last, base.Classifier | base.Regressor):
        return Learner(steps, rows, tuple(spec["classes"]) or classes)
    if isinstance(last, base.AnomalyDetector | base.SupervisedAnomalyDetector):
        return Detector(transformers, last, rows)
    raise ModelError(
        f"the last step must be a regressor, a classifier or a detector, not {type(last).__name__}"
    )
