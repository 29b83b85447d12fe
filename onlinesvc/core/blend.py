"""How a pool makes its own prediction, before any key has a say."""

from typing import Any, Protocol

import numpy as np

from onlinesvc.core.batch import Batch, Lag, Lesson
from onlinesvc.core.learner import Floats, Guarantee, Served, State
from onlinesvc.core.losses import Loss
from onlinesvc.core.rules.rule import Evidence, Rule
from onlinesvc.core.trackers import Trackers

Guarantees = tuple[Guarantee | str, Guarantee | None]  # the bound or why not, and the certificate


class Blend(Protocol):
    """One rule, or `auto`. Its `Served.weights` may be one row for all events."""

    loss: Loss
    memo_width: int

    @property
    def rule(self) -> Rule[Any]:
        """What a key runs for itself."""

    @property
    def key_trackers(self) -> Trackers | None:
        """The corrections that a key may add."""

    def start(self, prior: Floats) -> State: ...

    def admit(self, state: State, prior: Floats, first: int) -> State: ...

    def serve(self, state: State, prior: Floats, batch: Batch) -> Served: ...

    def screen(self, state: State, lesson: Lesson) -> tuple[State, Lesson]:
        """Limit what anything, even a key, may learn from each event."""

    def learn(
        self, state: State, prior: Floats, batch: Batch, served: Served, lesson: Lesson
    ) -> State: ...

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> tuple[State, Served]:
        """`serve` and `learn` in turn. `lag` gives the points of the memo, then the prediction."""

    def correction(self, state: State) -> float: ...

    def guarantees(self, state: State, evidence: Evidence) -> Guarantees: ...


class Single:
    """One rule, as its paper has it."""

    memo_width, key_trackers = 0, None

    def __init__(self, rule: Rule[Any]) -> None:
        self.rule, self.loss = rule, rule.loss
        self.start, self.admit = rule.start, rule.admit

    def serve(self, state: State, prior: Floats, batch: Batch) -> Served:
        weights = self.rule.weights(state, batch.masked(prior))
        return _served(weights, self.rule.predict(batch, weights))

    def screen(self, state: State, lesson: Lesson) -> tuple[State, Lesson]:
        return state, lesson

    def learn(
        self, state: State, prior: Floats, batch: Batch, served: Served, lesson: Lesson
    ) -> State:
        regrets = self.rule.regrets(served.prediction[:, None], batch, lesson.evened())
        return self.rule.update(state, regrets[:, 0], prior)

    def sweep(
        self, state: State, prior: Floats, batch: Batch, lesson: Lesson, lag: Lag
    ) -> tuple[State, Served]:
        state, weights, prediction = self.rule.sweep(state, prior, batch, lesson.evened(), lag)
        return state, _served(weights, prediction)

    def correction(self, state: State) -> float:
        return 0.0

    def guarantees(self, state: State, evidence: Evidence) -> Guarantees:
        return self.rule.bound(state, evidence), self.rule.certificate(state, evidence)


def _served(weights: Floats, prediction: Floats) -> Served:
    return Served(prediction, weights, np.empty((len(prediction), 0)))
