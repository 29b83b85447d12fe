"""Running one rule over a history."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.history import History
from onlinesvc.core import learner as learning
from onlinesvc.core.catalog import make_learner, rule_names
from onlinesvc.core.learner import Learner
from onlinesvc.core.losses import make_loss
from onlinesvc.core.types import Events, Floats, Keys, Settings, Shape, Summary
from onlinesvc.errors import InvalidEvent, InvalidInput

Progress = Callable[[str, int, int], None]  # the rule, events done, events in all

_STAGES = 32


class Run(NamedTuple):
    prediction: Floats
    weights: Floats
    summary: Summary
    stages: dict[int, Summary]


def checked(history: History, learner: Learner) -> Events:
    known = np.flatnonzero(~np.isnan(history.outcomes))
    if not len(known):
        raise InvalidInput(f"{history.table.source} has no row with both advice and an outcome")
    try:
        for row, reason in learner.faults(history.outcomes[known]).items():
            raise InvalidEvent(int(known[row]), reason)
        return learner.clean(Events(history.advice, horizon=history.steps))
    except InvalidEvent as fault:
        raise history.blame(fault) from None


def checked_benchmarks(history: History, learner: Learner) -> dict[str, Floats]:
    """Each one's advice, held to what an expert's must be."""
    cleaned = {}
    for name, advice in history.benchmarks.items():
        awake = np.flatnonzero(~np.isnan(advice.reshape(len(advice), -1)).all(1))
        if np.isnan(history.outcomes[awake]).all():
            raise InvalidInput(f'the benchmark "{name}" has no forecast of a known outcome')
        cleaned[name] = advice.copy()
        try:
            cleaned[name][awake] = learner.clean(Events(advice[awake, None])).advice[:, 0]
        except InvalidEvent as fault:
            where = history.where(awake[fault.row])
            raise InvalidInput(f'{where}, benchmark "{name}": {fault.reason}') from None
    return cleaned


def learners_for(history: History, settings: Settings) -> list[Learner]:
    """The one that is asked for, or all that work under one loss, the default first."""
    if settings.rule != "all":
        return [make_learner(settings, len(history.options))]
    settings = settings._replace(loss=make_loss(settings).name)
    learners, unfit = [], []
    for rule in rule_names(settings.task):
        try:
            learners.append(make_learner(settings._replace(rule=rule), len(history.options)))
        except InvalidInput:
            unfit.append(rule)
    if unfit:
        history.notes.append(f"Not run, as they need another loss: {', '.join(unfit)}.")
    return learners


def run_rule(history: History, events: Events, learner: Learner, progress: Progress | None) -> Run:
    """Replay in stages, to show progress and to read the guarantee after each."""
    total, shape = len(history.rows), Shape(len(history.experts), len(history.options))
    state, keys = learner.start(shape), None
    if history.keys is not None:
        keys = Keys(learner.start_keys(state, len(history.key_names)), history.keys)
    order = history.schedule
    draws = np.random.default_rng(0).random(total)
    run = learning.Run(
        learner, state, events, order, keys=keys, draws=draws, outcomes=history.outcomes
    )
    everyone = Events(np.full_like(events.advice[:1], 1 / max(shape.options, 1)))
    stages = {}
    ends = np.searchsorted(order.served, np.linspace(0, total, _STAGES + 1)[1:-1])
    for rounds in sorted({*ends.tolist(), order.rounds}):
        done = int(order.served[rounds])
        stages[done] = learner.summary(run.advance(rounds).state, everyone, run.delays)
        if progress:
            progress(learner.settings.rule, done, total)
    return Run(run.served.prediction, run.served.weights, stages[total], stages)
