"""The JSON format of the models that are sums of rounds. Reading checks every field."""

import json
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from experts.boosting.abstaining import AbstainingAverage
from experts.boosting.adaboost import AdaBoost
from experts.boosting.adtree import AlternatingTree
from experts.boosting.cascade import Cascade, Stage
from experts.boosting.columns import Columns
from experts.boosting.forest import Forest
from experts.boosting.gradient import GradientClassifier, GradientRegressor
from experts.boosting.rules import Rule, Rules
from experts.protocol import Floats, ModelError
from experts.trees import require

VERSION = 1
LARGEST = 1e150  # of a value; sums and products of these stay finite

# Each method's class, and the numbers that it needs beside its trees. None is negative.
METHODS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "adtree": (AlternatingTree, ("scale",)),
    "adaboost": (AdaBoost, ("scale",)),
    "gbm": (GradientClassifier, ("scale",)),
    "gbm-regression": (GradientRegressor, ()),
    "abstaining": (AbstainingAverage, ("eta", "threshold", "doubt")),
}

T = TypeVar("T")


def to_json(model: Any) -> str:
    """A fitted model as text."""
    check_is_fitted(model)
    if isinstance(model, Cascade):
        stages = [stage._asdict() for stage in model.stages_]
        cascade = {"positive": model.positive_, "recall": model.recall, "stages": stages}
        document = _document(model.model_) | {"cascade": cascade}
    else:
        document = _document(model)
    return json.dumps(document, allow_nan=False, default=lambda array: array.tolist())


def from_json(text: str | bytes) -> Any:
    """The fitted model that `to_json` wrote. It predicts as before; its settings are not kept."""
    try:
        document = json.loads(text)
        if document["version"] != VERSION:
            found = f"{document['version']!r:.20}"
            raise ModelError(f"the model has format version {found}; this release reads {VERSION}")
        model = _model(document)
        return _cascade(model, document["cascade"]) if "cascade" in document else model
    except ModelError:
        raise
    except KeyError as error:
        raise ModelError(f"the model is corrupt: it lacks {error!s:.80}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ModelError(f"the model is corrupt: {error!s:.200}") from None


def _document(model: Any) -> dict[str, Any]:
    method = next(name for name, (kind, _) in METHODS.items() if isinstance(model, kind))
    columns, ensemble = model.columns_, model.ensemble_
    pairs = zip(columns.names, columns.categories, strict=True)
    document = {
        "kind": "boosted",
        "version": VERSION,
        "method": method,
        "features": columns.names,
        "categories": {name: known for name, known in pairs if known is not None},
        "classes": getattr(model, "classes_", []),
        **{name: getattr(model, f"{name}_") for name in METHODS[method][1]},
        "root": ensemble.root,
    }
    if isinstance(ensemble, Forest):
        return document | {"factor": ensemble.factor, "lightgbm": ensemble.text}
    return document | {"rounds": [[_entry(r, columns) for r in rs] for rs in ensemble.by_round]}


def _entry(rule: Rule, columns: Columns) -> dict[str, Any]:
    known = columns.categories[rule.feature]
    test = {"equals": known[int(rule.cut)]} if known and rule.equals else {"at_most": rule.cut}
    where = {"under": rule.under, "feature": columns.names[rule.feature]}
    return where | test | {"gap": rule.gap, "yes": rule.yes, "no": rule.no}


def _model(document: dict[str, Any]) -> Any:
    require(document["method"] in METHODS, "its method is unknown")
    kind, numbers = METHODS[document["method"]]
    model, names = kind(), _distinct(document["features"], "features")
    require(names and all(isinstance(name, str) for name in names), "its features need names")
    lists = _typed(document["categories"], dict).items()
    categories = {name: _distinct(known, "categories") for name, known in lists}
    model._set_columns(Columns(tuple(names), categories))
    for name in numbers:
        setattr(model, f"{name}_", _number(document[name]))
        require(document[name] > 0 or (name, document[name]) == ("threshold", 0), f"{name} is low")

    outputs = 1
    if kind is not GradientRegressor:
        model.classes_ = np.array(_distinct(document["classes"], "classes"))
        require(len(set(model.classes_)) == len(document["classes"]) > 1, "it lacks classes")
        if len(model.classes_) > 2 or kind is AbstainingAverage:
            outputs = len(model.classes_)
    root = _values(document["root"], outputs)
    if kind in (GradientClassifier, GradientRegressor):
        text, factor = _typed(document["lightgbm"], str), _number(document["factor"])
        model.ensemble_ = Forest(text, len(names), root, factor)
    else:
        model.ensemble_ = Rules(root, _rounds(document["rounds"], model.columns_, outputs))
    if kind is AbstainingAverage:
        votes = [root, *(side for rule in model.ensemble_.rules for side in (rule.yes, rule.no))]
        require(np.min(votes) >= 0, "a vote is negative")
    return model


def _rounds(rounds: Any, columns: Columns, outputs: int) -> list[list[Rule]]:
    features = {name: index for index, name in enumerate(columns.names)}
    read: list[list[Rule]] = []
    nodes = 1
    for entries in _typed(rounds, list):
        read.append([])
        for entry in _typed(entries, list):
            under, feature, equals = entry["under"], features[entry["feature"]], "equals" in entry
            require(0 <= _typed(under, int) < nodes, "a rule hangs under no earlier node")
            require(entry["gap"] in ("yes", "no", "neither"), "a gap goes nowhere")
            known = columns.categories[feature]
            if equals:
                cut = float((known or []).index(entry["equals"]))
            else:
                cut = _number(entry["at_most"], np.inf)
                require(known is None or entry["gap"] != "neither", "categories have no order")
            values = _values(entry["yes"], outputs), _values(entry["no"], outputs)
            read[-1].append(Rule(under, feature, equals, cut, entry["gap"], *values))
            nodes += 2
    return read


def _cascade(model: Any, fields: Any) -> Cascade:
    require(hasattr(model, "scale_") and len(model.classes_) == 2, "a cascade needs two classes")
    require(_typed(fields["positive"], int) in (0, 1), "the positive class is out of range")
    cascade = Cascade(model, _number(fields["recall"]))
    cascade.model_, cascade.positive_ = model, fields["positive"]
    cascade.stages_ = [
        Stage(_typed(stage["rounds"], int), _number(stage["floor"]), _number(stage["score"]))
        for stage in _typed(fields["stages"], list)
    ]
    stops = [0, *(stage.rounds for stage in cascade.stages_), max(model.ensemble_.rounds, 1)]
    require(len(stops) < 100 and stops == sorted(set(stops)), "the stages are out of order")
    return cascade


def _typed(value: Any, kind: type[T]) -> T:
    require(type(value) is kind, f"{value!r:.40} is not of the type {kind.__name__}")
    typed: T = value
    return typed


def _number(value: Any, limit: float = LARGEST) -> float:
    require(type(value) in (int, float) and abs(value) < limit, f"{value!r:.40} is no fit number")
    return float(value)


def _values(values: Any, outputs: int) -> Floats:
    require(len(_typed(values, list)) == outputs, "a node has the wrong number of values")
    return np.array([_number(value) for value in values])


def _distinct(values: Any, what: str) -> list[Any]:
    plain = all(isinstance(value, str | int | float) for value in _typed(values, list))
    require(plain and len(set(values)) == len(values), f"its {what} are not distinct names")
    return list(values)
