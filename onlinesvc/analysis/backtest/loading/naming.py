"""The ids under which a pool knows the rows of a history."""

import re
from collections import Counter

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.tables import is_named_id, times
from onlinesvc.client.frames import forecast_ids
from onlinesvc.errors import InvalidInput

_AS_A_CLIENT_WRITES = re.compile(r"\d{4}(-\d\d|Q\d).*|\d+")


def event_ids(history: History) -> tuple[list[str], list[str]]:
    """The columns that tell the events apart, and each event's id. Both are empty if none do."""
    fault, roles = None, history.roles
    if "issued" in roles and "at" in roles and not _stated(history):
        ids = forecast_ids(history.event_keys, times_of(history, "issued"), times_of(history, "at"))
        if len(set(ids)) == len(ids):
            return [*roles.get("key", []), *roles["issued"], *roles["at"]], ids
    for names in _candidates(history):
        labels = history.table.labels(names)
        ids = [labels[row] for row in history.rows.tolist()]
        spellings = identity.canonical(ids)
        if all(ids) and len(set(spellings)) == len(ids):
            return names, ids
        if names == _stated(history):
            fault = _fault(history, spellings)
    if fault:
        raise fault
    return [], []


def times_of(history: History, role: str) -> list[str]:
    """Each event's time as a client would give it, and so a date with its year first."""
    table, [name] = history.table, history.roles[role]
    codes, labels = table.codes(name)
    readings = times.read_times(table, name).values()
    if readings and not all(map(_AS_A_CLIENT_WRITES.fullmatch, labels)):
        (instants, _, zoned), *others = readings
        if others:
            raise times.day_or_month(table, name, int(history.rows[0]))
        distinct, codes = np.unique(instants, return_inverse=True)
        labels = [f"{text}+00:00" if zoned else text for text in identity.texts(distinct)]
    labels = identity.canonical(labels)
    return [labels[code] for code in codes[history.rows].tolist()]


def _stated(history: History) -> list[str]:
    """The columns that are meant as the events' ids."""
    found = history.table.match("id") or history.table.match("event_id")
    usual = [found] if found and found in history.left_out else []
    return history.roles.get("id", usual)


def _candidates(history: History) -> list[list[str]]:
    """The ids; or else the series and times, with other labels only where those repeat."""
    table, roles, stated = history.table, history.roles, _stated(history)
    if "id" in roles:
        return [stated]
    labels = sorted(history.labels)
    times = [name for name in labels if table.kind(name) == "date"] or roles.get("round", [])
    ids = [name for name in labels if is_named_id(name)]
    series = [name for name in roles.get("key", ids) if name not in times]
    rest = [name for name in labels if name not in (*series, *times) and table.kind(name) != "id"]
    rest += [name for name in ids if name not in (*series, *times)]
    found = [stated, series + times, series + rest + times] if times else [stated, ids]
    return [names for i, names in enumerate(found) if names and names not in found[:i]]


def _fault(history: History, ids: list[str]) -> InvalidInput:
    counts = Counter(ids)
    event = next(i for i, one in enumerate(ids) if not one or counts[one] > 1)
    cause = f'the id "{ids[event]}" is on {counts[ids[event]]} rows' if ids[event] else "no id"
    return InvalidInput(
        f"{history.where(event)}: {cause}. A pool needs one id for each "
        "row; name the columns that tell rows apart with --id"
    )
