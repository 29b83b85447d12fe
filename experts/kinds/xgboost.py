"""XGBoost tree boosters, from their JSON and UBJSON formats.

XGBoost trusts its files, so it is given a copy that was read and checked here.
"""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost

from experts.classes import bare_labels, both_classes, class_names
from experts.columns import Matrix, positions
from experts.kinds import ubjson
from experts.notes import KEY, Notes, in_fields
from experts.protocol import Features, Floats, ModelError, Output
from experts.trees import check_tree, require, require_within

OUTPUTS: dict[str, Output] = {"binary": "probabilities", "multi": "probabilities", "rank": "score"}
# These objectives fit the same trees as their twins, which report probabilities.
TWINS = {"multi:softmax": "multi:softprob"}
PER_NODE = (
    "base_weights", "default_left", "left_children", "loss_changes", "parents", "right_children",
    "split_conditions", "split_indices", "split_type", "sum_hessian",
)  # fmt: skip
LARGEST = float(np.finfo(np.float32).max)


class XGBoost:
    def __init__(self, document: dict[str, Any], classes: tuple[str, ...]) -> None:
        learner = document["learner"]
        sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
        count, width = int(sizes["num_feature"]), max(int(sizes["num_class"]), 1)
        if booster["name"] not in ("gbtree", "dart") or int(sizes.get("num_target", 1)) != 1:
            raise ModelError("only XGBoost's tree boosters with one target are supported")
        require(0 < count <= 1 << 20, "the number of features is out of range")
        forest = (booster["gbtree"] if booster["name"] == "dart" else booster)["model"]
        _check_forest(forest, count, width)
        if booster["name"] == "dart":
            require(len(booster["weight_drop"]) == len(forest["trees"]), "trees lack weights")

        attributes = learner["attributes"]
        notes = in_fields(attributes)
        self.features = tuple(learner.get("feature_names", ())) or positions(count)
        require(len(self.features) == count, "feature names are missing")
        stored = forest.pop("cats", {}).get("enc", [])
        categories = _categories(stored, self.features, notes.get("categories", {}))
        self._matrix = Matrix(self.features, categories)
        types = zip(
            learner.get("feature_names", ()), learner.get("feature_types", ()), strict=False
        )
        self._uncoded = [name for name, type_ in types if type_ == "c" and name not in categories]
        self._missing = notes.get("missing", np.nan)
        # After early stopping, the scikit-learn interface predicts with the best round.
        best = attributes.get("best_iteration", -1) if "scikit_learn" in attributes else -1
        self._rounds = (0, int(best) + 1)

        objective = learner["objective"]
        objective["name"] = TWINS.get(objective["name"], objective["name"])
        self.output: Output = OUTPUTS.get(objective["name"].partition(":")[0], "number")
        if objective["name"] == "binary:logitraw":
            self.output = "score"
        elif objective["name"] == "reg:logistic" and (
            classes or notes.get("classifier") or "class_names" in notes
        ):
            self.output = "probabilities"
        self.classes: tuple[str, ...] = ()
        if self.output == "probabilities":
            labels = range(max(width, 2))
            self.classes = class_names(labels, classes, notes)
            self.labels = bare_labels(labels, notes)

        learner.update(attributes={}, feature_names=[], feature_types=[])
        self._booster = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
        self._booster.set_param({"nthread": 1})

    def advise(self, features: Features) -> Floats:
        rows = self._matrix(features).T
        if not len(rows):
            return self.predict(np.zeros((1, len(self.features))))[:0]
        rows = np.where(rows == self._missing, np.nan, rows.clip(-LARGEST, LARGEST))
        return self.predict(np.ascontiguousarray(rows, np.float32))

    def faults(self) -> Iterator[str]:
        yield from self._matrix.faults()
        for name in self._uncoded:
            yield _unrecorded(name, "as in files from before XGBoost 3.1")

    def predict(self, rows: Any) -> Floats:
        """Advice from a dense or sparse matrix of (rows, features)."""
        if rows.shape[1] != len(self.features):
            raise ModelError(f"XGBoost needs {len(self.features)} columns, not {rows.shape[1]}")
        found = self._booster.inplace_predict(
            rows, iteration_range=self._rounds, missing=self._missing, validate_features=False
        )
        advice = np.asarray(found, np.float64)
        return (
            both_classes(advice) if self.output == "probabilities" and found.ndim == 1 else advice
        )


