"""Replay beside river's `EWARegressor`; and the core's cost in a server."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from river import base, ensemble

from benchmarks.measure import Line, rate
from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Events, Floats, Keys, Settings, Shape

RULES = (  # label, settings, and events at 10 experts
    ("hedge at a fixed rate", Settings("regression", "hedge", {"eta": 0.1}), 400_000),
    ("bayes", Settings("classification", "bayes"), 400_000),
    ("hedge", Settings("regression", "hedge"), 100_000),
    ("fixed-share", Settings("regression", "fixed-share"), 10_000),
    ("ml-poly", Settings("regression", "ml-poly"), 20_000),
    ("boa", Settings("regression", "boa"), 4_000),
    ("auto", Settings("regression"), 10_000),
    ("auto for classes", Settings("classification"), 10_000),
)


class Column(base.Regressor):
    """An expert that costs river as little as one can."""

    def __init__(self, index: int) -> None:
        self.index = index

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.index]


def stream(events: int, experts: int, classes: int = 0) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    truth = rng.normal(size=events)
    advice = truth[:, None] + rng.normal(size=(events, experts)) * np.linspace(0.5, 2, experts)
    outcomes = truth + rng.normal(size=events) / 2
    if not classes:
        return advice, outcomes
    chance = 1 / (1 + np.exp(-advice))
    return np.stack((1 - chance, chance), axis=-1), (outcomes > 0) * 1.0


def river_rate(experts: int) -> float:
    """Both calls are needed: what `learn_predict_one` returns is not the weighted mean."""
    advice, outcomes = stream(100_000 // experts, experts)
    rows = [dict(enumerate(row)) for row in advice.tolist()]

    def work() -> None:
        blend = ensemble.EWARegressor([Column(i) for i in range(experts)], learning_rate=0.1)
        for row, outcome in zip(rows, outcomes.tolist(), strict=True):
            blend.predict_one(row)
            blend.learn_one(row, outcome)

    return rate(work, len(rows))


def replay_rate(
    settings: Settings, events: int, experts: int, size: int = 1, delay: int = 0, keys: int = 0
) -> float:
    """Events a second, in rounds of `size`."""
    classes = 2 if settings.task == "classification" else 0
    advice, outcomes = stream(events, experts, classes)
    learner = make_learner(settings, classes)
    state, cleaned = learner.start(Shape(experts, classes)), learner.clean(Events(advice))
    touched = Keys(learner.start_keys(state, keys), np.arange(events) % keys) if keys else None
    rounds = np.arange(events) // size if size > 1 else None

    def work() -> None:
        order = schedule.in_rounds(~np.isnan(outcomes), rounds, delay)
        Run(learner, state, cleaned, order, keys=touched, outcomes=outcomes).advance()

    learner.loop.prepare()
    return rate(work, events)


def batch_rate(events: int, keys: int) -> float:
    """`auto` at 10 experts, serving and learning a batch at a time."""
    learner, shape = make_learner(Settings("regression")), Shape(10, 0)
    advice, outcomes = stream(events, shape.experts)
    batches, given = min(500, 50_000 // events), Events(advice)

    def work() -> None:
        state = learner.start(shape)
        rows = learner.start_keys(state, keys)
        for _ in range(batches):
            touched = Keys(rows, np.arange(events) % keys) if keys else None
            run = partial(Run, learner, state, given, keys=touched)
            served = run(schedule.serving(events)).advance().served
            learned = run(schedule.learning(events), served=served, outcomes=outcomes).advance()
            state, rows = learned.state, learned.key_rows

    return rate(work, batches * events)


def lines() -> Iterator[Line]:
    for experts in (10, 100, 1000):
        theirs = river_rate(experts)
        for label, settings, events in RULES:
            ours = replay_rate(settings, min(events, 4_000_000 // experts), experts)
            what = f"replay {label}, {experts} experts"
            yield Line(what, ours, "rounds/s", "river EWARegressor", theirs)
    for size, delay, keys in ((1, 3, 0), (4, 0, 0), (24, 1, 0), (1, 0, 1), (24, 1, 24)):
        what = f"replay auto, 10 experts, rounds of {size}, delay {delay}, keys: {keys}"
        ours = replay_rate(Settings("regression"), 10_000, 10, size, delay, keys)
        yield Line(what, ours, "events/s")
    for events, keys in ((1, 0), (1000, 0), (10_000, 0), (10_000, 10_000)):
        what = f"core alone, auto, batches of {events:,}" + (f", {keys:,} keys" if keys else "")
        yield Line(what, batch_rate(events, keys), "rounds/s")
