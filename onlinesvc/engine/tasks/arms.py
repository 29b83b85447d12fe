"""Bandit pools, which draw an arm."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onlinesvc import names
from onlinesvc.core.types import Bools, Events, Floats, Ints, Summary
from onlinesvc.engine.features import Columns
from onlinesvc.engine.layouts import Field
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers, Outcomes
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks.options import Options
from onlinesvc.engine.tasks.task import Faults, numbers_of
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidEvent, InvalidInput, Refused

_SILENCE = (
    "a bandit pool must say what silence means. If only successes are reported (clicks, sales), "
    "give the reward of the rest and how many seconds to wait for one: unanswered=0, wait=600. "
    'If every decision gets a reward, and a missing one is just lost: unanswered="ignore"'
)


class Arms(Options):
    name, kind = "bandit", "arm"
    serves_again = False  # the rewards are those of the arms that were drawn
    retractions_wait = learns_features = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, [arm.name for arm in settings.arms])
        self.offered = np.array([not arm.retired for arm in settings.arms])
        self.needs_advice = settings.rule == "exp4"  # or any experts estimate rewards
        self.unnamed = 0.0 if self.needs_advice else np.nan

    def complete(self) -> None:
        settings = self.settings
        ends = settings.reward_range = settings.reward_range or [0.0, 1.0]
        if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
            raise InvalidInput("reward_range: give two finite numbers, the lower first")
        silence = settings.unanswered_ignore, settings.unanswered_value, settings.unanswered_label
        if silence == (None, None, None):
            raise InvalidInput(f"unanswered: {_SILENCE}")

    def check(self) -> None:
        if self.needs_advice and self.settings.experts:
            super().check()
        for name in (expert.name for expert in self.settings.experts if expert.learns):
            raise InvalidInput(
                f"expert {names.quoted(name)} is an online learner, which a bandit cannot host: "
                '"auto" learns from the features itself'
            )
        names.check("arms", self.option_names[self.offered].tolist())
        if not self.offered.any():
            raise InvalidInput("arms: a pool needs at least one that is not retired")
        if self.settings.label_budget:
            raise InvalidInput(
                "label_budget: give a share from 0 to 1, in a pool that is no bandit"
            )

    def refuses_model(self, output: str, classes: Sequence[str]) -> str:
        of_arms = (
            output == "probabilities" and classes and not np.isnan(self.numbered(classes)).any()
        )
        if self.needs_advice:
            wanted = "is no policy: it needs the arms as its classes, as in --classes"
            return "" if of_arms else f"{wanted} {','.join(self.option_names[:20])}"
        if of_arms:
            return 'chooses among the arms, which needs the rule "exp4"'
        if output == "number" or (output == "probabilities" and len(classes) <= 2):
            return ""
        return (
            'must estimate the reward from the features and "arm": a number, or one of two classes'
        )

    def advice(self, reader: Reader) -> Floats:
        if reader.request.votes and not self.needs_advice:
            reason = 'votes: experts estimate each arm\'s reward here; they vote under "exp4"'
            raise InvalidEvent(0, reason)
        return super().advice(reader)

    def hosted_rows(self, expert: Any, columns: Columns) -> Columns:
        """A model of the reward is asked about every arm."""
        if self.needs_advice or not columns:
            return columns
        arms, events = self.option_names[self.offered], len(next(iter(columns.values())))
        repeated = {name: column.repeat(len(arms)) for name, column in columns.items()}
        return repeated | {"arm": np.tile(arms, events)}

    def hosted(self, expert: Any, given: Floats) -> Floats:
        if self.needs_advice:
            return self._by_option(expert.classes, given)
        if expert.output == "probabilities":  # of the highest reward
            low, high = self.settings.reward_range
            given = low + (high - low) * given[:, 1]
        given = given.reshape(-1, int(self.offered.sum()))
        estimates = np.zeros((len(given), len(self.offered)))
        estimates[:, self.offered] = given
        estimates[np.isnan(given).any(axis=1)] = np.nan
        return estimates

    def check_hosted(self, advice: Floats) -> None:
        self.learner.clean(Events(advice, np.ones((len(advice), len(self.offered)), bool)))

    def uninformed(self) -> float:
        return 1 / len(self.offered)

    def current(self, reader: Reader, eligible: Bools | None) -> Ints | None:
        given = reader.request.current
        if not self.settings.follow:
            return None
        if not given or "" in given:
            reason = "current: the pool follows your policy, so say which arm that would choose"
            raise InvalidEvent(given.index("") if given else 0, reason)
        if len(given) != reader.count:
            raise InvalidEvent(0, f"current has {len(given)} entries, not one an event")
        arms = self.numbered(given)
        for row in np.flatnonzero(np.isnan(arms))[:1]:
            cause = names.unknown("arm", given[row], self.options, self.settings.name)
            raise InvalidEvent(row, f"current: {cause}")
        assert eligible is not None
        for row in np.flatnonzero(~eligible[np.arange(len(arms)), arms.astype(int)])[:1]:
            raise InvalidEvent(row, f"current: {names.quoted(given[row])} is not eligible")
        return arms.astype(np.int64)

    def ticket_fields(self) -> list[Field]:
        return [("slots", "<u2", ())]  # how many the vocabulary had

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
        estimated = self.settings.experts and not self.needs_advice  # their losses are squares
        arms[:, 2:] = low + span * arms[:, 2:]
        return summary._replace(
            arms=arms,
            loss=span * summary.loss,
            losses=span * summary.losses * (span if estimated else 1),
            recent_loss=span * summary.recent_loss,
            advantages=None if summary.advantages is None else span * summary.advantages,
            regret=span * summary.regret,
            regrets=span * summary.regrets,
            bound=bound and bound._replace(value=span * bound.value),
        )
