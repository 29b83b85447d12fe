"""Running rules over a history, and scoring them beside the mixes they should beat."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.hindsight import Mixer
from onlinesvc.analysis.backtest.history import History, read_history
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.core.catalog import make_learner, rule_names
from onlinesvc.core.learner import Delays, Events, Floats, Keys, Learner, Settings, Shape, Summary
from onlinesvc.core.losses import NAMES, make_loss
from onlinesvc.core.replay import replay as replay_events
from onlinesvc.errors import InvalidEvent, InvalidInput

Progress = Callable[[str, int, int], None]  # the rule, events done, events in all

_STAGES = 32


class _Run(NamedTuple):
    prediction: Floats
    weights: Floats
    summary: Summary
    stages: dict[int, Summary]


def replay(
    data: Any,
    outcome: Any = None,
    *,
    experts: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    round: Any = None,
    key: Any = None,
    delay: int = 0,
    rule: str = "auto",
    params: Mapping[str, float] | None = None,
    loss: str = "",
    progress: Progress | None = None,
) -> Backtest:
    """Predict each row from the outcomes before it, as a live pool would have.

    `data` is a file, a pandas or polars frame, a dict of columns, or an array of advice shaped
    (events, experts) or (events, experts, classes). `outcome`, `round` and `key` each name a
    column or give its values. `experts` picks columns; with `classes`, it names an array's axes.
    Outcomes come `delay` rounds late. `rule="all"` also runs every other rule that fits.
    """
    if not isinstance(delay, int | np.integer) or delay < 0:
        raise InvalidInput(f"the delay is a whole number of rounds, 0 or more, and not {delay!r}")
    if rule == "all" and params:
        raise InvalidInput('parameters belong to one rule, so they cannot go with "all"')
    for_classes = set(rule_names("classification")) - set(rule_names("regression"))
    history = read_history(
        data,
        outcome,
        experts=experts,
        classes=classes,
        round=round,
        key=key,
        of_classes=loss in NAMES["classification"] or rule in for_classes,
    )
    settings = Settings(history.task, rule, params or {}, loss)
    learner, *rivals = _learners(history, settings)
    events = _checked(history, learner)
    run = _run(history, events, learner, delay, progress)
    rules = {learner.settings.rule: run.summary.loss}
    for rival in rivals:
        rules[rival.settings.rule] = _run(history, events, rival, delay, progress).summary.loss

    known = ~np.isnan(history.outcomes)
    scored = slice(None) if known.all() else known
    mixer = Mixer(learner.settings, events.advice[scored], history.outcomes[scored])
    best, best_loss = mixer.best(run.summary.losses)
    return Backtest(
        history,
        learner.settings,
        delay,
        *run,
        plain_mean_loss=mixer.mean_loss(np.ones(len(best))),
        best_mix_loss=best_loss,
        best_mix=dict(zip(history.experts, best.tolist(), strict=True)),
        rules=rules,
    )


def _checked(history: History, learner: Learner) -> Events:
    known = np.flatnonzero(~np.isnan(history.outcomes))
    if not len(known):
        raise InvalidInput(f"{history.table.source} has no row with both advice and an outcome")
    try:
        for row, reason in learner.faults(history.outcomes[known]).items():
            raise InvalidEvent(int(known[row]), reason)
        return learner.clean(Events(history.advice))
    except InvalidEvent as fault:
        raise history.blame(fault) from None


def _learners(history: History, settings: Settings) -> list[Learner]:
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


def _run(
    history: History, events: Events, learner: Learner, delay: int, progress: Progress | None
) -> _Run:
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
    return _Run(prediction, weights, summaries[total], summaries)
