"""Build river objects from JSON, out of listed classes and with bounded parameters."""

import inspect
import math
from importlib import import_module
from typing import Any

from river import base, compose

from experts.protocol import ModelError
from experts.specs import require_known

# Each gives the same results in any process, and is saved whole by a snapshot.
_BY_PACKAGE = {
    "anomaly": "GaussianScorer HalfSpaceTrees LODA StandardAbsoluteDeviation",
    "compose": "Discard Pipeline Select TransformerUnion",
    "drift": "ADWIN NoDrift PageHinkley",
    "dummy": "NoChangeClassifier PriorClassifier StatisticRegressor",
    "ensemble": "ADWINBaggingClassifier AdaBoostClassifier BaggingClassifier BaggingRegressor",
    "feature_extraction": "BagOfWords PolynomialExtender TFIDF",
    "forest": "ARFClassifier ARFRegressor",
    "linear_model": "BayesianLinearRegression LinearRegression LogisticRegression PAClassifier "
    "PARegressor SoftmaxRegression",
    "multiclass": "OneVsRestClassifier",
    "naive_bayes": "BernoulliNB ComplementNB GaussianNB MultinomialNB",
    "optim": "AMSGrad AdaDelta AdaGrad Adam FTRLProximal Momentum RMSProp SGD",
    "optim.losses": "Absolute Huber Log Quantile Squared",
    "optim.schedulers": "Constant InverseScaling",
    "preprocessing": "AdaptiveStandardScaler FeatureHasher MaxAbsScaler MinMaxScaler "
    "OneHotEncoder StandardScaler TargetStandardScaler",
    "stats": "EWMean Mean",
    "tree": "HoeffdingAdaptiveTreeClassifier HoeffdingAdaptiveTreeRegressor "
    "HoeffdingTreeClassifier HoeffdingTreeRegressor",
}
ALLOWED = frozenset(
    f"{package}.{name}" for package, names in _BY_PACKAGE.items() for name in names.split()
)

# Now, so that the workers which are forked from one process share them.
_PACKAGES = {package: import_module(f"river.{package}") for package in _BY_PACKAGE}

# Parameters that multiply the time or memory of each row.
LIMITS = {
    "degree": 3,
    "height": 14,
    "max_size": 100,  # MB, for one tree
    "n_bins": 1000,
    "n_models": 100,
    "n_random_cuts": 1000,
    "n_trees": 200,
    "ngram_range": 5,
    "lambda_value": 100,
    "window_size": 100_000,
}
# A regular expression can take exponential time; the others are functions.
FORBIDDEN = frozenset({"tokenizer_pattern", "tokenizer", "preprocessor"})
MAX_OBJECTS = 100
MAX_MEMBERS = 200  # of ensembles within ensembles


class Select(compose.Select):
    """River's own fails on a row with a gap."""

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        return {name: value for name, value in x.items() if name in self.keys}


def selected(step: Any) -> set[str]:
    """The columns that a first step picks by name."""
    if isinstance(step, compose.TransformerUnion):
        return set().union(*map(selected, step.transformers.values()))
    if isinstance(step, compose.Pipeline):
        return selected(next(iter(step.steps.values())))
    return set(map(str, step.keys)) if isinstance(step, Select) else set()


def build(spec: Any, text: list[str]) -> list[Any]:
    """The steps of a pipeline, from one description or a list. `text` names text columns."""
    made: list[str] = []
    steps = [_object(step, made, text) for step in (spec if isinstance(spec, list) else [spec])]
    if not steps:
        raise ModelError('"model" needs at least one step')
    if made.count("feature_extraction.PolynomialExtender") > 1:  # their degrees would multiply
        raise ModelError("a spec may hold only one PolynomialExtender")
    return steps


def _object(spec: Any, made: list[str], text: list[str], copies: int = 1) -> Any:
    """From "package.Class", {"package.Class": {parameters}} or {"package.Class": [arguments]}."""
    if isinstance(spec, str):
        spec = {spec: {}}
    if not isinstance(spec, dict) or len(spec) != 1:
        raise ModelError(
            'a step must be a name such as "linear_model.LinearRegression", or '
            f"{{name: parameters}}, not {spec!r:.80}"
        )
    ((name, given),) = spec.items()
    require_known(name, ALLOWED, "an allowed river class")
    made.append(name)
    if len(made) > MAX_OBJECTS:
        raise ModelError(f"a spec may hold at most {MAX_OBJECTS} objects")
    package, _, attribute = name.rpartition(".")
    factory = Select if attribute == "Select" else getattr(_PACKAGES[package], attribute)

    if package == "compose":
        if not isinstance(given, list):
            raise ModelError(f"{name} takes a list")
        names = attribute in ("Select", "Discard")
        return factory(*(item if names else _object(item, made, text, copies) for item in given))
    if not isinstance(given, dict):
        raise ModelError(f"{name} takes its parameters by name")
    accepted = inspect.signature(factory).parameters
    for key, value in given.items():
        require_known(key, accepted.keys() - FORBIDDEN, f"an allowed parameter of {name}")
        _check(f"{key} of {name}", value, LIMITS.get(key))
    if "n_models" in accepted:
        copies *= given.get("n_models", accepted["n_models"].default)
    if copies > MAX_MEMBERS:
        raise ModelError(f"nested ensembles may have at most {MAX_MEMBERS} members in all")
    parameters = {key: _parameter(key, value, made, text, copies) for key, value in given.items()}
    if "seed" in accepted and parameters.get("seed") is None:
        parameters["seed"] = 0  # every server must build the same model
    if "nominal_attributes" in accepted and text:
        parameters["nominal_attributes"] = [*text, *(given.get("nominal_attributes") or ())]
        if issubclass(factory, base.Regressor):  # the default leaves are linear: numbers only
            parameters.setdefault("leaf_prediction", "mean")
    return factory(**parameters)


def _parameter(key: str, value: Any, made: list[str], text: list[str], copies: int) -> Any:
    if key == "limits":
        return value
    if isinstance(value, dict) or (isinstance(value, str) and value in ALLOWED):
        return _object(value, made, text, copies)
    return tuple(value) if key == "ngram_range" else value


def _check(what: str, value: Any, limit: int | None) -> None:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, float) and not math.isfinite(item):
            raise ModelError(f"{what} must be finite")
        if limit and not (isinstance(item, int | float) and 0 < item <= limit):
            raise ModelError(f"{what} must be above 0 and at most {limit:,}, not {item!r:.40}")
