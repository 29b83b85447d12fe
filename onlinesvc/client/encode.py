"""Putting events and outcomes into the proto's fields."""

from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any

import numpy as np

from onlinesvc.client.advice import add_advice
from onlinesvc.client.align import Aligner
from onlinesvc.client.corrections import add_times
from onlinesvc.client.features import add_features
from onlinesvc.client.quantiles import add_quantiles, steps_ahead
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows, new_ids
from onlinesvc.client.values import (
    columns_of,
    is_pandas,
    numbers,
    reading,
    text,
    texts,
)
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import canonical, spelled_as


def events(
    roster: Roster,
    ids: Any,
    advice: Any,
    features: Any,
    keys: Any,
    eligible: Any,
    at: Any = None,
    horizons: Any = None,
    current: Any = None,
) -> Rows:
    if (roster.settings.arms or roster.is_blank) and isinstance(ids, int):
        ids = new_ids(ids)
    align = Aligner(ids)
    rows = _events(roster, align, advice, features, keys, eligible, at, horizons)
    if current is not None:
        rows.add("current", _arms(roster, _for_each(align, "current", current, len(rows.ids))))
    return rows


def history(
    roster: Roster,
    ids: Any,
    advice: Any,
    features: Any,
    keys: Any,
    given: Any,
    rounds: Any,
    at: Any = None,
    horizons: Any = None,
) -> tuple[Rows, Rows]:
    """The events, and their outcomes and rounds."""
    align = Aligner(ids)
    if ids is None and advice is None and features is None:  # only the outcomes can be counted
        given = align.column("outcomes", given)
        with reading("outcomes"):
            align.ids = new_ids(len(given))
    rows = _events(
        roster, align, advice, features, keys, None, at, 0 if horizons is None else horizons
    )
    answers = _outcomes(roster, Rows(rows.ids), align.column("outcomes", given))
    if rounds is not None:
        labels = np.array(canonical(texts("rounds", align.column("rounds", rounds))), object)
        answers.add("rounds", np.cumsum(np.r_[False, labels[1:] != labels[:-1]][: len(labels)]))
    return rows, answers


def named(ids: Any) -> Rows:
    return Rows(Aligner(ids if _is_list(ids) or hasattr(ids, "__next__") else [ids]).ids or [])


def outcomes(roster: Roster, ids: Any, given: Any, happened: Any = None) -> Rows:
    align = Aligner(ids)
    if align.ids is None:
        raise InvalidInput("ids: give those of the events")
    rows = _outcomes(roster, Rows(align.ids), align.column("outcomes", given))
    if happened is not None:
        add_times(rows, align, happened)
    return rows


def actuals(roster: Roster, at: Any, given: Any, keys: Any, happened: Any = None) -> Rows:
    if at is None or given is None:
        raise InvalidInput("actuals: give a frame, or `at` and `outcomes`")
    align = Aligner(None)
    lone = isinstance(given, str) or not isinstance(given, Iterable)
    given = [given] if lone else align.column("outcomes", given)
    with reading("outcomes"):
        count = len(given)
    rows = _targets(align, at, keys, count)
    if happened is not None:
        add_times(rows, align, happened)
    return _outcomes(roster, rows, given)


def targets(at: Any, keys: Any) -> Rows:
    count = next((len(column) for column in (at, keys) if _is_list(column)), 1)
    return _targets(Aligner(None), at, keys, count)


def _targets(align: Aligner, at: Any, keys: Any, count: int) -> Rows:
    """Each row's id is only for its receipt."""
    times, keys = _for_each(align, "at", at, count), _for_each(align, "keys", keys, count)
    for what, column in (("at", times), ("keys", keys)):
        if len(column) != count:
            raise InvalidInput(f"{what}: {len(column)} rows for {count} outcomes")
    rows = Rows([f"{key}/{time}" if key else time for key, time in zip(keys, times, strict=True)])
    rows.columns |= {"at": times, "keys": keys}
    return rows


