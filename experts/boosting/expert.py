"""The models of this package as hosted experts."""

import json
from copy import copy
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from experts.boosting.abstaining import AbstainingAverage
from experts.boosting.cascade import Cascade
from experts.boosting.cotraining import CoTraining
from experts.boosting.files import from_json, to_json
from experts.boosting.model import TableModel
from experts.classes import bare_labels, class_names
from experts.notes import Notes, added, in_fields
from experts.protocol import Features, Floats, ModelError, Output


class BoostedExpert:
    def __init__(self, model: Any, classes: tuple[str, ...], notes: Notes) -> None:
        columns = (model.model_ if isinstance(model, Cascade) else model).columns_
        self.features: tuple[str, ...] = columns.names
        self.example, self.faults = columns.example, columns.faults
        self.output: Output = "number"
        self.classes: tuple[str, ...] = ()
        self._advise = model.predict
        if hasattr(model, "classes_"):
            self.output = "probabilities"
            self.classes = class_names(model.classes_.tolist(), classes, notes)
            self.labels = bare_labels(model.classes_.tolist(), notes)
            abstains = isinstance(model, AbstainingAverage)
            self._advise = model.advise if abstains else model.predict_proba
        for _ in range(2):  # what is built on first use must not count against a deadline
            self.advise(self.example(1))

    def advise(self, features: Features) -> Floats:
        with np.errstate(all="ignore"):  # what has no finite answer is asleep
            advice = self._advise(features)
        return np.where(np.isfinite(advice), advice, np.nan)


def load(data: bytes, classes: tuple[str, ...]) -> BoostedExpert:
    return BoostedExpert(from_json(data), classes, in_fields(json.loads(data)))


def dump(model: Any, notes: Notes) -> bytes:
    if isinstance(model, CoTraining):  # its learners may be any of scikit-learn's
        from experts.kinds import sklearn

        check_is_fitted(model)
        return sklearn.dump(copy(model).set_params(views=model.views_), notes)  # as plain lists
    if not isinstance(model, TableModel | Cascade):
        raise ModelError("give the fitted model or its file, not an expert that was loaded from it")
    return added("boosted", to_json(model).encode(), notes | {"fitted": True})
