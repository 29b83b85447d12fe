"""Save river's state by pickle, its only format, and read it back without running foreign code."""

import io
import pickle
from typing import Any

import river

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
    "collections.Counter", "collections.OrderedDict", "collections.defaultdict",
    "collections.deque", "functools.partial", "random.Random",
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
        raise ModelError(f"river {river.__version__} cannot read the snapshot: {error}") from error


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in OTHERS:
            return super().find_class(module, name)
        root, package, *_ = f"{module}.".split(".")
        if root == "river" and package in PACKAGES and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:  # not one that it imports
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
