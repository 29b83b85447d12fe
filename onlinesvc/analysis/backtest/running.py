"""Running one rule over a history."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.history import History
from onlinesvc.core.catalog import make_learner, rule_names
from onlinesvc.core.learner import Delays, Events, Floats, Keys, Learner, Settings, Shape, Summary
from onlinesvc.core.losses import make_loss
from onlinesvc.core.replay import replay as replay_events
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
        return learner.clean(Events(history.advice))
    except InvalidEvent as fault:
        raise history.blame(fault) from None


def learners_for(history: History, settings: Settings) -> list[Learner]:
    """The one that is asked for, or all that work under one loss, the default first."""
    if settings.rule != "all":
        return [make_learner(settings, len(history.classes))]
    settings = settings._replace(loss=make_loss(settings).name)
    learners, unfit = [], []
    for rule in rule_names(settings.task):
        try:
            learners.append(make_learner(settings._replace(rule=rule), len(history.classes)))
        except InvalidInput:
            unfit.append(rule)
    if unfit:
        history.notes.append(f"Not run, as they need another loss: {', '.join(unfit)}.")
    return learners


def run_rule(
    history: History, events: Events, learner: Learner, delay: int, progress: Progress | None
) -> Run:
    """Replay in stages, to read the guarantee after each. Late outcomes allow no pause."""
    total, rounds = len(history.rows), history.rounds
    shape = Shape(len(history.experts), len(history.classes))
    state, delays, draws = learner.start(shape), Delays(), np.random.default_rng(0).random(total)
    key_rows: Floats | None = np.full((len(history.key_names), learner.key_width(shape)), np.nan)
    everyone = Events(np.full_like(events.advice[:1], 1 / max(shape.options, 1)))
    stages, summaries = [], {}

    def show(done: int) -> None:
        if progress:
            progress(learner.settings.rule, start + done, total)

    for start, stop in pairwise(history.cuts(total if delay else -(-total // _STAGES))):
        rows = slice(start, stop)
        keys = (
            None if history.keys is None or key_rows is None else Keys(key_rows, history.keys[rows])
        )
        state, key_rows, served, delays = replay_events(
            learner,
            state,
            Events(events.advice[rows]),
            history.outcomes[rows],
            keys,
            None if rounds is None else rounds[rows],
            delay,
            draws[rows],
            delays,
            show,
        )
        stages.append(served[:2])
        summaries[stop] = learner.summary(state, everyone, delays)
    prediction, weights = map(np.concatenate, zip(*stages, strict=True))
    return Run(prediction, weights, summaries[total], summaries)
