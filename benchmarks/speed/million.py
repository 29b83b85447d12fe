"""Every rule over a million rounds of one event. It fails unless the weights stay finite."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.measure import Line
from benchmarks.speed.replay import stream
from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner, rule_names
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Events, Settings, Shape

ROUNDS, EXPERTS = 1_000_000, 3


def lines() -> Iterator[Line]:
    for rule in rule_names("classification"):
        classes = 0 if rule in rule_names("regression") else 2
        settings = Settings("classification" if classes else "regression", rule)
        learner, (advice, outcomes) = (
            make_learner(settings, classes),
            stream(ROUNDS, EXPERTS, classes),
        )
        state, events = learner.start(Shape(EXPERTS, classes)), learner.clean(Events(advice))
        learner.loop.prepare()
        start = time.perf_counter()
        order = schedule.in_rounds(np.ones(ROUNDS, bool))
        run = Run(learner, state, events, order, outcomes=outcomes).advance()
        seconds = time.perf_counter() - start
        if not (np.isfinite(run.state.vector).all() and np.allclose(run.served.weights.sum(1), 1)):
            raise SystemExit(f"the weights of {rule} did not stay finite")
        yield Line(f"replay {rule}, a million rounds, {EXPERTS} experts", seconds, "s")
