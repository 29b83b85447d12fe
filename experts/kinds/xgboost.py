"""XGBoost tree boosters, from their JSON and UBJSON formats.

XGBoost trusts its files, so it is given a copy that was read and checked here.
"""

import json
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost

from experts.columns import Matrix, both_classes, class_names, positions
from experts.kinds import ubjson
from experts.protocol import Features, Floats, ModelError, Output
from experts.trees import check_tree, require, require_within

NOTES = "onlinesvc"  # the attribute for what the format leaves out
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
        notes = json.loads(attributes.get(NOTES, "{}"))
        self.features = tuple(learner.get("feature_names", ())) or positions(count)
        require(len(self.features) == count, "feature names are missing")
        stored = forest.pop("cats", {}).get("enc", [])
        categories = _categories(stored, self.features, notes.get("categories", {}))
        self._matrix = Matrix(self.features, categories)
        self._missing = notes.get("missing", np.nan)
        # After early stopping, the scikit-learn interface predicts with the best round.
        best = attributes.get("best_iteration", -1) if "scikit_learn" in attributes else -1
        self._rounds = (0, int(best) + 1)

        objective = learner["objective"]
        objective["name"] = TWINS.get(objective["name"], objective["name"])
        self.output: Output = OUTPUTS.get(objective["name"].partition(":")[0], "number")
        if objective["name"] == "binary:logitraw":
            self.output = "score"
        elif objective["name"] == "reg:logistic" and (classes or notes.get("classifier")):
            self.output = "probabilities"
        self.classes: tuple[str, ...] = ()
        if self.output == "probabilities":
            self.classes = class_names(range(max(width, 2)), classes)

        learner.update(attributes={}, feature_names=[], feature_types=[])
        self._booster = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
        self._booster.set_param({"nthread": 1})

    def advise(self, features: Features) -> Floats:
        rows = self._matrix(features).T
        if not len(rows):
            return self.predict(np.zeros((1, len(self.features))))[:0]
        return self.predict(np.ascontiguousarray(rows.clip(-LARGEST, LARGEST), np.float32))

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
    return XGBoost(ubjson.loads(data) if data.startswith(b"{L") else json.loads(data), classes)


def dump(model: Any, **notes: Any) -> bytes:
    if isinstance(model, xgboost.Booster):
        booster = model.copy()
    else:
        booster = model.get_booster().copy()
        booster.set_attr(scikit_learn="{}")
        notes["classifier"] = isinstance(model, xgboost.XGBClassifier)
        if model.missing is not None:
            notes["missing"] = float(model.missing)
    booster.set_attr(**{NOTES: json.dumps(notes)})
    return bytes(booster.save_raw("ubj"))


def _categories(
    stored: list[dict[str, Any]], names: tuple[str, ...], given: dict[str, Any]
) -> dict[str, list[Any]]:
    categories = dict(given)
    for name, column in zip(names, stored, strict=False):
        values = [] if name in given else column["values"]
        if "offsets" in column and values:
            if not all(0 <= byte < 128 for byte in values):
                raise ModelError(
                    f'XGBoost does not store the categories of "{name}" intact, as they are not '
                    f'ASCII. Save it with experts.dump(model, categories={{"{name}": [...], ...}})'
                )
            values = [bytes(values[a:b]).decode() for a, b in pairwise(column["offsets"])]
        if values:
            categories[name] = values
    return categories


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
