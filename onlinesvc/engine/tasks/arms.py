"""Bandit pools, which draw an arm."""

import math
from collections.abc import Sequence

import numpy as np

from onlinesvc import names
from onlinesvc.core.types import Bools, Floats, Summary
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers, Outcomes
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.options import Options
from onlinesvc.engine.tasks.task import Faults, numbers_of
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidInput, Refused

_SILENCE = (
    "a bandit pool must say what silence means. If only successes are reported (clicks, sales), "
    "give the reward of the rest and how many seconds to wait for one: unanswered=0, wait=600. "
    'If every decision gets a reward, and a missing one is just lost: unanswered="ignore"'
)


class Arms(Options):
    name, kind = "bandit", "arm"
    serves_again = False  # the rewards are those of the arms that were drawn
    retractions_wait = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, [arm.name for arm in settings.arms])
        self.offered = np.array([not arm.retired for arm in settings.arms])

    def complete(self) -> None:
        settings = self.settings
        ends = settings.reward_range = settings.reward_range or [0.0, 1.0]
        if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
            raise InvalidInput("reward_range: give two finite numbers, the lower first")
        silence = settings.unanswered_ignore, settings.unanswered_value, settings.unanswered_label
        if silence == (None, None, None):
            raise InvalidInput(f"unanswered: {_SILENCE}")

    def check(self) -> None:
        if self.settings.experts:
            super().check()
        names.check("arms", self.option_names[self.offered].tolist())
        if not self.offered.any():
            raise InvalidInput("arms: a pool needs at least one that is not retired")
        if self.settings.label_budget:
            raise InvalidInput(
                "label_budget: give a share from 0 to 1, in a pool that is no bandit"
            )

    def refuses_model(self, output: str, classes: Sequence[str]) -> str:
        return "cannot be hosted in a bandit pool; send its advice"

    def eligible(self, reader: Reader) -> Bools:
        arms, masked = reader.request.eligible, reader.request.eligible_mask
        if not arms and not masked:
            return np.tile(self.offered, (reader.count, 1))
        columns = reader.numbers("eligible", "arm", arms, self.options)
        eligible = np.zeros((reader.count, len(self.offered)), bool)
        if masked:
            eligible[:, columns] = reader.table("eligible_mask", bool, arms)
        else:
            eligible[:, columns] = True
            reader.note("eligible_mask", np.ones((1, len(arms))), arms)
        return eligible & self.offered

    def everything(self) -> Bools:
        return self.offered[None]

    def answers(self, tickets: Rows) -> Answers:
        arms, probabilities = tickets["prediction"].T
        return Answers(labels=self.option_names[arms.astype(np.intp)], probabilities=probabilities)

    def outcomes(self, given: Outcomes) -> tuple[Floats, Faults]:
        (outcomes, faults), (low, high) = numbers_of(given), self.settings.reward_range
        outside = np.flatnonzero(~((outcomes >= low) & (outcomes <= high))).tolist()
        ends = f"the pool's reward_range, [{low:g}, {high:g}]"
        return outcomes, {row: f"{outcomes[row]} is not in {ends}" for row in outside} | faults

    def scaled(self, outcomes: Floats) -> Floats:
        low, high = self.settings.reward_range
        return (outcomes - low) / (high - low)

    def refuse_history(self) -> None:
        raise Refused("a bandit learns only from its own choices; judge old logs with `evaluate`")

    def in_own_units(self, summary: Summary) -> Summary:
        assert summary.arms is not None
        low, high = self.settings.reward_range
        span, arms, bound = high - low, summary.arms.copy(), summary.bound
        arms[:, 2:] = low + span * arms[:, 2:]
        return summary._replace(
            arms=arms,
            loss=span * summary.loss,
            losses=span * summary.losses,
            regret=span * summary.regret,
            regrets=span * summary.regrets,
            bound=bound and bound._replace(value=span * bound.value),
        )
