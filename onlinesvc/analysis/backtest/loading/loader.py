"""Checking a history against its pool, and sending what the pool has not had."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc import limits, names
from onlinesvc.analysis.backtest.calendar import lexical
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.loading.naming import event_ids, times_of
from onlinesvc.analysis.backtest.loading.overlap import Memory
from onlinesvc.analysis.backtest.loading.position import Position
from onlinesvc.analysis.backtest.loading.sender import Sender
from onlinesvc.analysis.backtest.result import Backtest
from onlinesvc.analysis.backtest.running import Progress
from onlinesvc.client.pool import Pool
from onlinesvc.client.service import Client
from onlinesvc.core.types import Floats
from onlinesvc.errors import InvalidInput, NotFound, Refused


class Loaded(NamedTuple):
    learned: int
    skipped: int  # the pool had them already


def settings_of(client: Client, name: str, asked: dict[str, Any]) -> dict[str, Any]:
    """What a replay needs of a pool's settings, if it exists. They must be any that were asked."""
    try:
        pool = client.pool(name).settings
    except NotFound:
        return {}
    if pool.arms:
        raise Refused(f'pool "{name}" is a bandit, which learns only from its own choices')
    settings: dict[str, Any] = {"rule": pool.rule, "params": dict(pool.params), "loss": pool.loss}
    settings |= {"quantiles": pool.quantiles[:], "intervals": pool.intervals[:]}
    for field, value in settings.items():
        if asked.get(field, value) != value:
            raise Refused(
                f'pool "{name}" has {field} {value}, not {asked[field]}; use another pool'
            )
    return settings


def load(
    client: Client,
    name: str,
    result: Backtest,
    progress: Progress | None = None,
    *,
    new: bool = False,
) -> Loaded:
    """Give a pool the replayed events that it has not had, creating it if need be.

    A calendar is gone through round by round, as a daily job would have.
    Events with no outcome stay pending. `new` vouches for the rows whose ids it does not know.
    """
    history = result.history
    columns, ids = event_ids(history)
    names.check("ids", ids, limits.ID)
    names.check("keys", history.key_names, limits.ID, repeats=True)
    times = _target_times(history)
    pool = _pool(client, name, result)
    advice = _in_pool_order(history, pool)
    position = Position(pool, history, ids)
    ids = ids or [f"{position.source}-{event}" for event in range(len(history.rows))]
    memory = Memory(pool, history, advice, ids)
    fresh, answers = memory.overlap(position.loaded, named=bool(columns), trusted=new)
    history.notes.append(
        f"The pool knows each row by its {', '.join(columns) or 'place in this history'}."
    )

    sender = Sender(pool, history, ids, times, advice, position, progress)
    schedule = history.schedule
    if np.any(history.waits) or (np.diff(schedule.order) < 0).any():
        due = np.zeros(len(ids), bool)
        due[fresh] = due[answers] = True
        for step in range(schedule.rounds):
            start, stop = np.maximum(schedule.served[step : step + 2], position.loaded).tolist()
            sender.serve(fresh, [*range(start, stop, sender.size), stop], answered=False)
            events = schedule.order[schedule.learned[step] : schedule.learned[step + 1]]
            sender.answer_in_turn(events[due[events]])
    else:
        sender.answer(answers)
        sender.serve(fresh, history.cuts(sender.size, position.loaded), answered=True)
    if late := sender.late:
        history.notes.append(f"Outcomes that came after the pool's wait, unlearned: {late:,}.")
    return Loaded(sender.learned, result.scored - sender.learned - late)


def _target_times(history: History) -> NDArray[np.object_] | None:
    """The time that each event is for, if that and its key settle its outcome."""
    if history.exported and history.table.match("at"):
        return np.array(history.table.labels(["at"]), object)[history.rows]
    if history.calendar is None or "at" not in history.roles:
        return None
    keys = history.calendar.targets * 0 if history.keys is None else history.keys + 1
    targets = np.unique(lexical([keys, history.calendar.targets]), return_inverse=True)[1]
    known, actuals = ~np.isnan(history.outcomes), np.full(len(targets), np.nan)
    actuals[targets[known]] = history.outcomes[known]
    for event in np.flatnonzero(known & (actuals[targets] != history.outcomes))[:1]:
        raise InvalidInput(
            f"{history.where(event)}: another row has the same key and "
            f'"{history.roles["at"][0]}" but another outcome, and a pool has one actual for them. '
            "Name the columns that tell series apart with --key"
        )
    return np.array(times_of(history, "at"), object)


def _pool(client: Client, name: str, result: Backtest) -> Pool:
    try:
        return client.pool(name)
    except NotFound:
        fields = ("rule", "params", "loss", "quantiles", "intervals")
        settings = {field: getattr(result.settings, field) for field in fields}
        history = result.history
        # A pool reads a lone probability as that of its second class.
        classes = sorted(history.classes, key=lambda label: label == history.positive)
        if len(classes) == 2:
            history.notes.append(
                f"The new pool has the classes {', '.join(classes)}. It reads a lone probability "
                f'as that of "{classes[1]}".'
            )
        return client.create_pool(name, experts=history.experts, classes=classes, **settings)


def _in_pool_order(history: History, pool: Pool) -> Floats:
    if (levels := [round(level, 9) for level in pool.settings.quantiles]) != history.levels:
        theirs, ours = (
            f"quantiles {one}" if one else "no quantiles" for one in (levels, history.levels)
        )
        raise InvalidInput(f'pool "{pool.name}" has {theirs}, but the replay has {ours}')
    if bool(history.classes) != bool(pool.classes) or set(history.classes) - set(pool.classes):
        theirs, ours = (", ".join(c) or "numbers" for c in (pool.classes, history.classes))
        raise InvalidInput(f'pool "{pool.name}" predicts {theirs}, but the table has {ours}')
    if not history.classes:
        return history.advice
    advice = np.repeat(history.advice[..., :1] * 0, len(pool.classes), axis=2)
    advice[..., [pool.classes.index(label) for label in history.classes]] = history.advice
    return advice
