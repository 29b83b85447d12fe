"""The bandit rules by name."""

from dataclasses import asdict
from typing import Any

from onlinesvc.core.bandits.auto import Auto
from onlinesvc.core.bandits.exp3 import Exp3
from onlinesvc.core.bandits.exp3_p import Exp3P
from onlinesvc.core.bandits.exp3_s import Exp3S
from onlinesvc.core.bandits.exp4 import Exp4
from onlinesvc.core.bandits.learner import BanditLearner
from onlinesvc.core.learner import Learner, Settings
from onlinesvc.core.parameters import checked
from onlinesvc.errors import InvalidInput, hint

RULES: dict[str, type[Any]] = {
    "auto": Auto,
    "exp3": Exp3,
    "exp3-p": Exp3P,
    "exp3-s": Exp3S,
    "exp4": Exp4,
}


def make_learner(settings: Settings) -> Learner:
    """The learner of a bandit pool, or `InvalidInput` if the settings name none."""
    name = settings.rule or "auto"
    if name not in RULES:
        raise InvalidInput(
            f'no rule "{name}" for a bandit pool{hint(name, RULES)}; use one of {", ".join(RULES)}'
        )
    if settings.loss:
        raise InvalidInput("a bandit pool learns from rewards; leave the loss out")
    rule = RULES[name](**checked(name, settings.params, RULES[name].ranges))
    params = {key: value for key, value in asdict(rule).items() if value is not None}
    return BanditLearner(settings._replace(rule=name, params=params), rule)
