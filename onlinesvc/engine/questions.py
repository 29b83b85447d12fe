"""What hosted experts are asked, and what they answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from experts import ModelError
from experts.protocol import AbsentFeature, Outage
from experts.workers import Stopped
from onlinesvc.core.types import Bools, Floats
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.crews import State
from onlinesvc.engine.journal import Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.trainers import PATIENCE, Rehearsal, allowance


class Question(NamedTuple):
    plan: Plan
    batch: Batch
    outcomes: Floats | None = None  # of a history, which learners learn round by round
    rounds: list[int] | None = None  # where each ends
    journals: dict[int, Journal] | None = None  # by column, if a transaction is asking
    requests: Sequence[int] = ()  # where each ends, if several were joined

    @property
    def deadline(self) -> float:
        """Seconds for one expert."""
        seconds = allowance(self.plan, len(self.batch.ids))
        return seconds if self.outcomes is None else PATIENCE * seconds


class Answer(NamedTuple):
    advice: Floats | None = None  # in the pool's form
    error: ModelError | None = None
    state: State | None = None  # which gave it
    sees: bool = False
    untaught: bool = False  # a learner that sleeps because it has learned nothing
    rehearsal: Rehearsal | None = None
    failed: Bools | None = None  # the rows that have the error, unless all do


class Away(ModelError):
    """It was not asked, or not waited for."""


def may_be_some_rows(error: ModelError) -> bool:
    """Whether the expert might have advised on the rest of the batch."""
    return not isinstance(error, AbsentFeature | Outage | Stopped | Away)


def nobody_awake(plan: Plan, advice: Floats) -> Bools:
    """For each event. A capped expert cannot answer alone, so it does not count."""
    return np.asarray(np.isnan(advice[:, plan.uncapped]).reshape(len(advice), -1).all(axis=1))
