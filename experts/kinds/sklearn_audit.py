"""What a skops file may hold, and checks on the indices that native code will follow.

This is stricter than skops, which trusts every estimator: some of those read files, and others
hand arrays to native code unchecked.
"""

import inspect
import io
import json
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn._loss import _loss, link, loss
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.linear_model import _sgd_fast
from sklearn.tree._tree import Tree
from sklearn.utils import all_estimators

from experts.protocol import ModelError
from experts.trees import check_tree, require, require_within

# The public estimators of these packages of scikit-learn.
PACKAGES = frozenset({
    "calibration", "compose", "decomposition", "discriminant_analysis", "dummy", "ensemble",
    "feature_extraction", "feature_selection", "frozen", "impute", "isotonic",
    "kernel_approximation", "linear_model", "multiclass", "naive_bayes", "neural_network",
    "pipeline", "preprocessing", "tree",
})  # fmt: skip
# And these, by full name. To allow a class, add a line.
TYPES = frozenset({
    "experts.boosting.cotraining.CoTraining",
    "functools.partial",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.model_selection._split.TimeSeriesSplit",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.svm._classes.LinearSVC",
    "sklearn.svm._classes.LinearSVR",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
})  # fmt: skip
PLAIN = ("bool", "bytes", "dict", "float", "int", "list", "object", "set", "slice", "str", "tuple")
NUMPY = ("ndarray", "dtype", "ma.MaskedArray", "random.mtrand.RandomState", "number")
FUNCTIONS = ("abs", "absolute", "exp", "expm1", "log", "log10", "log1p", "log2", "sqrt", "square")
# skops builds these nodes by calling whatever they name, or by looking up any attribute.
FORBIDDEN_NODES = frozenset({"ConstructorFromReduceNode", "MethodNode", "OperatorFuncNode"})
MAX_UNPACKED = 1 << 30


def read_schema(data: bytes) -> tuple[list[str], set[str]]:
    """The types that the file names, if all are allowed, and the versions that saved them."""
    names, versions = set(), set()

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__loader__"), str):
            name = f"{node.get('__module__')}.{node.get('__class__')}"
            if name not in _allowed() or node["__loader__"] in FORBIDDEN_NODES:
                raise ModelError(_refusal(name))
            names.add(name)
        if isinstance(version := node.get("_sklearn_version"), dict):
            versions.add(str(json.loads(version["content"])))
        return {"content": node["content"]} if node.get("is_json") else {}

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED:
            raise ModelError(f"the file unpacks to {size:,} bytes; the limit is {MAX_UNPACKED:,}")
        if "schema.json" not in archive.namelist():
            raise ModelError("this zip file is not a skops file")
        json.loads(archive.read("schema.json"), object_hook=note)
    return sorted(names), versions


def checked_parts(model: Any) -> list[Any]:
    """Every object within the model, checked, and set to predict in the caller's thread."""
    parts = list(_walk(model))
    for part in parts:
        fields = getattr(part, "__dict__", {})
        methods = (inspect.getattr_static(type(part), name, None) for name in fields)
        require(not any(map(inspect.isfunction, methods)), "an attribute hides a method")
        if sparse.issparse(part):
            part.check_format(full_check=True)
        elif isinstance(part, BaseHistGradientBoosting):
            _check_histogram_trees(part)
        elif isinstance(part, BaseGradientBoosting):
            _check_stages(part)
        if "tree_" in fields:
            _check_tree(part.tree_, part.n_features_in_)
        if hasattr(part, "build_analyzer") and fields.get("input") != "content":
            raise ModelError('a vectoriser must have input="content": it may not read files')
        if "n_jobs" in fields:
            part.n_jobs = None
        if "verbose" in fields:
            part.verbose = 0
    return parts


@cache
def _allowed() -> frozenset[str]:
    types = [cls for _, cls in all_estimators() if cls.__module__.split(".")[1] in PACKAGES]
    types += set(np.sctypeDict.values())
    for module, bases in [
        (loss, loss.BaseLoss),
        (link, (link.BaseLink, link.Interval)),
        (_loss, (_loss.CyLossFunction, _loss.CyHalfMultinomialLoss)),
        (_sgd_fast, _loss.CyLossFunction),
    ]:
        types += [c for c in vars(module).values() if isinstance(c, type) and issubclass(c, bases)]
    return TYPES.union(
        (f"{cls.__module__}.{cls.__name__}" for cls in types),
        (f"builtins.{name}" for name in PLAIN),
        (f"numpy.{name}" for name in NUMPY + FUNCTIONS),
        ["numpy.random._generator.Generator"],
    )


def _refusal(name: str) -> str:
    if name.startswith(("lightgbm.", "xgboost.")):
        return (
            f"the skops file holds {name:.120}. Push the fitted object itself, with LightGBM or "
            "XGBoost alone or as the last step of a pipeline"
        )
    return f"the model holds {name:.120}, which is not among the types allowed in a skops file"


def _walk(model: Any) -> Iterator[Any]:
    stack, seen = [model], set()
    while stack:
        part = stack.pop()
        if id(part) in seen or isinstance(part, str | int | float | type):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, dict):
            stack += part.values()
        elif isinstance(part, list | tuple | set):
            stack += part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            stack += list(part.flat)
        elif isinstance(part, partial):
            stack += [part.func, part.args, part.keywords]
        stack += getattr(part, "__dict__", {}).values()


def _check_tree(tree: Any, features: int) -> None:
    require(isinstance(tree, Tree) and 0 < tree.node_count == tree.capacity, "a tree lacks nodes")
    split = tree.children_left != -1
    left, right = tree.children_left[split], tree.children_right[split]
    check_tree(left, right, tree.feature[split], tree.node_count, features)


def _check_stages(model: Any) -> None:
    if model.init_ != "zero" and not isinstance(model.init_, DummyClassifier | DummyRegressor):
        raise ModelError("gradient boosting that starts from another estimator is not supported")
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    require(model.estimators_.shape[1:] == start.shape[1:], "the numbers of classes disagree")
    for stage in model.estimators_.flat:
        _check_tree(stage.tree_, model.n_features_in_)


def _check_histogram_trees(model: Any) -> None:
    prepare = model._preprocess_X

    def prepare_all_columns(rows: Any, **options: Any) -> Any:
        rows = prepare(rows, **options)
        require(rows.shape[1] == model.n_features_in_, "the numbers of features disagree")
        return rows

    model._preprocess_X = prepare_all_columns
    require(not getattr(model, "_in_fit", False), "it was saved while being fitted")
    categorical = np.asarray(model._bin_mapper.is_categorical_, bool)
    require(len(categorical) == model.n_features_in_, "the numbers of features disagree")
    for index in np.flatnonzero(categorical):
        require_within(model._bin_mapper.bin_thresholds_[index], 256, "a category")
    for trees in model._predictors:
        for tree in trees:
            splits, sets = tree.nodes[tree.nodes["is_leaf"] == 0], tree.raw_left_cat_bitsets
            left, right, feature = splits["left"], splits["right"], splits["feature_idx"]
            check_tree(left, right, feature, len(tree.nodes), model.n_features_in_)
            by_category = splits[splits["is_categorical"] != 0]
            require(categorical[by_category["feature_idx"]].all(), "a number has categories")
            require(sets.shape[1:] == (8,), "a category set has the wrong size")
            require_within(by_category["bitset_idx"], len(sets), "a category set")