def load(data: bytes, classes: tuple[str, ...]) -> XGBoost:
    return XGBoost(ubjson.or_json(data), classes)


def dump(model: Any, notes: Notes) -> bytes:
    if isinstance(model, xgboost.Booster):
        booster = model.copy()
    else:
        booster = model.get_booster().copy()
        booster.set_attr(scikit_learn="{}")
        if isinstance(model, xgboost.XGBClassifier):
            notes = notes | {"classifier": True, "fitted": True}
        if model.missing is not None and not np.isnan(model.missing):
            notes = {"missing": float(model.missing)} | notes
    booster.set_attr(**{KEY: json.dumps(in_fields(booster.attributes()) | notes)})
    return bytes(booster.save_raw("ubj"))


def _categories(
    stored: list[dict[str, Any]], names: tuple[str, ...], given: dict[str, Any]
) -> dict[str, list[Any]]:
    if not isinstance(given, dict):
        raise ModelError("for XGBoost, categories must give the values of each column, in order")
    categories = dict(given)
    for name, column in zip(names, stored, strict=False):
        if name in given:
            continue
        values = column["values"]
        if "offsets" in column:
            if not all(0 <= byte < 128 for byte in values):
                raise ModelError(_unrecorded(name, "since they are not ASCII"))
            values = [bytes(values[a:b]).decode() for a, b in pairwise(column["offsets"])]
        if values:
            categories[name] = values
    return categories


def _unrecorded(name: str, why: str) -> str:
    return (
        f'the model does not record the categories of "{name}", {why}. '
        f'Push it with categories={{"{name}": [...], ...}}, in the order of their codes'
    )


def _check_forest(forest: dict[str, Any], features: int, width: int) -> None:
    trees = forest["trees"]
    count = int(forest["gbtree_model_param"]["num_trees"])
    require(width <= count == len(trees) == len(forest["tree_info"]), "trees are missing")
    require([tree["id"] for tree in trees] == list(range(count)), "trees are out of order")
    require_within(forest["tree_info"], width, "a tree's class")
    rounds = forest.get("iteration_indptr", [0, count])
    require(rounds == sorted(rounds) and (rounds[0], rounds[-1]) == (0, count), "rounds overlap")
    for tree in trees:
        _check(tree, features)


def _check(tree: dict[str, Any], features: int) -> None:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise ModelError('XGBoost\'s multi_strategy="multi_output_tree" is not supported')
    nodes = int(tree["tree_param"]["num_nodes"])
    require(all(len(tree[key]) == nodes for key in PER_NODE), "a tree lacks nodes")
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    split = left != -1
    check_tree(left[split], right[split], np.array(tree["split_indices"])[split], nodes, features)
    require((right[~split] == -1).all(), "a leaf has a child")
    # XGBoost finds the right child by adding one to the left.
    require((right[split] == left[split] + 1).all(), "a tree's children are not neighbours")
    require_within(tree["parents"][1:], nodes, "a tree's parent index")
    require(np.isfinite(np.array(tree["split_conditions"])[~split]).all(), "a leaf is not finite")

    require_within(tree["split_type"], 2, "a split type")
    categorical = np.flatnonzero(tree["split_type"]).tolist()
    starts, sizes = tree["categories_segments"], tree["categories_sizes"]
    require(tree["categories_nodes"] == categorical, "a tree lacks category sets")
    require(len(starts) == len(sizes) == len(categorical), "a tree lacks category sets")
    require_within([*starts, *sizes, *np.add(starts, sizes)], len(tree["categories"]) + 1, "a set")
    require_within(tree["categories"], 1 << 24, "a category")
