"""Every rule by name, and the learner that some settings ask for."""

from typing import Any

from onlinesvc.core.auto import Auto
from onlinesvc.core.bandits import catalog as bandits
from onlinesvc.core.blend import Single
from onlinesvc.core.forecaster import Forecaster
from onlinesvc.core.learner import Learner, Settings, Task
from onlinesvc.core.losses import NAMES, make_loss
from onlinesvc.core.parameters import checked
from onlinesvc.core.rules.bayes import Bayes
from onlinesvc.core.rules.boa import Boa
from onlinesvc.core.rules.fixed_share import FixedShare
from onlinesvc.core.rules.hedge import Hedge
from onlinesvc.core.rules.majority import Halving, RandomizedMajority, WeightedMajority
from onlinesvc.core.rules.ml_poly import MLPoly
from onlinesvc.core.rules.rule import Rule
from onlinesvc.errors import InvalidInput, hint

RULES: dict[str, type[Rule[Any]]] = {
    "halving": Halving,
    "weighted-majority": WeightedMajority,
    "randomized-majority": RandomizedMajority,
    "bayes": Bayes,
    "hedge": Hedge,
    "fixed-share": FixedShare,
    "ml-poly": MLPoly,
    "boa": Boa,
}


def rule_names(task: Task) -> list[str]:
    """The rules that fit a task, the default first."""
    if task == "bandit":
        return list(bandits.RULES)
    losses = NAMES.get(task, ())
    fitting = [name for name, kind in RULES.items() if set(kind.losses or losses) & set(losses)]
    return ["auto", *fitting]


def make_learner(settings: Settings, options: int = 0) -> Learner:
    """`options` is the number of classes. Raises `InvalidInput` for settings that cannot work."""
    if settings.task == "bandit":
        return bandits.make_learner(settings)
    return _forecaster(settings, options if settings.task == "classification" else 0)


def _forecaster(settings: Settings, classes: int) -> Forecaster:
    task, name = settings.task, settings.rule or "auto"
    if task not in NAMES:
        raise InvalidInput(f'no task "{task}"{hint(task, NAMES)}')
    if task == "classification" and classes < 2:
        raise InvalidInput(f"classification needs at least 2 classes, not {classes}")
    if name not in (known := rule_names(task)):
        raise InvalidInput(
            f'no rule "{name}" for {task}{hint(name, known)}: use {", ".join(known)}'
        )
    if name == "auto":
        loss = make_loss(settings)
        return Forecaster(
            Settings(task, name, checked(name, settings.params, {}), loss.name),
            Auto(loss, classes),
            classes,
        )
    kind = RULES[name]
    loss = make_loss(settings._replace(loss=settings.loss or next(iter(kind.losses), "")))
    if kind.losses and loss.name not in kind.losses:
        raise InvalidInput(f'rule "{name}" needs {" or ".join(kind.losses)} loss, not {loss.name}')
    if kind.gradient and not loss.convex:
        raise InvalidInput(
            f'rule "{name}" follows a gradient, which {loss.name} loss lacks: use log or brier'
        )
    params = checked(name, settings.params, dict(kind.parameters))
    blend = Single(kind.make(loss, **params))
    return Forecaster(Settings(task, name, params, loss.name), blend, classes)
