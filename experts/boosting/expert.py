"""The models of this package as hosted experts."""

from typing import Any

import numpy as np

from experts.boosting.abstaining import AbstainingAverage
from experts.boosting.cascade import Cascade
from experts.boosting.cotraining import CoTraining
from experts.boosting.files import from_json, to_json
from experts.boosting.model import TableModel
from experts.columns import class_names
from experts.protocol import Features, Floats, ModelError, Output


class BoostedExpert:
    def __init__(self, model: Any, classes: tuple[str, ...]) -> None:
        columns = (model.model_ if isinstance(model, Cascade) else model).columns_
        self.features: tuple[str, ...] = columns.names
        self.example = columns.example
        self.output: Output = "number"
        self.classes: tuple[str, ...] = ()
        self._advise = model.predict
        if hasattr(model, "classes_"):
            self.output = "probabilities"
            self.classes = class_names(model.classes_.tolist(), classes)
            abstains = isinstance(model, AbstainingAverage)
            self._advise = model.advise if abstains else model.predict_proba

    def advise(self, features: Features) -> Floats:
        with np.errstate(all="ignore"):  # what has no finite answer is asleep
            advice = self._advise(features)
        return np.where(np.isfinite(advice), advice, np.nan)


def load(data: bytes, classes: tuple[str, ...]) -> BoostedExpert:
    return BoostedExpert(from_json(data), classes)


def dump(model: Any) -> bytes:
    if isinstance(model, CoTraining):  # its learners may be any of scikit-learn's
        from experts.kinds import sklearn

        return sklearn.dump(model)
    if not isinstance(model, TableModel | Cascade):
        raise ModelError("give the fitted model or its file, not an expert that was loaded from it")
    return to_json(model).encode()
