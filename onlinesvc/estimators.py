"""A pool's rule as an estimator of river or scikit-learn. Each library is imported at first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onlinesvc.embedded.river import RiverClassifier, RiverRegressor
    from onlinesvc.embedded.sklearn import SklearnClassifier, SklearnRegressor

__all__ = ["RiverClassifier", "RiverRegressor", "SklearnClassifier", "SklearnRegressor"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    library = "river" if name.startswith("River") else "sklearn"
    return getattr(import_module(f"onlinesvc.embedded.{library}"), name)
