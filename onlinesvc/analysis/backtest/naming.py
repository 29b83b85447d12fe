"""The ids under which a pool knows the rows of a history."""

from collections import Counter

from onlinesvc import identity
from onlinesvc.analysis.backtest.history import History
from onlinesvc.errors import InvalidInput


def event_ids(history: History) -> tuple[list[str], list[str]]:
    """The columns that tell the events apart, and each event's id. Both are empty if none do."""
    fault = None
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
    ids = [name for name in labels if table.is_named_id(name)]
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
        f"{history.table.where(int(history.rows[event]))}: {cause}. A pool needs one id for each "
        "row; name the columns that tell rows apart with --id"
    )
