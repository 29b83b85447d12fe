"""Read and check LightGBM's text format.

LightGBM trusts its files. It is given only the fields checked here, written out afresh.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experts.protocol import ModelError
from experts.trees import check_tree, require, require_within

Tree = dict[str, NDArray[Any]]

THREADED_ROWS = 2000  # for LightGBM; below this, starting threads costs more than it saves
REALS = ("threshold", "leaf_value", "leaf_const", "leaf_coeff")
SPLITS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
CATEGORIES = ("cat_boundaries", "cat_threshold")
LINEAR = ("leaf_const", "num_features", "leaf_features", "leaf_coeff")
FIELDS = ("num_leaves", "num_cat", "is_linear", "leaf_value", *SPLITS, *CATEGORIES, *LINEAR)


class Text(NamedTuple):
    header: dict[str, str]
    trees: list[Tree]
    footer: str

    @property
    def features(self) -> int:
        return int(self.header["max_feature_idx"]) + 1

    @property
    def width(self) -> int:
        """Trees in each round: one for each class if there are more than two."""
        return int(self.header["num_class"])

    @property
    def objective(self) -> str:
        return self.header.get("objective", "").partition(" ")[0]

    def checked(self) -> str:
        lines = [
            "tree",
            f"num_class={self.width}",
            "label_index=0",
            f"max_feature_idx={self.features - 1}",
            "feature_names=" + " ".join(f"x{index}" for index in range(self.features)),
            "feature_infos=" + " ".join(["none"] * self.features),
        ]
        if self.objective:
            lines.append(f"objective={self.header['objective']}")
        if "average_output" in self.header:
            lines.append("average_output")
        for index, tree in enumerate(self.trees):
            lines.append(f"\nTree={index}")
            lines += [f"{key}={' '.join(map(str, tree[key].tolist()))}" for key in tree]
        return "\n".join([*lines, "", "end of trees", ""])


def parse(content: str) -> Text:
    body, end, footer = content.replace("\r\n", "\n").partition("\nend of trees")
    # The categories come last, after the parameters.
    whole = ("\nparameters:" in footer) == ("\nend of parameters" in footer)
    require(end and whole, "the LightGBM file is cut short")
    header, *blocks = map(_fields, body.split("\nTree="))
    text = Text(header, [_tree(block) for block in blocks], footer)
    if header.get("version") not in ("v2", "v3", "v4"):
        raise ModelError(f"LightGBM's format {header.get('version')!s:.20} is not supported")
    require(len(header["feature_names"].split(" ")) == text.features, "feature names are missing")
    require(text.width > 0 and blocks and len(blocks) % text.width == 0, "trees are missing")
    _check_objective(text)
    for tree in text.trees:
        _check(tree, text.features)
    return text


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _tree(fields: dict[str, str]) -> Tree:
    return {
        key: np.array(fields[key].split(), np.float64 if key in REALS else np.int64)
        for key in FIELDS
        if key in fields
    }


def _check_objective(text: Text) -> None:
    objective = text.header.get("objective", "")
    require(re.fullmatch(r"[\w :.+-]*", objective), "the objective is malformed")
    if text.objective.startswith("multiclass"):
        counts = re.findall(r"num_class:(\S*)", objective)
        require(counts == [str(text.width)], "the numbers of classes disagree")
    else:
        # LightGBM reads the name after any spaces, so a name must come first.
        require(not objective or (text.objective and text.width == 1), "the objective is malformed")


def _check(tree: Tree, features: int) -> None:
    leaves, sets = tree["num_leaves"].item(), tree["num_cat"].item()
    require(len(tree["leaf_value"]) == leaves, "a tree lacks leaves")
    require(all(len(tree[key]) == leaves - 1 for key in SPLITS), "a tree lacks splits")
    require(np.isfinite(tree["leaf_value"]).all(), "a leaf is not finite")
    require(not np.isnan(tree["threshold"]).any(), "a threshold is not a number")
    require_within(tree["decision_type"], 12, "a decision type")
    children = np.array([tree["left_child"], tree["right_child"]])
    require(children.max(initial=-1) < leaves - 1, "a tree's child index is out of range")
    left, right = np.where(children < 0, leaves - 1 + ~children, children)  # ~i means leaf i
    check_tree(left, right, tree["split_feature"], 2 * leaves - 1, features)

    require_within(tree["threshold"][tree["decision_type"] & 1 == 1], sets, "a category set")
    if sets:
        bounds = tree["cat_boundaries"]
        require(len(bounds) == sets + 1 > 1, "a tree lacks category sets")
        require(bounds[-1] == len(tree["cat_threshold"]), "a tree lacks category sets")
        require_within(bounds, bounds[-1] + 1, "a category set")
    if "is_linear" in tree and tree["is_linear"].item():
        terms = tree["num_features"]
        require(len(terms) == len(tree["leaf_const"]) == leaves, "a tree lacks linear leaves")
        require_within(terms, features + 1, "the size of a linear leaf")
        require(
            terms.sum() == len(tree["leaf_features"]) == len(tree["leaf_coeff"]),
            "a linear leaf lacks terms",
        )
        require_within(tree["leaf_features"], features, "a linear leaf's feature index")
