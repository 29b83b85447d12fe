"""Experts that the server runs: asking them for advice, and teaching those that learn.

A learner's snapshot is a record of the pool, so it is committed, or thrown away, with the rest.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from experts import FeatureError, ModelError
from onlinesvc import names
from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.features import Columns, Features
from onlinesvc.engine.head import Failures, Head
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.engine.runner import Call, Model, Runner
from onlinesvc.errors import InvalidEvent

_DEADLINE_EVENTS = 1_000  # a larger batch gets more time, in proportion
_LEARNING_PATIENCE = 30  # deadlines: a lesson that is missed is lost for good


def snapshot_name(number: int) -> str:
    return f"e{number}"


class Hosted:
    """The hosted experts of a pool, in one transaction."""

    def __init__(self, plan: Plan, records: Records, head: Head, runner: Runner | None) -> None:
        self._plan, self._records, self._head, self._runner = plan, records, head, runner
        self.failed: dict[int, str] = {}  # in the latest batch, by column, with the cause

    def advise(self, batch: Batch, lessons: Sequence[tuple[slice, Floats]] = ()) -> None:
        """Write their advice into the batch. With `lessons`, they learn after each round."""
        plan, advice = self._plan, batch.events.advice
        first = advice[:, plan.hosted] if advice.ndim == 2 else advice[:, plan.hosted, 0]
        for row, column in np.argwhere(first == first)[:1]:
            raise InvalidEvent(row, "it is hosted; send features, not advice", plan.hosted[column])
        if not batch.features.blocks:
            name = names.quoted(plan.column_names[plan.hosted[0]])
            raise InvalidEvent(0, f"features: there are none, and expert {name} needs them")
        columns, self.failed = batch.features.columns(), {}
        calls: dict[int, Call] = {}
        for at in plan.hosted:
            if lessons and at in plan.learners:
                calls[at] = partial(self._replay, columns, lessons)
            else:
                calls[at] = partial(self._ask, len(advice), columns)
        for at, given in self._run(calls, len(advice), bool(lessons)).items():
            if isinstance(given, FeatureError):
                name = names.quoted(plan.column_names[at])
                raise InvalidEvent(0, f"features, for expert {name}: {given}")
            if isinstance(given, Exception):
                self._fail(at, given)
            else:
                advice[:, at] = given

    def teach(self, runs: Sequence[tuple[Ints, Features]], outcomes: Floats, asked: Bools) -> None:
        """`runs` are rows with their features; `asked`, who served the pool at each."""
        asked = np.broadcast_to(asked, (len(outcomes), asked.shape[1]))
        lessons = {
            at: [
                (features.take(since).columns(), self._outcomes(outcomes[rows[since]]))
                for rows, features in runs
                if len(since := np.flatnonzero(asked[rows, at]))
            ]
            for at in self._plan.learners
        }
        calls = {n: partial(_learn, lesson) for n, lesson in lessons.items() if lesson}
        for at, result in self._run(calls, len(outcomes), teaching=True).items():
            if isinstance(result, Exception):
                self._fail(at, result)

    def _run(self, calls: Mapping[int, Call], events: int, teaching: bool) -> dict[int, Any]:
        assert self._runner
        plan, pool = self._plan, self._plan.settings
        learners = [at for at in calls if plan.members[at].learns]
        records = {at: snapshot_name(plan.columns[at]) for at in learners}
        snapshots = dict(zip(learners, self._records.get(list(records.values())), strict=True))
        classes = tuple(pool.classes)
        jobs = [
            (Model(plan.members[at].model, classes, snapshots.get(at, b"")), call)
            for at, call in calls.items()
        ]
        patience = _LEARNING_PATIENCE if teaching else 1
        seconds = (pool.deadline or 0) * patience * max(1, events / _DEADLINE_EVENTS)
        done = dict(zip(calls, self._runner.run(pool.name, jobs, seconds, teaching), strict=True))
        changed = [at for at in learners if done[at].snapshot != snapshots[at]]
        self._records.put({records[at]: done[at].snapshot for at in changed})
        return {at: one.result for at, one in done.items()}

    def _ask(self, events: int, columns: Columns, expert: Any) -> Floats:
        """One expert's advice in the pool's form. Advice that is unfit raises, like any fault."""
        plan = self._plan
        columns = plan.task.hosted_rows(expert, columns)
        given = np.asarray(getattr(expert, "see", expert.advise)(columns), np.float64)
        if np.isinf(given).any():
            raise ModelError("its advice was infinite")
        advice = plan.task.hosted(expert, given).reshape(events, *plan.advice_shape(1))
        awake = ~np.isnan(advice.reshape(events, -1)[:, 0])
        if expert.output != "score" and awake.any():
            plan.task.check_hosted(advice[awake])
        return advice[:, 0]

    def _replay(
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
        values, labels = self._plan.task.shown(outcomes)
        return labels if len(labels) else values

    def _fail(self, at: int, error: Exception) -> None:
        failures = self._head.failures.setdefault(self._plan.columns[at], Failures())
        failures.count += 1
        failures.last = self.failed[at] = f"{type(error).__name__}: {error}"[:300]


def _learn(lessons: Sequence[tuple[Columns, Any]], expert: Any) -> None:
    for columns, outcomes in lessons:
        expert.learn(columns, outcomes)
