"""Experts that the server runs: asking them for advice, and teaching those that learn.

A learner's snapshot is a record of the pool, so it is committed, or thrown away, with the rest.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from experts import FeatureError, ModelError
from onlinesvc import names
from onlinesvc.core.learner import Floats, Ints
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.features import Columns, Features
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.engine.runner import Call, Model, Runner
from onlinesvc.errors import InvalidEvent
from onlinesvc.v1.stored_pb2 import Head

_DEADLINE_EVENTS = 1_000  # a larger batch gets more time, in proportion
_LEARNING_PATIENCE = 30  # deadlines: a lesson that is missed is lost for good


class Hosted:
    """The hosted experts of a pool, in one transaction."""

    def __init__(self, plan: Plan, records: Records, head: Head, runner: Runner | None) -> None:
        self._plan, self._records, self._head, self._runner = plan, records, head, runner
        self.failed: dict[int, str] = {}  # in the latest batch, with the cause

    def advise(self, batch: Batch, lessons: Sequence[tuple[slice, Floats]] = ()) -> None:
        """Write their advice into the batch. With `lessons`, they learn after each round."""
        plan, advice = self._plan, batch.events.advice
        first = advice[:, plan.hosted] if advice.ndim == 2 else advice[:, plan.hosted, 0]
        for row, column in np.argwhere(first == first)[:1]:
            raise InvalidEvent(row, "it is hosted; send features, not advice", plan.hosted[column])
        if not batch.features.blocks:
            name = names.quoted(plan.expert_names[plan.hosted[0]])
            raise InvalidEvent(0, f"features: there are none, and expert {name} needs them")
        columns, self.failed = batch.features.columns(), {}
        calls: dict[int, Call] = {}
        for number in plan.hosted:
            if lessons and number in plan.learners:
                calls[number] = partial(self._rehearse, columns, lessons)
            else:
                calls[number] = partial(self._ask, len(advice), columns)
        for number, given in self._run(calls, len(advice), bool(lessons)).items():
            if isinstance(given, FeatureError):
                name = names.quoted(plan.expert_names[number])
                raise InvalidEvent(0, f"features, for expert {name}: {given}")
            if isinstance(given, Exception):
                self._fail(number, given)
            else:
                advice[:, number] = given

    def teach(self, runs: Sequence[tuple[Ints, Features]], outcomes: Floats, known: Ints) -> None:
        """`runs` are rows with their features; `known`, how many experts each ticket knew of."""
        lessons = {
            number: [
                (features.take(since).columns(), self._outcomes(outcomes[rows[since]]))
                for rows, features in runs
                if len(since := np.flatnonzero(known[rows] > number))
            ]
            for number in self._plan.learners
        }
        calls = {n: partial(_learn, lesson) for n, lesson in lessons.items() if lesson}
        for number, result in self._run(calls, len(outcomes), teaching=True).items():
            if isinstance(result, Exception):
                self._fail(number, result)

    def _run(self, calls: Mapping[int, Call], events: int, teaching: bool) -> dict[int, Any]:
        assert self._runner
        pool = self._plan.pool
        learners = [number for number in calls if pool.experts[number].learns]
        snapshots = dict(zip(learners, self._records.get([f"e{n}" for n in learners]), strict=True))
        classes = tuple(pool.classes)
        jobs = [
            (Model(pool.experts[number].model, classes, snapshots.get(number, b"")), call)
            for number, call in calls.items()
        ]
        patience = _LEARNING_PATIENCE if teaching else 1
        seconds = pool.deadline * patience * max(1, events / _DEADLINE_EVENTS)
        done = dict(zip(calls, self._runner.run(pool.name, jobs, seconds, teaching), strict=True))
        changed = [number for number in learners if done[number].snapshot != snapshots[number]]
        self._records.put({f"e{number}": done[number].snapshot for number in changed})
        return {number: one.result for number, one in done.items()}

    def _ask(self, events: int, columns: Columns, expert: Any) -> Floats:
        """One expert's advice in the pool's form. Advice that is unfit raises, like any fault."""
        plan = self._plan
        given = np.asarray(getattr(expert, "see", expert.advise)(columns), np.float64)
        if np.isinf(given).any():
            raise ModelError("its advice was infinite")
        if expert.output == "score":
            return np.stack([1 - given, given], axis=1).reshape(events, 2)
        if expert.output == "probabilities":
            order = [plan.options[name] for name in expert.classes or plan.pool.classes]
            ordered = np.zeros((events, plan.shape.options))
            ordered[:, order] = given
            ordered[np.isnan(given).any(axis=1)] = np.nan
            given = ordered
        plan.check_alone(given.reshape(events, *plan.advice_shape(plan.shape)[1:]))
        return given

    def _rehearse(
        self, columns: Columns, lessons: Sequence[tuple[slice, Floats]], expert: Any
    ) -> Floats:
        advice = []
        for rows, outcomes in lessons:
            part = {name: column[rows] for name, column in columns.items()}
            advice.append(self._ask(len(outcomes), part, expert))
            if (known := ~np.isnan(outcomes)).any():
                answered = {name: column[known] for name, column in part.items()}
                expert.learn(answered, self._outcomes(outcomes[known]))
        return np.concatenate(advice)

    def _outcomes(self, outcomes: Floats) -> Any:
        plan = self._plan
        return plan.option_names[outcomes.astype(np.intp)] if plan.pool.classes else outcomes

    def _fail(self, number: int, error: Exception) -> None:
        failures = self._head.failures[number]
        failures.count += 1
        failures.last = self.failed[number] = f"{type(error).__name__}: {error}"[:300]


def _learn(lessons: Sequence[tuple[Columns, Any]], expert: Any) -> None:
    for columns, outcomes in lessons:
        expert.learn(columns, outcomes)
