"""Running rules over a history, and scoring them beside the mixes they should beat."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest import comparing
from onlinesvc.analysis.backtest.hindsight import Mixer
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.reading import exports, read_history
from onlinesvc.analysis.backtest.reading.quantiles import Asked
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.backtest.running import (
    Progress,
    checked,
    checked_benchmarks,
    learners_for,
    run_rule,
)
from onlinesvc.core.catalog import rule_names
from onlinesvc.core.losses import NAMES, make_loss
from onlinesvc.core.types import Settings
from onlinesvc.errors import InvalidInput


def replay(
    data: Any,
    outcome: Any = None,
    *,
    experts: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    benchmark: Sequence[str] = (),
    issued: Any = None,
    at: Any = None,
    round: Any = None,
    key: Any = None,
    id: Any = None,
    delay: int | str | timedelta | None = None,
    rule: str = "auto",
    params: Mapping[str, float] | None = None,
    loss: str = "",
    quantiles: Sequence[float] = (),
    intervals: Sequence[float] = (),
    progress: Progress | None = None,
) -> Backtest:
    """Predict each row from the outcomes known by then, as a live pool would have.

    `data` is a file, a pandas or polars frame, a dict of columns, or an array of advice shaped
    (events, experts) or (events, experts, classes). `outcome`, `round` and `key` each name a
    column or give its values, which are matched by their index if they come from pandas. `key` may
    name several columns, and so may `id`, by which a pool that is loaded knows a row.
    `experts` picks columns; with `classes`, it names an array's axes.
    `issued` and `at` are the times at which and for which each forecast was made; Nixtla's and
    hubverse's columns are found by themselves. Outcomes come `delay` late: so many rounds, or a
    duration such as "2d". A `benchmark` is scored and not blended. `rule="all"` also runs every
    other rule that fits.

    A table of quantiles is blended as such, unless the loss, the rule or `intervals` ask for
    numbers. `quantiles` picks its levels, or names those of an array (events, experts, levels).
    """
    if rule == "all" and params:
        raise InvalidInput('parameters belong to one rule, so they cannot go with "all"')
    quantiles, intervals = (np.ravel(one).tolist() for one in (quantiles, intervals))
    for_classes = set(rule_names("classification")) - set(rule_names("regression"))
    history = read_history(
        data,
        outcome,
        experts=experts,
        classes=classes,
        benchmark=benchmark,
        issued=issued,
        at=at,
        delay=delay,
        asked=_asked(rule, loss, quantiles, intervals),
        round=round,
        key=key,
        id=id,
        of_classes=loss in NAMES["classification"] or rule in for_classes,
    )
    if history.exported and history.task == "regression":
        intervals = intervals or exports.intervals(history.table)
    asked = Settings(history.task, rule, params or {}, loss, (*history.levels,), (*intervals,))
    return _backtest(history, asked, progress)


def _backtest(history: History, asked: Settings, progress: Progress | None) -> Backtest:
    learner, *rivals = learners_for(history, asked)
    settings, events = learner.settings, checked(history, learner)
    of_benchmarks = checked_benchmarks(history, learner)
    run = run_rule(history, events, learner, progress)
    if history.exported:
        served = run.prediction if history.options else run.prediction[:, :1]
        told = exports.agreement(history.table, history.rows, history.options, served)
        history.notes.append(told)
    rules = {settings.rule: run.summary.loss}
    for rival in rivals:
        rules[rival.settings.rule] = run_rule(history, events, rival, progress).summary.loss

    known = ~np.isnan(history.outcomes)
    scored = slice(None) if known.all() else known
    mixer = Mixer(settings, events.advice[scored], history.outcomes[scored])
    best, best_loss = mixer.best(run.summary.losses)

    losses = partial(comparing.event_losses, settings, history)
    ours = losses(run.prediction)
    theirs = {name: losses(one) for name, one in of_benchmarks.items()}
    benchmarks = {name: comparing.overall(ours, one) for name, one in theirs.items()}
    enough = comparing.HEADLINE_SHARE * known.sum()
    against = next((name for name, part in benchmarks.items() if part.events >= enough), None)
    mean = losses(comparing.plain_mean(events.advice))
    median = None if history.classes else losses(comparing.median(events.advice))
    return Backtest(
        history,
        settings,
        *run,
        plain_mean_loss=comparing.overall(ours, mean).other,
        median_loss=None if median is None else comparing.overall(ours, median).other,
        best_mix_loss=best_loss,
        best_mix=dict(zip(history.experts, best.tolist(), strict=True)),
        rules=rules,
        against_benchmarks=benchmarks,
        comparison=comparing.compare(
            history, against or comparing.MEAN, ours, theirs[against] if against else mean
        ),
    )


def _asked(rule: str, loss: str, levels: Sequence[float], intervals: Sequence[float]) -> Asked:
    if levels or loss in NAMES["quantiles"]:
        return Asked(True, levels)
    if loss.startswith("pinball:"):
        return Asked(False, level=make_loss(Settings("regression", loss=loss)).quantile)
    return Asked(False if loss or intervals or rule not in rule_names("quantiles") else None)
