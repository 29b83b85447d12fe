"""How a pool makes its own prediction, before any key has a say."""

from typing import Any, Protocol

import numpy as np

from onlinesvc.core.batch import Batch, Lesson
from onlinesvc.core.learner import Floats, Served, State
from onlinesvc.core.rules.rule import Rule


class Blend(Protocol):
    """A rule alone, or `auto`. Its `Served.weights` may be one row for all events."""

    rule: Rule[Any]  # what a key runs for itself
    memo_width: int
    corrects: bool  # adds corrections, which it measures in units

    def start(self, prior: Floats) -> State: ...

    def admit(self, state: State, prior: Floats, first: int) -> State: ...

    def serve(self, state: State, prior: Floats, batch: Batch, units: Floats | None) -> Served: ...

    def screen(self, state: State, lesson: Lesson) -> tuple[State, Lesson]:
        """Take the importance from events that nothing, not even a key, should learn from."""

    def learn(
        self, state: State, prior: Floats, batch: Batch, served: Served, lesson: Lesson
    ) -> State: ...

    def sweep(
        self, state: State, prior: Floats, batch: Batch, units: Floats | None, lesson: Lesson
    ) -> tuple[State, Served]:
        """`serve` and `learn`, event by event. `units` are those before each event."""

    def notes(self, state: State) -> tuple[str, ...]: ...


class Single:
    """One rule, as its paper has it."""

    memo_width, corrects = 0, False

    def __init__(self, rule: Rule[Any]) -> None:
        self.rule = rule
        self.start, self.admit = rule.start, rule.admit

    def serve(self, state: State, prior: Floats, batch: Batch, units: Floats | None) -> Served:
        weights = self.rule.weights(state, batch.masked(prior))
        return _served(weights, self.rule.predict(batch, weights))

    def screen(self, state: State, lesson: Lesson) -> tuple[State, Lesson]:
        return state, lesson

    def learn(
        self, state: State, prior: Floats, batch: Batch, served: Served, lesson: Lesson
    ) -> State:
        regrets = self.rule.regrets(served.prediction[:, None], batch, lesson)
        return self.rule.update(state, regrets[:, 0], prior)

    def sweep(
        self, state: State, prior: Floats, batch: Batch, units: Floats | None, lesson: Lesson
    ) -> tuple[State, Served]:
        state, weights, prediction = self.rule.sweep(state, prior, batch, lesson)
        return state, _served(weights, prediction)

    def notes(self, state: State) -> tuple[str, ...]:
        return ()


def _served(weights: Floats, prediction: Floats) -> Served:
    return Served(prediction, weights, np.empty((len(prediction), 0)))
