"""Every rule by name, and the learner that some settings ask for."""

from collections.abc import Iterator
from weakref import WeakValueDictionary

from onlinesvc.core import keys
from onlinesvc.core.auto import classes as auto_classes
from onlinesvc.core.auto import numbers as auto_numbers
from onlinesvc.core.bandits import auto, exp3, exp3_p, exp3_s, exp4
from onlinesvc.core.bandits.learner import Bandit
from onlinesvc.core.bandits.rule import BanditRule
from onlinesvc.core.capped import Capped
from onlinesvc.core.checks import rising_shares
from onlinesvc.core.compiler import Compiled
from onlinesvc.core.forecaster import Forecaster
from onlinesvc.core.intervals import learner as intervals
from onlinesvc.core.learner import Learner
from onlinesvc.core.losses import NAMES, SCORING, make_loss
from onlinesvc.core.parameters import checked
from onlinesvc.core.quantiles.learner import Quantiles
from onlinesvc.core.rules import ada_hedge, bayes, boa, fixed_share, hedge, majority, ml_poly
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.types import Settings, Shape, Task
from onlinesvc.errors import InvalidInput, hint

MOST_LEVELS, MOST_INTERVALS = 99, 8
RULES: dict[str, Rule] = {
    "halving": majority.HALVING,
    "weighted-majority": majority.WEIGHTED,
    "randomized-majority": majority.RANDOMIZED,
    "bayes": bayes.RULE,
    "hedge": hedge.RULE,
    "fixed-share": fixed_share.RULE,
    "ml-poly": ml_poly.RULE,
    "boa": boa.RULE,
}
SELF_TUNED = {"hedge": ada_hedge.RULE}  # what a name means when it has no parameters
BANDIT_RULES: dict[str, BanditRule] = {
    "auto": auto.RULE,
    "exp3": exp3.RULE,
    "exp3-p": exp3_p.RULE,
    "exp3-s": exp3_s.RULE,
    "exp4": exp4.RULE,
}
_LEARNERS = WeakValueDictionary[str, Learner]()


def rule_names(task: Task) -> list[str]:
    """The rules that fit a task, the default first."""
    if task == "bandit":
        return list(BANDIT_RULES)
    if task == "quantiles":
        return ["auto"]
    losses = NAMES.get(task, ())
    fitting = [name for name, rule in RULES.items() if set(rule.losses or losses) & set(losses)]
    return ["auto", *fitting]


def make_learner(settings: Settings, options: int = 0) -> Learner:
    """`options` counts the classes, levels or arms. Raises `InvalidInput` for what cannot work.

    Equal settings share one learner, for as long as anyone holds it.
    """
    settings = settings._replace(
        rule=settings.rule or "auto",
        params=dict(settings.params),
        quantiles=rising_shares("quantiles", settings.quantiles, MOST_LEVELS, "0.05, 0.5, 0.95"),
        intervals=rising_shares("intervals", settings.intervals, MOST_INTERVALS, "0.8, 0.95"),
    )
    name = repr((settings, options))
    return _LEARNERS.get(name) or _LEARNERS.setdefault(name, _learner(settings, options))


def _learner(settings: Settings, options: int) -> Learner:
    if settings.task == "quantiles" and not settings.quantiles:
        raise InvalidInput("a pool of quantiles needs their levels, such as 0.05, 0.5, 0.95")
    if settings.quantiles and settings.task != "quantiles":
        raise InvalidInput(f"a {settings.task} pool has no quantiles; leave them out")
    if settings.intervals and settings.task != "regression":
        raise InvalidInput(f"intervals are for pools of numbers, not for a {settings.task} pool")
    if settings.task == "bandit":
        return _bandit(settings, options)
    caps, settings = settings.caps, settings._replace(caps=())
    learner = _forecaster(settings, options if settings.task == "classification" else 0)
    learner = intervals.WithIntervals(learner) if settings.intervals else learner
    return Capped(learner, caps) if caps else learner


def compiled_parts() -> Iterator[Compiled]:
    """All that the core compiles. Rules that differ only in values share a loop."""
    tasks: tuple[Task, ...] = ("regression", "classification", "bandit")
    every = (make_learner(Settings(task, rule), 2) for task in tasks for rule in rule_names(task))
    yield from dict.fromkeys(learner.loop for learner in every)
    yield make_learner(Settings("quantiles", quantiles=(0.5,))).loop
    yield make_learner(Settings("regression", caps=(1.0, 0.0))).loop
    yield make_learner(Settings("bandit", slots=0)).loop
    yield intervals.LOOP
    yield SCORING


def _forecaster(settings: Settings, classes: int) -> Forecaster:
    task, name = settings.task, settings.rule
    if task not in NAMES:
        raise InvalidInput(f'no task "{task}"{hint(task, NAMES)}')
    if task == "classification" and classes < 2:
        raise InvalidInput(f"classification needs at least 2 classes, not {classes}")
    if name not in (known := rule_names(task)):
        raise InvalidInput(
            f'no rule "{name}" for {task}{hint(name, known)}: use {", ".join(known)}'
        )
    if name == "auto":
        loss, default = make_loss(settings), auto_classes if classes else auto_numbers
        settings = settings._replace(params=checked(name, settings.params, {}), loss=loss.name)
        if task == "quantiles":
            return Quantiles(settings, loss)
        return Forecaster(settings, loss, classes, default.METHOD, default.RULE)
    rule = RULES[name]
    loss = make_loss(settings._replace(loss=settings.loss or next(iter(rule.losses), "")))
    if rule.losses and loss.name not in rule.losses:
        raise InvalidInput(f'rule "{name}" needs {" or ".join(rule.losses)} loss, not {loss.name}')
    if rule.gradient and not loss.convex:
        raise InvalidInput(
            f'rule "{name}" follows a gradient, which {loss.name} loss lacks: use log or brier'
        )
    params = checked(name, settings.params, rule.parameters)
    rule = rule if params else SELF_TUNED.get(name, rule)
    method = keys.with_keys(rule.update.__module__, keys.plain(rule), keys.plain(rule))
    settings = settings._replace(params=params, loss=loss.name)
    learner = Forecaster(settings, loss, classes, method, rule)
    learner.forms(Shape(1, classes))  # the rule may refuse its parameters
    return learner


def _bandit(settings: Settings, arms: int) -> Bandit:
    name = settings.rule
    if name not in BANDIT_RULES:
        raise InvalidInput(
            f'no rule "{name}" for a bandit pool{hint(name, BANDIT_RULES)}; '
            f"use one of {', '.join(BANDIT_RULES)}"
        )
    if settings.loss:
        raise InvalidInput("a bandit pool learns from rewards; leave the loss out")
    rule = BANDIT_RULES[name]
    if settings.follow == 1 and not rule.takes_context:
        raise InvalidInput(
            f'follow: rule "{name}" learns only if every arm has a chance; use "auto"'
        )
    params = checked(name, settings.params, rule.parameters)
    return Bandit(settings._replace(params=params), rule, arms)
