"""What a task is. Where most tasks agree, their way is here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from onlinesvc import names
from onlinesvc.core import types
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Learner
from onlinesvc.core.types import Bools, Floats, Ints, Summary
from onlinesvc.engine.features import Columns
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import Field
from onlinesvc.engine.reader import Reader
from onlinesvc.engine.requests import Answers, Outcomes
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tickets import Rows
from onlinesvc.errors import InvalidEvent, InvalidInput

Faults = dict[int, str]  # rows that cannot be used, with the reason


class ClassStats(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]
    precision: float
    recall: float


class Task(ABC):
    name: ClassVar[types.Task]
    learns_features: ClassVar[bool] = False
    needs_advice = True  # some expert must be awake
    serves_again: ClassVar[bool] = True  # when its past is relearned
    retractions_wait: ClassVar[bool] = False  # for an event that has yet to be served

    def __init__(self, settings: Settings, options: Sequence[str] = ()) -> None:
        self.settings = settings
        self.option_names = np.array(options, object)
        self.offered = np.ones(len(options), bool)

    @cached_property
    def learner(self) -> Learner:
        """As if no expert had a cap, and no event had had features."""
        return self.learner_with((), None)

    def learner_with(self, caps: tuple[float, ...], slots: int | None) -> Learner:
        settings = self.settings
        wanted = types.Settings(self.name, settings.rule, settings.params, settings.loss)
        wanted = wanted._replace(
            quantiles=tuple(settings.quantiles),
            intervals=tuple(settings.intervals),
            caps=caps,
            watched=True,
            costs=self.costs(),
            threshold=settings.threshold,
            confidence=settings.confidence,
            slots=slots or (0 if settings.arms and settings.experts else None),
            rewards=tuple(settings.reward_range or (0.0, 1.0)),
            follow=settings.follow,
        )
        return make_learner(wanted, len(self.option_names))

    def costs(self) -> tuple[float, ...]:
        """Of missing each class."""
        return ()

    @property
    def levels(self) -> list[float]:
        """Those whose coverage the pool counts."""
        return self.settings.intervals

    # Settings

    def complete(self) -> None:
        """Write out the task's defaults in a new pool's settings."""
        if self.settings.reward_range:
            raise InvalidInput("reward_range: only a bandit pool has one")

    def check(self) -> None:
        """Refuse settings, new or changed, that do not fit the task."""
        if not any(not expert.retired for expert in self.settings.experts):
            raise InvalidInput("experts: a pool needs at least one that is not retired")
        if all(expert.retired or expert.cap is not None for expert in self.settings.experts):
            raise InvalidInput("cap: a pool needs an expert with no cap, to take the other weight")

    def refuses_model(self, output: str, classes: Sequence[str]) -> str:
        """Why a model cannot be hosted here, if so."""
        return "" if output == "number" else f"gives {output!r}, and the pool predicts numbers"

    # Advice

    @abstractmethod
    def advice(self, reader: Reader) -> Floats:
        """Of the experts that are named: (events, experts), and any last axis of options."""

    def eligible(self, reader: Reader) -> Bools | None:
        if reader.request.eligible or reader.request.eligible_mask:
            raise InvalidEvent(0, "eligible: only a bandit pool has arms")
        return None

    def current(self, reader: Reader, eligible: Bools | None) -> Ints | None:
        if reader.request.current:
            raise InvalidEvent(0, "current: only a bandit pool has arms")
        return None

    def everything(self) -> Bools | None:
        """`eligible` for one event that restricts nothing."""
        return None

    def hosted_rows(self, expert: Any, columns: Columns) -> Columns:
        """What a hosted expert is asked about, for events with these features."""
        return columns

    def hosted(self, expert: Any, given: Floats) -> Floats:
        """A hosted expert's output as advice."""
        return given

    def check_hosted(self, advice: Floats) -> None:
        """Raise if one expert's advice, (events, 1, ...), is unfit."""
        self.learner.clean(types.Events(advice))

    def uninformed(self) -> float | None:
        """What to advise for each option when knowing nothing, if there is such a thing."""
        return None

    # Tickets and replies

    def ticket_fields(self) -> list[Field]:
        """Those that only this task keeps."""
        return []

    def note_served(self, head: Head, tickets: Rows) -> None:  # noqa: B027
        """Finish new tickets."""

    @abstractmethod
    def answers(self, tickets: Rows) -> Answers: ...

    # Outcomes

    def outcomes(self, given: Outcomes) -> tuple[Floats, Faults]:
        """As they are stored: numbers, or the numbers of classes."""
        outcomes, faults = numbers_of(given)
        return outcomes, self.learner.faults(outcomes) | faults

    def shown(self, outcomes: Floats) -> Outcomes:
        """The inverse of `outcomes`. NaN is none."""
        return Outcomes(values=outcomes)

    def one_shown(self, outcome: float) -> tuple[float | None, str | None]:
        """As a value or as a label; as neither if it is NaN."""
        if np.isnan(outcome):
            return None, None
        labels = self.shown(np.array([outcome])).labels
        return (None, labels[0]) if len(labels) else (outcome, None)

    def scaled(self, outcomes: Floats) -> Floats:
        """As the learner takes them."""
        return outcomes

    def refuse_history(self) -> None:  # noqa: B027
        """Raise if the task cannot learn from events that it did not serve."""

    def note_learned(  # noqa: B027
        self, head: Head, tickets: Rows, outcomes: Floats, importance: Floats | None
    ) -> None:
        """Count what only this task counts."""

    # Statistics

    def in_own_units(self, summary: Summary) -> Summary:
        return summary

    def coverage(self, head: Head) -> float:
        """The share of predictions that were not "unsure", where they can be."""
        return np.nan

    def class_stats(self, head: Head) -> list[ClassStats]:
        return []


def numbers_of(given: Outcomes) -> tuple[Floats, Faults]:
    if not len(given.labels):
        return np.array(given.values, np.float64), {}
    numbers, faults = [], {}
    for row, text in enumerate(given.labels):
        try:
            numbers.append(float(text))
        except ValueError:
            numbers.append(np.nan)
            faults[row] = f"{names.quoted(text)} is not a number"
    return np.array(numbers), faults
