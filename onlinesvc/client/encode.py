"""Putting advice, features, outcomes and eligible arms into the proto's fields."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import names
from onlinesvc.client.rows import Rows, columns_of, is_absent, numbers, text, texts
from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb


def advisers(pool: pb.Pool, width: int) -> list[str] | None:
    """Whose columns an array this wide holds. A retired expert's column may stay or go."""
    outside = [expert for expert in pool.experts if not expert.model]
    active = [expert.name for expert in outside if not expert.retired]
    ever = list(dict.fromkeys(expert.name for expert in outside))
    return next((experts for experts in (active, ever) if len(experts) == width), None)


def options_of(pool: pb.Pool) -> list[str]:
    return [*pool.classes, *(arm.name for arm in pool.arms if not arm.retired)]


def add_advice(rows: Rows, pool: pb.Pool, advice: Any) -> None:
    options = options_of(pool)
    columns = columns_of(advice)
    if columns is None:
        if options and isinstance(advice, list):  # a row may mix votes and probabilities
            if len(widths := set(map(len, advice))) > 1:
                raise InvalidInput("advice: the rows differ in length")
            cells = np.fromiter(chain(*advice), object)
            array = cells.reshape(len(advice), *widths)
        else:
            array = np.asarray(advice) if options else numbers("advice", advice)
        experts = advisers(pool, array.shape[1]) if array.ndim > 1 else None
        if experts is None:
            active = [e.name for e in pool.experts if not e.retired and not e.model]
            raise InvalidInput(
                f"advice: an array of shape {array.shape} does not have a row for each event and "
                f"a column for each expert ({', '.join(active[:20])})"
            )
        if not options or array.ndim == 3:
            rows.headings |= {"experts": experts, "options": options}
            rows.add("advice", numbers("advice", array))
            return
        columns = dict(zip(experts, array.T, strict=True))
    if options:
        detectors = {expert.name for expert in pool.experts if expert.detector}
        _add_distributions(rows, _by_expert(pool, columns, options), options, detectors)
    elif columns:
        rows.headings["experts"] = list(columns)
        stacked = [_column(rows, name, values) for name, values in columns.items()]
        rows.add("advice", np.column_stack(stacked))


def _column(rows: Rows, name: str, values: Any, *width: int) -> NDArray[np.float64]:
    array, shape = numbers(f"advice of {names.quoted(name)}", values), (len(rows.ids), *width)
    if array.shape != shape:
        raise InvalidInput(f"advice of {names.quoted(name)}: shape {array.shape}, not {shape}")
    return array


def _by_expert(pool: pb.Pool, columns: dict[str, Any], options: list[str]) -> dict[str, Any]:
    """Join columns named `expert:class` into one for the expert."""
    experts, joined = {expert.name for expert in pool.experts}, dict(columns)
    for expert in {name.rpartition(":")[0] for name in columns.keys() - experts} & experts:
        parts = [f"{expert}:{option}" for option in options]
        if all(part in joined for part in parts):
            joined[expert] = np.column_stack([numbers(part, joined.pop(part)) for part in parts])
    return joined


def _add_distributions(
    rows: Rows, columns: dict[str, Any], options: list[str], detectors: set[str]
) -> None:
    shape = (len(rows.ids), len(columns))
    advice, scores = np.full((*shape, len(options)), np.nan), np.full(shape, np.nan)
    votes = np.full(shape, "", object)
    for at, (name, values) in enumerate(columns.items()):
        values = values.to_numpy() if hasattr(values, "to_numpy") else values
        if name in detectors:
            scores[:, at] = _column(rows, name, values)
        elif isinstance(values, np.ndarray) and values.ndim == 2:
            advice[:, at] = _column(rows, name, values, len(options))
        elif isinstance(values, np.ndarray) and values.dtype.kind == "f" and len(options) == 2:
            scores[:, at] = _column(rows, name, values)
        elif not hasattr(values, "__len__") or len(values) != len(rows.ids):
            raise InvalidInput(f"advice of {names.quoted(name)}: give one for each of the ids")
        else:
            for row, cell in enumerate(values):
                if isinstance(cell, Mapping) or np.ndim(cell):
                    where = f"event {names.quoted(rows.ids[row])}, advice of {names.quoted(name)}"
                    advice[row, at] = _probabilities(where, cell, options)
                elif is_absent(cell) or _is_vote(cell, options):
                    votes[row, at] = text(cell)
                else:
                    scores[row, at] = numbers(f"advice of {names.quoted(name)}", cell)
    rows.headings |= {"experts": list(columns), "options": options}
    for field, given in (("advice", advice), ("scores", scores)):
        if not np.isnan(given).all():
            rows.add(field, given)
    if votes.astype(bool).any():
        rows.add("votes", votes)


