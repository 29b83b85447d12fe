"""The request of one event or outcome.

Plain values are written directly, several times quicker than as a batch of one. Anything else goes
through `encode`, which also explains what is wrong.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from onlinesvc import wire
from onlinesvc.client import dtypes, encode
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import new_ids
from onlinesvc.client.values import Id, labelled, text
from onlinesvc.v1 import service_pb2 as pb


def event(
    roster: Roster,
    id_: Id | None,
    advice: Any,
    features: Any,
    key: Id | None,
    eligible: Any,
    at: Any = None,
    horizon: int | None = None,
    current: Any = None,
) -> pb.PredictRequest:
    ids, pool = new_ids(1) if id_ is None else [id_], roster.settings.name
    if eligible is horizon is current is None:
        with suppress(Exception):
            request = pb.PredictRequest(pool=pool, ids=map(text, ids))
            if key is not None:
                request.keys.append(text(key))
            if at is not None:
                request.at.append(text(at))
            if advice is None or _wrote_advice(request, roster, advice):
                if features is not None:
                    _write_features(request, features)
                return request
    if not (eligible is None or isinstance(eligible, str)):
        eligible = [labelled(eligible) or list(eligible)]
    advice, features, keys, at, current = (
        None if it is None else [it] for it in (advice, features, key, at, current)
    )
    rows = encode.events(roster, ids, advice, features, keys, eligible, at, horizon or 0, current)
    return rows.write(pb.PredictRequest(pool=pool), slice(None))


def _wrote_advice(request: pb.PredictRequest, roster: Roster, advice: Any) -> bool:
    """A number for each expert: a forecast, or the probability of the second of two classes."""
    if type(advice) is np.ndarray and advice.dtype.kind == "f":
        advice = advice.tolist()
    if type(advice) is list:
        experts, values = roster.advisers.of("advice", len(advice)), advice
    else:
        experts, values = advice.keys(), advice.values()
    if not (roster.options or roster.settings.quantiles):
        request.advice.extend(values)
    elif roster.is_binary and roster.known.issuperset(experts) and all(map(_is_chance, values)):
        request.options.extend(roster.options)
        request.scores.extend(values)
    else:
        return False
    request.experts.extend(experts)
    return True


def _is_chance(value: Any) -> bool:
    """0 and 1 could be votes."""
    return isinstance(value, float) and 0 < value < 1


def _write_features(request: pb.PredictRequest, features: Any) -> None:
    if str in set(map(type, features.values())):
        words = {name: value for name, value in features.items() if type(value) is str}
        request.text_names.extend(words)
        request.texts.extend(word or wire.EMPTY_TEXT for word in words.values())
        features = {name: value for name, value in features.items() if name not in words}
    request.number_names.extend(features.keys())
    request.numbers.extend(features.values())
    request.number_dtypes.extend(dtypes.of_row(features.values()))


def outcome(roster: Roster, id_: Id, given: Any) -> pb.FeedbackRequest:
    pool = roster.settings.name
    if isinstance(given, float | int) and not roster.settings.classes:
        with suppress(Exception):
            return pb.FeedbackRequest(pool=pool, ids=[text(id_)], values=[given])
    return encode.outcomes(roster, [id_], [given]).write(pb.FeedbackRequest(pool=pool), slice(None))
