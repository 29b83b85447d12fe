"""Frames in Nixtla's layout: `unique_id`, `ds`, `cutoff`, `y`, and a column for each model."""

import re
from typing import Any, NamedTuple

import numpy as np

from onlinesvc import identity, names
from onlinesvc.client.quantiles import steps_ahead
from onlinesvc.client.results import Predictions
from onlinesvc.client.roster import Roster
from onlinesvc.client.values import columns_of, is_absent, texts, with_levels
from onlinesvc.errors import InvalidInput

KEY, TIME, ISSUED, OUTCOME = "unique_id", "ds", "cutoff", "y"
_DESCRIBING = re.compile(r"unique_id|ds|cutoff|y|index|.+-(lo|hi)-[\d.]+|.+-median")


class Forecasts(NamedTuple):
    ids: list[str]
    advice: dict[str, Any]
    others: dict[str, Any]  # arguments of `predict_many`


def forecasts(roster: Roster, frame: Any, result: str) -> Forecasts:
    """A column that is no expert's is a feature if the pool hosts models, or else a mistake."""
    columns = _columns(frame, TIME)
    keys, times = _targets(columns)
    advice = {name: one for name, one in columns.items() if name in roster.known}
    others = {
        name: one
        for name, one in columns.items()
        if name not in advice and name != result and not _DESCRIBING.fullmatch(name)
    }
    if result in advice:
        raise InvalidInput(f"name: {names.quoted(result)} is an expert's column; give another")
    if levels := roster.settings.quantiles[:]:
        advice = _quantiles(roster, columns)
    hosts = any(expert.model and not expert.retired for expert in roster.settings.experts)
    for name in () if hosts else others:
        known = dict.fromkeys(roster.known, 0)
        raise InvalidInput(f"frame: {names.unknown('expert', name, known, roster.settings.name)}")
    issued = texts(ISSUED, columns[ISSUED]) if ISSUED in columns else None
    given: dict[str, Any] = {"features": others or None, "keys": keys, "at": times}
    if issued and (levels or roster.settings.intervals):
        given["horizons"] = steps_ahead(times, keys, issued)
    return Forecasts(forecast_ids(keys, issued, times), advice, given)


def _quantiles(roster: Roster, columns: dict[str, Any]) -> dict[str, Any]:
    """A model's own column is its median, unless it has one named so."""
    advice: dict[str, Any] = {}
    for name in columns:
        match = re.fullmatch(r"(.+)-(?:(lo|hi)-([\d.]+)|median)", name)
        if name in roster.known:
            advice.setdefault(name, {}).setdefault(0.5, columns[name])
        elif match and match[1] in roster.known:
            half = float(match[3] or 0) / (-200 if match[2] == "lo" else 200)
            advice.setdefault(match[1], {})[0.5 + half] = columns[name]
    return advice


def column_name(model: str, level: float) -> str:
    """Nixtla's name for a quantile."""
    if level == 0.5:
        return model
    return f"{model}-{'lo' if level < 0.5 else 'hi'}-{round(abs(200 * level - 100), 7):g}"


def results(served: Predictions, name: str) -> dict[str, Any]:
    if served.classes:
        return {name: served.labels}
    quantiles = dict(served.quantiles)
    for share, (low, high) in served.intervals.items():
        quantiles |= {0.5 - share / 2: low, 0.5 + share / 2: high}
    return {name: served.values} | {
        column_name(name, at): quantiles[at] for at in sorted(quantiles)
    }


def forecast_ids(keys: list[str], issued: list[str] | None, times: list[str]) -> list[str]:
    """`key/cutoff/time`, so that a job that runs again sends the same ids.

    With no cutoffs, the earliest time of each series stands in, as `from TIME`.
    """
    keys, times = identity.canonical(keys), identity.canonical(times)
    if issued is None:
        latest_first = np.argsort(-identity.time_ranks(times), kind="stable").tolist()
        first = {keys[row]: times[row] for row in latest_first}
        return [f"{key}/from {first[key]}/{time}" for key, time in zip(keys, times, strict=True)]
    return list(map("/".join, zip(keys, identity.canonical(issued), times, strict=True)))


def actuals(frame: Any) -> tuple[list[str], list[Any], list[str]]:
    """The times, outcomes and keys of the rows that have a `y`."""
    columns = _columns(frame, TIME, OUTCOME)
    (keys, times), outcomes = _targets(columns), np.asarray(columns[OUTCOME]).tolist()
    rows = [row for row, outcome in enumerate(outcomes) if not is_absent(outcome)]
    return [times[r] for r in rows], [outcomes[r] for r in rows], [keys[r] for r in rows]


def with_columns(frame: Any, columns: dict[str, Any]) -> Any:
    """A copy, of the same library."""
    if hasattr(frame, "assign"):
        return frame.assign(**columns)
    return frame.with_columns(**columns) if hasattr(frame, "with_columns") else {**frame, **columns}


def _columns(frame: Any, *needed: str) -> dict[str, Any]:
    columns = columns_of(with_levels(frame, (KEY, TIME, ISSUED)))
    for name in needed:
        if columns is None or name not in columns:
            raise InvalidInput(f'frame: it needs a column "{name}", as Nixtla\'s tables have')
    return columns or {}


def _targets(columns: dict[str, Any]) -> tuple[list[str], list[str]]:
    times = texts(TIME, columns[TIME])
    if not all(times):
        raise InvalidInput(f'frame: row {times.index("")} has no "{TIME}"')
    return texts(KEY, columns[KEY]) if KEY in columns else [""] * len(times), times