def _is_vote(cell: Any, options: list[str]) -> bool:
    """With two classes a float is a probability; an integer that names a class is a vote."""
    if isinstance(cell, str) or len(options) != 2:
        return True
    return isinstance(cell, Integral | np.bool_) and text(cell) in options


def _probabilities(where: str, cell: Any, options: list[str]) -> NDArray[np.float64]:
    if isinstance(cell, Mapping):
        named = {text(option): value for option, value in cell.items()}
        for option in named.keys() - set(options):
            raise InvalidInput(f"{where}: {names.quoted(option)} is not one of {options[:20]}")
        cell = [named.get(option, 0.0) for option in options]
    given = numbers(where, cell)
    if given.shape != (len(options),):
        raise InvalidInput(f"{where}: give {len(options)} probabilities, not {given.size}")
    return given


def add_features(rows: Rows, features: Any) -> None:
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
        kind, column = _feature(f"feature {names.quoted(name)}", values)
        if column.shape != (len(rows.ids),):
            raise InvalidInput(f"feature {names.quoted(name)}: give one for each of the ids")
        kinds[kind][name] = column
    for kind, named in kinds.items():
        rows.headings[f"{kind}_names"] = list(named)
        rows.add(f"{kind}s", np.array(list(named.values())).T)


def _feature(what: str, values: Any) -> tuple[str, NDArray[Any]]:
    # As objects, or NumPy would cut the zeros from the end of an image.
    column = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if column.dtype.kind in "OUS" and column.ndim == 1:
        cells = column.tolist()
        if any(isinstance(cell, bytes | bytearray) for cell in cells):
            return "blob", np.array([b"" if is_absent(c) else bytes(c) for c in cells], object)
        if any(isinstance(cell, str) for cell in cells):
            return "text", np.array(texts(what, cells), object)
    return "number", numbers(what, column)


def add_outcomes(rows: Rows, pool: pb.Pool, outcomes: Any) -> None:
    """What is not plainly a number goes as text, so that it gets a receipt of its own."""
    array = outcomes if isinstance(outcomes, list) and pool.classes else np.asarray(outcomes)
    if isinstance(array, np.ndarray):
        if array.ndim != 1:
            raise InvalidInput(f"outcomes: give one for each id, not shape {array.shape}")
        if array.dtype.kind in "fiub" and not pool.classes:
            rows.add("values", array.astype(np.float64, copy=False))
            return
    labels = texts("outcomes", outcomes)
    if "True" not in pool.classes and {"True", "False"} & set(labels):
        pairs = zip(labels, outcomes, strict=True)
        labels = [str(int(raw)) if isinstance(raw, bool | np.bool_) else it for it, raw in pairs]
    rows.add("labels", labels)


def add_eligible(rows: Rows, pool: pb.Pool, eligible: Any) -> None:
    """Arms for all events, a list of arms for each, or a boolean matrix in the pool's order."""
    if isinstance(eligible, np.ndarray) and eligible.dtype == bool:
        rows.headings["eligible"] = options_of(pool)
        rows.add("eligible_mask", eligible)
        return
    listed = [eligible] if isinstance(eligible, str) else list(eligible)
    if all(isinstance(arm, str | Integral) for arm in listed):
        arms = texts("eligible", listed)
    else:
        each = [set(texts("eligible", arms)) for arms in listed]
        arms = sorted(set().union(*each))
        rows.add("eligible_mask", np.array([[arm in some for arm in arms] for some in each]))
    if not arms:
        raise InvalidInput("eligible: no arm is eligible")
    rows.headings["eligible"] = arms
