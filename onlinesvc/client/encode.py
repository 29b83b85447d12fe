"""Putting events and outcomes into the proto's fields."""

from collections import defaultdict
from contextlib import suppress
from datetime import date
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.client.advice import add_advice
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows, new_ids
from onlinesvc.client.values import (
    Id,
    check_aligned,
    columns_of,
    is_absent,
    labelled,
    numbers,
    reading,
    text,
    texts,
)
from onlinesvc.errors import InvalidInput
from onlinesvc.names import quoted
from onlinesvc.v1 import service_pb2 as pb


def event(
    roster: Roster, id_: Id | None, advice: Any, features: Any, key: Id | None, eligible: Any
) -> pb.PredictRequest:
    ids = new_ids(1) if id_ is None else [id_]
    if eligible is None and (advice is None or not roster.options):
        with suppress(Exception):  # all but dicts of numbers go the long way, which explains itself
            request = pb.PredictRequest(pool=roster.settings.name, ids=map(text, ids))
            if key is not None:
                request.keys.append(text(key))
            if advice is not None:
                request.experts.extend(advice.keys())
                request.advice.extend(advice.values())
            if features is not None:
                request.number_names.extend(features.keys())
                request.numbers.extend(features.values())
            return request
    if not (eligible is None or isinstance(eligible, str)):
        eligible = [labelled(eligible) or list(eligible)]
    advice, features, keys = (None if one is None else [one] for one in (advice, features, key))
    rows = events(roster, ids, advice, features, keys, eligible)
    return rows.write(pb.PredictRequest(pool=roster.settings.name), slice(None))


def events(roster: Roster, ids: Any, advice: Any, features: Any, keys: Any, eligible: Any) -> Rows:
    with reading("ids"):
        if ids is None:
            table = features if advice is None else advice
            columns = columns_of(table)
            ids = new_ids(len(next(iter(columns.values())) if columns else table))
        counted = roster.settings.arms and isinstance(ids, int)
        rows = Rows(new_ids(ids) if counted else texts("ids", ids))
    for what, given, add in (
        ("advice", advice, add_advice),
        ("features", features, _add_features),
        ("keys", keys, _add_keys),
        ("eligible", eligible, _add_eligible),
    ):
        if given is not None and rows.ids:
            with reading(what):
                check_aligned(what, given, rows.ids)
                add(rows, roster, given)
    return rows


def outcomes(roster: Roster, ids: Any, given: Any) -> Rows:
    """What is not plainly a number goes as text, so that it gets a receipt of its own."""
    classes = roster.settings.classes
    with reading("outcomes"):
        rows = Rows(new_ids(len(given)) if ids is None else texts("ids", ids))
        check_aligned("outcomes", given, rows.ids)
        if not (isinstance(given, list) and classes):
            array = np.asanyarray(given)
            if array.ndim != 1:
                raise InvalidInput(f"outcomes: give one for each id, not shape {array.shape}")
            if array.dtype.kind in "fiub" and not classes:
                rows.add("values", numbers("outcomes", array))
                return rows
        labels = texts("outcomes", given)
        if "True" not in classes and {"True", "False"} & set(labels):
            pairs = zip(labels, given, strict=True)
            labels = [str(int(it)) if isinstance(it, bool | np.bool_) else to for to, it in pairs]
        rows.add("labels", labels)
        return rows


def _add_keys(rows: Rows, _: Roster, keys: Any) -> None:
    rows.add("keys", texts("keys", keys))


def _add_features(rows: Rows, _: Roster, features: Any) -> None:
    """The columns of a bare array are x0, x1 and so on, as in a model trained on one."""
    columns = columns_of(features)
    if columns is None:
        array = numbers("features", features)
        if array.ndim != 2:
            raise InvalidInput(f"features: give a row for each event, not shape {array.shape}")
        rows.headings["number_names"] = [f"x{column}" for column in range(array.shape[1])]
        rows.add("numbers", array)
        return
    kinds: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
    for name, values in columns.items():
        with reading(what := f"feature {quoted(name)}"):
            kind, column = _feature(what, values)
        if column.shape != (len(rows.ids),):
            raise InvalidInput(f"{what}: give one for each of the ids")
        kinds[kind][name] = column
    for kind, named in kinds.items():
        rows.headings[f"{kind}_names"] = list(named)
        rows.add(f"{kind}s", np.array(list(named.values())).T)


def _feature(what: str, values: Any) -> tuple[str, NDArray[Any]]:
    # As objects, or NumPy would cut the zeros from the end of an image.
    column = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if column.dtype.kind in "OUSM" and column.ndim == 1:
        cells = column.tolist()
        if any(isinstance(cell, bytes | bytearray) for cell in cells):
            blobs = [b"" if is_absent(cell) else bytes(memoryview(cell)) for cell in cells]
            return "blob", np.array(blobs, object)
        if column.dtype.kind == "M" or any(isinstance(cell, str | date) for cell in cells):
            return "text", np.array(texts(what, column), object)
    return "number", numbers(what, column)


def _add_eligible(rows: Rows, roster: Roster, eligible: Any) -> None:
    """Arms for all events, a list of arms for each, or a table of booleans."""
    mask = None
    if (columns := columns_of(eligible)) is not None:
        arms, mask = list(columns), np.array([numbers("eligible", c) for c in columns.values()]).T
    else:
        listed = [eligible] if isinstance(eligible, str) else list(eligible)
        if all(isinstance(arm, str | Integral) and not isinstance(arm, bool) for arm in listed):
            arms = texts("eligible", listed)
        elif isinstance(next(iter(listed[0]), None), bool | np.bool_):
            mask = numbers("eligible", eligible)
            arms = roster.choices.of("eligible", mask.shape[1])
        else:
            each = [set(texts("eligible", sorted(s) if isinstance(s, set) else s)) for s in listed]
            arms = sorted(set().union(*each))
            mask = np.array([[arm in some for arm in arms] for some in each])
    if not arms:
        raise InvalidInput("eligible: no arm is eligible")
    rows.headings["eligible"] = arms
    if mask is not None:
        rows.add("eligible_mask", np.broadcast_to(mask > 0, (len(rows.ids), len(arms))))
