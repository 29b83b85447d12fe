"""Running rules over a history, and scoring them beside the mixes they should beat."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest.hindsight import Mixer
from onlinesvc.analysis.backtest.history import read_history
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.backtest.running import Progress, checked, learners_for, run_rule
from onlinesvc.core.catalog import rule_names
from onlinesvc.core.learner import Settings
from onlinesvc.core.losses import NAMES
from onlinesvc.errors import InvalidInput


def replay(
    data: Any,
    outcome: Any = None,
    *,
    experts: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    round: Any = None,
    key: Any = None,
    id: Any = None,
    delay: int = 0,
    rule: str = "auto",
    params: Mapping[str, float] | None = None,
    loss: str = "",
    progress: Progress | None = None,
) -> Backtest:
    """Predict each row from the outcomes before it, as a live pool would have.

    `data` is a file, a pandas or polars frame, a dict of columns, or an array of advice shaped
    (events, experts) or (events, experts, classes). `outcome`, `round` and `key` each name a
    column or give its values, which are matched by their index if they come from pandas. `key` may
    name several columns, and so may `id`, by which a pool that is loaded knows a row.
    `experts` picks columns; with `classes`, it names an array's axes.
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
        id=id,
        of_classes=loss in NAMES["classification"] or rule in for_classes,
    )
    settings = Settings(history.task, rule, params or {}, loss)
    learner, *rivals = learners_for(history, settings)
    events = checked(history, learner)
    run = run_rule(history, events, learner, delay, progress)
    rules = {learner.settings.rule: run.summary.loss}
    for rival in rivals:
        rules[rival.settings.rule] = run_rule(history, events, rival, delay, progress).summary.loss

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
