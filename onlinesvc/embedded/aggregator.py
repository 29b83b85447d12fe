"""What an estimator keeps: a rule's state, with no store, ids or tickets.

It runs the loop that a pool runs, and so gives the same numbers.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import NO_DELAYS, Learner, Run, Stored
from onlinesvc.core.types import Events, Floats, Ints, Served, Settings, Shape, State
from onlinesvc.errors import InvalidEvent, InvalidInput
from onlinesvc.names import quoted


class Recipe(NamedTuple):
    """What a learner is made from. The learner itself cannot be pickled."""

    rule: str
    params: tuple[tuple[str, float], ...]
    loss: str
    classes: int  # 0 for numbers


class Delayed(NamedTuple):
    """Events that were served and are not learned yet, the oldest first."""

    advice: Floats
    prediction: Floats
    parts: Floats
    outcomes: Floats


class Aggregator(NamedTuple):
    """A value: learning returns a new one, so a refused row changes nothing.

    Advice is (events, experts), or (events, experts, classes). An outcome is a number, or the index
    of a class.
    """

    recipe: Recipe
    experts: tuple[str, ...]
    state: State
    seen: int = 0  # events
    delayed: Delayed | None = None

    def predict(self, advice: Floats) -> Floats:
        """(events, classes or 1)."""
        order = schedule.serving(len(advice))
        return self._caught_up()._run(self._clean(advice), order).served.prediction

    def learn(self, advice: Floats, outcomes: Floats, rounds: Ints | None = None) -> Self:
        """Predict each round, or else each event, and then learn it."""
        order = schedule.in_rounds(np.ones(len(advice), bool), rounds)
        run = self._run(self._clean(advice), order, outcomes=self._checked(outcomes))
        return self._replace(state=run.state, seen=self.seen + len(advice))

    def learn_late(self, advice: Floats, outcomes: Floats, behind: int) -> Self:
        """Predict now, but keep the state `behind` so many events."""
        advice = self._clean(advice)
        served = self._run(advice, schedule.serving(len(advice))).served
        events = Delayed(advice, served.prediction, served.parts, self._checked(outcomes))
        if self.delayed:
            events = Delayed(*map(np.concatenate, zip(self.delayed, events, strict=True)))
        due = Delayed(*(column[:-behind] for column in events))
        later = Delayed(*(column[-behind:] for column in events))
        learned = self._replace(delayed=due, seen=self.seen + len(advice))._caught_up()
        return learned._replace(delayed=later)

    def joined_by(self, experts: Sequence[str]) -> Self:
        learner, before = _learner(self.recipe), self.state.shape
        sizes = learner.forms(before).pool.sizes
        stored = Stored(self.state.vector[None], sizes, before, range(before.experts))
        state = learner.reshape(stored, before._replace(experts=before.experts + len(experts)))
        if delayed := self.delayed:
            asleep = np.full_like(delayed.advice[:, :1], np.nan).repeat(len(experts), axis=1)
            delayed = delayed._replace(advice=np.concatenate((delayed.advice, asleep), axis=1))
        return self._replace(experts=(*self.experts, *experts), state=state, delayed=delayed)

    def weights(self) -> Floats:
        experts, classes = self.state.shape
        everyone = Events(np.ones((1, experts, classes or 1)))
        return _learner(self.recipe).summary(self._caught_up().state, everyone, NO_DELAYS).weights

    def _caught_up(self) -> Self:
        if self.delayed is None:
            return self
        advice, prediction, parts, outcomes = self.delayed
        served = Served(prediction, np.zeros(advice.shape[:2]), parts)
        run = self._run(advice, schedule.learning(len(advice)), served=served, outcomes=outcomes)
        return self._replace(state=run.state, delayed=None)

    def _run(self, advice: Floats, order: schedule.Schedule, **given: Any) -> Run:
        learner = _learner(self.recipe)
        if len(self.state.vector) != learner.forms(self.state.shape).pool.edges[-1]:
            raise InvalidInput("this estimator was saved by another release; fit it again")
        if learner.setup.randomized:
            given["draws"] = np.random.default_rng(self.seen).random(len(advice))
        return learner.begin(self.state, Events(advice), order, **given).advance()

    def _clean(self, advice: Floats) -> Floats:
        try:
            return _learner(self.recipe).clean(Events(advice)).advice
        except InvalidEvent as fault:
            where = [f"row {fault.row}"] if len(advice) > 1 else []
            where += (
                [] if fault.expert is None else [f"expert {quoted(self.experts[fault.expert])}"]
            )
            raise InvalidInput(": ".join([*where, fault.reason])) from None

    def _checked(self, outcomes: Floats) -> Floats:
        for row, reason in _learner(self.recipe).faults(outcomes).items():
            raise InvalidInput(f"row {row}: {reason}" if len(outcomes) > 1 else reason)
        return outcomes


def start(
    experts: Sequence[str],
    classes: int,
    rule: str,
    params: Mapping[str, float] | None,
    loss: str | None,
) -> Aggregator:
    if not experts:
        raise InvalidInput("experts: there must be at least one")
    recipe = Recipe(rule, tuple((params or {}).items()), loss or "", classes)
    return Aggregator(recipe, tuple(experts), _learner(recipe).start(Shape(len(experts), classes)))


@lru_cache(maxsize=64)
def _learner(recipe: Recipe) -> Learner:
    rule, params, loss, classes = recipe
    settings = Settings("classification" if classes else "regression", rule, dict(params), loss)
    return make_learner(settings, classes)
