"""Which decisions a model was trained on, so that they are not used to judge it.

`train` leaves a note in the model's file: its settings, and digests of a sample of the decisions.
"""

import json
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experts import notes
from experts.loading import recognise
from onlinesvc.analysis.offpolicy.log import Log
from onlinesvc.core.types import Ints

_NOTE = "trained_on"
_SAMPLED = 48  # decisions spread evenly, and as many near the end, where a later export overlaps
_FEWEST_FOUND = 4
_AGREEING = 0.9  # of the digests that a log has: a reward may since have been revised


def recorded(data: bytes, model: Any, log: Log) -> bytes:
    """The file of a boosted model, with a note that it was trained on this log."""
    size = len(log.arm)
    places = np.append(np.linspace(0, size - 1, _SAMPLED), size - np.geomspace(1, size, _SAMPLED))
    sample = np.argsort(log.when, stable=True)[np.unique(np.rint(places).astype(int))]
    digests = list(zip(_names(log, sample), _contents(log, sample), strict=True))
    return notes.added(
        "boosted", data, {_NOTE: {"settings": model.get_params(), "digests": digests}}
    )


def seen(data: bytes, log: Log) -> NDArray[np.bool_]:
    """For each decision, whether the model in this file may have been trained on it."""
    if digests := _note(data).get("digests"):
        place = {name: at for at, name in enumerate(_names(log, np.arange(len(log.arm))))}
        found = [(place[name], content) for name, content in digests if name in place]
        contents = _contents(log, np.array([at for at, _ in found], np.int64))
        agreeing = [ours == theirs for ours, (_, theirs) in zip(contents, found, strict=True)]
        if len(found) >= _FEWEST_FOUND and np.mean(agreeing) >= _AGREEING:
            last = place.get(digests[-1][0])
            return np.asarray(log.when <= (log.when.max() if last is None else log.when[last]))
    return np.zeros(len(log.arm), bool)


def untrained(data: bytes) -> Any:
    """An estimator with the settings in a file's note."""
    from experts.boosting import from_json

    return type(from_json(data))(**_note(data)["settings"])


def _note(data: bytes) -> dict[str, Any]:
    is_ours = recognise(data) == "boosted"
    return dict(notes.in_fields(json.loads(data)).get(_NOTE, {})) if is_ours else {}


def _names(log: Log, decisions: Ints) -> list[str]:
    """By id, or else by time and by the turn among those of one time."""
    column = log.table.match("id") or log.table.match("EventId")
    if column and log.table.kind(column) != "empty":
        return list(map(_digest, log.table.take(log.rows[decisions], [column]).texts(column)))
    order = np.lexsort((log.rows, log.when))
    turns = np.argsort(order) - log.when[order].searchsorted(log.when)
    pairs = zip(log.when[decisions].tolist(), turns[decisions].tolist(), strict=True)
    return list(map(_digest, pairs))


def _contents(log: Log, decisions: Ints) -> list[str]:
    return [
        _digest(f"{log.arms[log.arm[i]]} {log.probability[i]:.4g} {log.reward[i] + 0:.4g}")
        for i in decisions
    ]


def _digest(value: object) -> str:
    return blake2b(str(value).encode(), digest_size=6).hexdigest()
