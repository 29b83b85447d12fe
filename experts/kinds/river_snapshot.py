"""Save river's state by pickle, its only format, and read it back without running foreign code."""

import inspect
import io
import pickle
from typing import Any

from experts.protocol import ModelError

FORMAT = b"river-snapshot 1\n"
# Classes defined in these hold numbers. Those of river.datasets and river.stream touch files.
PACKAGES = frozenset({
    "_river_rust", "anomaly", "base", "compose", "drift", "dummy", "ensemble",
    "feature_extraction", "forest", "linear_model", "metrics", "multiclass", "naive_bayes",
    "optim", "preprocessing", "proba", "sketch", "stats", "tree", "utils",
})  # fmt: skip
OTHERS = frozenset({
    "builtins.dict", "builtins.float", "builtins.int", "builtins.list", "builtins.set",
    "builtins.range", "builtins.str",
    "collections.Counter", "collections.OrderedDict", "collections.defaultdict",
    "collections.deque", "copy.deepcopy", "functools.partial", "operator.itemgetter",
    "random.Random", "statistics.NormalDist",
    "numpy.dtype", "numpy.ndarray", "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar", "numpy._core.numeric._frombuffer",
    "experts.kinds.river_spec.Select",
    "river.anomaly.hst._default_limits",
    "river.feature_extraction.vectorize.remove_stop_words",
    "river.feature_extraction.vectorize.find_all_ngrams",
    "river.feature_extraction.vectorize.strip_accents_unicode",
    "river.feature_extraction.vectorize.tokenize_using_regex_pattern",
    "river.naive_bayes.gaussian.GaussianNB._make_gaussian",
    "river.tree.splitter.nominal_splitter_reg.NominalSplitterReg._update_estimator_univariate",
})  # fmt: skip


def save(state: object) -> bytes:
    return FORMAT + pickle.dumps(state, protocol=5)


def read(snapshot: bytes) -> Any:
    stream = io.BytesIO(snapshot)
    if stream.read(len(FORMAT)) != FORMAT:
        raise ModelError(f"the snapshot starts with {snapshot[:20]!r}; expected {FORMAT!r}")
    try:
        return _Unpickler(stream).load()
    except Exception as error:
        raise ModelError(f"the snapshot cannot be read: {error}") from error


def copy(state: Any) -> Any:
    return read(save(state))


def _method(owner: object, name: str) -> Any:
    """Stands in for getattr, by which pickle saves a bound method."""
    if owner is str and name == "lower":
        return str.lower
    ours = type(owner).__module__.startswith(("river.", "experts.kinds.river_spec"))
    if ours and not name.startswith("__") and inspect.ismethod(found := getattr(owner, name)):
        return found
    raise pickle.UnpicklingError(f"the attribute {name} of {type(owner).__name__} is not allowed")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):
            return _method
        if f"{module}.{name}" in OTHERS:
            return super().find_class(module, name)
        root, package, *_ = f"{module}.".split(".")
        if root == "river" and package in PACKAGES and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:  # not one that it imports
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
