"""What a rule is: pure functions from regrets to weights.

Experts are the last axis of every array, and leading axes broadcast, so one rule serves a pool,
a bank of learners, or many keys at once.
"""

import math
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson
from onlinesvc.core.learner import Delays, Floats, Guarantee
from onlinesvc.core.losses import Loss
from onlinesvc.core.parameters import Range
from onlinesvc.core.tally import Tally

S = TypeVar("S")
Swept = tuple[S, Floats, Floats]  # the last state, and each event's weights and prediction


RATE = Range(1e-100, 1e100)
PROMPT = "the bound needs each outcome learned before the next prediction"


class Evidence(NamedTuple):
    """What a guarantee may depend on, besides the rule's own state."""

    prior: Floats
    tally: Tally
    delays: Delays

    @property
    def events(self) -> float:
        return float(self.tally.pool[0])

    @property
    def surprise(self) -> float:
        """ln N, or more under an uneven prior."""
        return -math.log(self.prior.min())

    @property
    def always_awake(self) -> bool:
        return bool((self.tally.counts == self.events).all())


class Rule(ABC, Generic[S]):
    parameters: tuple[tuple[str, Range], ...] = ()  # keyword arguments, after the loss
    losses: ClassVar[tuple[str, ...]] = ()  # if it fits only some; the first is its default
    gradient: ClassVar[bool] = False  # learns from the tangent of the loss, so needs a convex one
    additive: ClassVar[bool] = True  # a block teaches the same as its events one by one

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    @classmethod
    def make(cls, loss: Loss, **params: float) -> "Rule[Any]":
        return cls(loss, **params)

    @abstractmethod
    def start(self, prior: Floats) -> S:
        """A named tuple of arrays."""

    @abstractmethod
    def weights(self, state: S, prior: Floats) -> Floats:
        """Weights that sum to 1. Here `prior` is 0 for sleepers, and may sum to less than 1."""

    @abstractmethod
    def update(self, state: S, regrets: Floats, prior: Floats) -> S:
        """Learn a block: regrets are (events, ..., experts), and 0 for sleepers."""

    def admit(self, state: S, prior: Floats, first: int) -> S:
        """Settle in the experts from `first` on, whose entries so far are those of `start`."""
        return state

    def bound(self, state: S, evidence: Evidence) -> Guarantee | str:
        """A limit on regret that was proven in advance, or why there is none."""
        return "no bound is proven in advance for this rule"

    def certificate(self, state: S, evidence: Evidence) -> Guarantee | None:
        """A limit on regret that follows from the state."""
        return None

    def predict(self, batch: Batch, weights: Floats) -> Floats:
        return batch.mix(weights)

    def decide(self, prediction: Floats, draws: Floats) -> Floats:
        """The last step of serving, for a rule that draws."""
        return prediction

    def regrets(self, served: Floats, batch: Batch, lesson: Lesson) -> Floats:
        """What `update` learns from predictions (events, served, options), for each of them."""
        if self.gradient:
            regrets = self.loss.gains(served, batch.advice, lesson.outcomes)
        else:
            regrets = self.loss.values(served, lesson.outcomes)[..., None] - lesson.losses[:, None]
        return lesson.counted(regrets, batch)

    def sweep(self, state: S, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag) -> Swept[S]:
        """Serve and learn in turn. A rule may know a quicker way to the same numbers.

        What comes back for pending events means nothing, and nor does the state if there are any.
        """
        events, pending = len(lag.seen), slice(len(lag.given))
        shape = self.weights(state, prior).shape  # a bank has a row for each learner
        awake = np.broadcast_to(batch.masked(prior), (events, len(prior)))
        awake = awake[:, None] if len(shape) > 1 else awake
        weights, regrets = np.ones((2, events, *shape))

        def judge(rows: slice, part: Batch, served: Floats) -> None:
            regrets[rows] = self.regrets(served, part, lesson.take(rows)).reshape(-1, *shape)

        if pending.stop:
            judge(pending, batch.take(pending), lag.given)
        starts = pending.stop + np.flatnonzero(np.diff(lag.seen[pending.stop :], prepend=-1))
        seen, learned = lag.seen.tolist(), 0
        for start, stop in pairwise([*starts.tolist(), events]):
            if seen[start] > learned:
                state = self.update(state, regrets[learned : (learned := seen[start])], prior)
            part = batch.take(rows := slice(start, stop))
            weights[rows] = self.weights(state, awake[rows])
            judge(
                rows, part, self.predict(part, weights[rows].reshape(stop - start, -1, len(prior)))
            )
        return self.update(state, regrets[learned:], prior), weights, self.predict(batch, weights)
