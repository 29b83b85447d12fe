"""The methods that `train` offers, and the settings that each takes."""

from typing import Any, NamedTuple

from experts.boosting import AdaBoost, AlternatingTree, GradientClassifier, GradientRegressor
from onlinesvc.errors import InvalidInput


class Method(NamedTuple):
    title: str
    classifier: Any
    settings: tuple[str, ...]
    limits: tuple[int, ...]  # rounds to try; the next is tried while more rounds still help


METHODS = {
    "adtree": Method("Alternating decision tree", AlternatingTree, (), (30, 100)),
    "adaboost": Method("AdaBoost", AdaBoost, ("leaves", "shrinkage"), (100, 400)),
    "gbm": Method(
        "Gradient boosting", GradientClassifier, ("leaves", "shrinkage", "loss"), (200, 1000)
    ),
}


def classifies(method: str, settings: dict[str, Any]) -> bool | None:
    """Whether these choices are for classes or for numbers; None if they suit either."""
    for name in settings.keys() - METHODS[method].settings:
        takers = " or ".join(key for key, other in METHODS.items() if name in other.settings)
        raise InvalidInput(f"--{name} goes with --method {takers}, not {method}")
    if "loss" in settings:
        return settings["loss"] in ("deviance", "exponential")
    return None if method == "gbm" else True


def estimator(method: str, settings: dict[str, Any], classify: bool) -> Any:
    return (METHODS[method].classifier if classify else GradientRegressor)(**settings)
