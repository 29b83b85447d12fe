"""What follows from a pool's configuration, worked out once for each change to it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from onlinesvc import names
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Events, Floats, Learner, Settings, Shape, Task
from onlinesvc.errors import InvalidInput, Refused
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.stored_pb2 import Config

FORMAT = 1


def learner_of(pool: pb.Pool) -> Learner:
    task: Task = "bandit" if pool.arms else "classification" if pool.classes else "regression"
    return make_learner(Settings(task, pool.rule, dict(pool.params), pool.loss), len(pool.classes))


class Plan:
    """Experts and arms are numbered by their position, which is never reused."""

    def __init__(self, config: Config) -> None:
        self.config, self.pool = config, config.pool
        pool = self.pool
        self.name = pool.name
        self.learner = learner_of(pool)
        self.task = self.learner.settings.task
        self.expert_names = np.array([expert.name for expert in pool.experts], object)
        self.option_names = np.array([*pool.classes, *(arm.name for arm in pool.arms)], object)
        self.in_order = self.expert_names.tolist()
        self.shape = Shape(len(self.expert_names), len(self.option_names))
        # A name that was retired and added again means the newer one.
        self.experts = {name: number for number, name in enumerate(self.expert_names)}
        self.options = {name: number for number, name in enumerate(self.option_names)}
        self.arms = self.options if pool.arms else {}
        self.option_kind = "arm" if pool.arms else "class"
        self.serving = np.array([not expert.retired for expert in pool.experts], bool)
        self.offered = np.array(
            [True] * len(pool.classes) + [not a.retired for a in pool.arms], bool
        )
        self.low, self.high = pool.reward_range or (0.0, 1.0)
        self.silence = self._silence()
        members = list(enumerate(pool.experts))
        self.hosted = [number for number, e in members if e.model and not e.retired]
        self.learners = [number for number in self.hosted if pool.experts[number].learns]
        self.models = {pool.experts[number].model for number in self.hosted}
        self.detectors = [number for number, expert in members if expert.detector]

    def advice_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape if shape.options else (shape.experts,)

    def prior(self) -> Floats | None:
        prior = np.array([expert.prior for expert in self.pool.experts])
        return prior / prior.sum() if prior.any() else None

    def everyone(self) -> Events:
        """An event in which only the retired are asleep."""
        advice = np.full((1, *self.advice_shape(self.shape)), 1 / max(self.shape.options, 1))
        advice[:, ~self.serving] = np.nan
        return Events(advice, self.offered[None] if self.arms else None)

    def check_alone(self, advice: Floats) -> None:
        """Raise if one expert's advice, where it is awake, could not be served."""
        awake = ~np.isnan(advice.reshape(len(advice), -1)[:, 0])
        if awake.any():
            self.learner.clean(Events(advice[awake, None]))

    def outcomes(
        self, values: Sequence[float], labels: Sequence[str]
    ) -> tuple[Floats, dict[int, str]]:
        """Outcomes as numbers or class numbers, and the rows that cannot be learned, with why."""
        if self.task == "classification":
            return self._classes(labels or [f"{value:.15g}" for value in values])
        outcomes, faults = _numbers(labels) if labels else (np.array(values, np.float64), {})
        if self.task != "bandit":
            return outcomes, self.learner.faults(outcomes) | faults
        outside = np.flatnonzero(~((outcomes >= self.low) & (outcomes <= self.high))).tolist()
        ends = f"the pool's reward_range, [{self.low:g}, {self.high:g}]"
        return outcomes, {row: f"{outcomes[row]} is not in {ends}" for row in outside} | faults

    def scaled(self, outcomes: Floats) -> Floats:
        """Outcomes as the learner takes them."""
        return (outcomes - self.low) / (self.high - self.low) if self.arms else outcomes

    def _classes(self, labels: Sequence[str]) -> tuple[Floats, dict[int, str]]:
        labels = labels[:]
        outcomes = np.array(list(map(self.options.get, labels)), np.float64)  # None becomes NaN
        rows = np.flatnonzero(np.isnan(outcomes)).tolist()
        causes = {
            label: names.unknown("class", label, self.options, self.name)
            for label in {labels[row] for row in rows}
        }
        return outcomes, {row: causes[labels[row]] for row in rows}

    def _silence(self) -> float | None:
        pool = self.pool
        if pool.unanswered_ignore:
            return None
        labels = [pool.unanswered_label] if pool.HasField("unanswered_label") else []
        outcomes, faults = self.outcomes([pool.unanswered_value], labels)
        if faults:
            raise InvalidInput(f"unanswered: {faults[0]}")
        return float(outcomes[0])


def _numbers(texts: Sequence[str]) -> tuple[Floats, dict[int, str]]:
    numbers, faults = [], {}
    for row, text in enumerate(texts):
        try:
            numbers.append(float(text))
        except ValueError:
            numbers.append(np.nan)
            faults[row] = f"{names.quoted(text)} is not a number"
    return np.array(numbers), faults


@lru_cache(maxsize=4096)
def plan_of(stored: bytes) -> Plan:
    config = Config.FromString(stored)
    if config.format != FORMAT:
        raise Refused(
            f"the pool is stored in format version {config.format}, and this server reads "
            f"version {FORMAT}: upgrade the server"
        )
    return Plan(config)