def _events(
    roster: Roster,
    align: Aligner,
    advice: Any,
    features: Any,
    keys: Any,
    eligible: Any,
    at: Any,
    horizons: Any,
) -> Rows:
    advice, features = align.table("advice", advice), align.table("features", features)
    keys = align.column("keys", keys)
    if is_pandas(eligible) and eligible.ndim == 1 and not any(map(_is_list, eligible)):
        eligible = dict(eligible.items()) if eligible.dtype.kind == "b" else list(eligible)
    eligible = align.table("eligible", eligible)
    with reading("ids"):
        table = features if advice is None else advice
        rows = Rows(new_ids(_length(table)) if align.ids is None else align.ids)
    for what, given, add in (
        ("advice", advice, add_quantiles if roster.settings.quantiles else add_advice),
        ("features", features, add_features),
        ("keys", keys, _add_keys),
        ("eligible", eligible, _add_eligible),
    ):
        if given is not None and rows.ids and not (roster.is_blank and what == "advice"):
            with reading(what):
                add(rows, roster, given)
    if at is not None:
        rows.add("at", _for_each(align, "at", at, len(rows.ids)))
    if roster.settings.intervals or roster.settings.quantiles:
        _add_horizons(rows, align, horizons)
    return rows


def _add_horizons(rows: Rows, align: Aligner, horizons: Any) -> None:
    if horizons is not None:
        steps = numbers("horizons", align.column("horizons", horizons))
        if not ((steps >= 0) & (steps < 2**32) & (steps == np.floor(steps))).all():
            raise InvalidInput("horizons: give whole numbers of steps ahead")
        rows.add("horizons", (steps if steps.ndim else np.full(len(rows.ids), steps)).astype(int))
    elif "at" in rows.columns:
        keys = [rows.columns["keys"]] if "keys" in rows.columns else []
        rows.add("horizons", steps_ahead(rows.columns["at"], *keys))


def _for_each(align: Aligner, what: str, given: Any, count: int) -> list[str]:
    """A column, or one value for all rows."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [text(given)] * count
    return texts(what, align.column(what, given))


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str)


def _length(table: Any) -> int:
    return _length(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)


def _outcomes(roster: Roster, rows: Rows, given: Any) -> Rows:
    """What is not plainly a number goes as text, so that it gets a receipt of its own."""
    classes = roster.settings.classes
    with reading("outcomes"):
        if not (isinstance(given, list) and classes):
            array = np.asanyarray(given)
            if array.ndim != 1:
                raise InvalidInput(f"outcomes: give one for each id, not shape {array.shape}")
            if array.dtype.kind in "fiub" and not classes:
                rows.add("values", numbers("outcomes", array))
                return rows
        labels = texts("outcomes", given)
        if classes:
            labels = spelled_as(roster.options, labels)
        if "True" not in classes and {"True", "False"} & set(labels):
            pairs = zip(labels, given, strict=True)
            labels = [str(int(it)) if isinstance(it, bool | np.bool_) else to for to, it in pairs]
        rows.add("labels", labels)
        return rows


def _add_keys(rows: Rows, _: Roster, keys: Any) -> None:
    rows.add("keys", texts("keys", keys))


def _add_eligible(rows: Rows, roster: Roster, eligible: Any) -> None:
    """Arms for all events, a list of arms for each, or a table of booleans."""
    mask = None
    if (columns := columns_of(eligible)) is not None:
        arms, mask = list(columns), np.array([numbers("eligible", c) for c in columns.values()]).T
    else:
        listed = [eligible] if isinstance(eligible, str) else list(eligible)
        if not any(_is_list(arm) or isinstance(arm, bool | np.bool_) for arm in listed):
            arms = texts("eligible", listed)
        elif isinstance(next(iter(listed[0]), None), bool | np.bool_):
            mask = numbers("eligible", eligible)
            arms = roster.choices.of("eligible", mask.shape[1])
        else:
            each = [set(_arms(roster, some)) for some in listed]
            arms = sorted(set().union(*each))
            mask = np.array([[arm in some for arm in arms] for some in each])
    if not arms:
        raise InvalidInput("eligible: no arm is eligible")
    rows.headings["eligible"] = _arms(roster, arms)
    if mask is not None:
        rows.add("eligible_mask", np.broadcast_to(mask > 0, (len(rows.ids), len(arms))))


def _arms(roster: Roster, given: Any) -> list[str]:
    listed = list(given) if isinstance(given, Set) else given
    return spelled_as(roster.options, texts("eligible", listed))
