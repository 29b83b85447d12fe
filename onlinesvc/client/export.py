"""A pool's events as columns: all that is needed to audit each prediction, or to replay them."""

from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import wire
from onlinesvc.client.results import Choices, Predictions
from onlinesvc.client.roster import gives_estimates
from onlinesvc.client.standby import Call
from onlinesvc.v1 import service_pb2 as pb

_TEXTS = {"": None, wire.EMPTY_TEXT: ""}


async def event_pages(call: Call, pool: str, advice: bool = False) -> AsyncIterator[pb.EventPage]:
    request = pb.ListEventsRequest(pool=pool, advice=advice)
    while True:
        yield (page := await call("ListEvents", request))
        if not page.next:
            return
        request.cursor = page.next


def read_export(pool: pb.Pool, pages: list[pb.EventPage]) -> dict[str, Any]:
    def texts(field: str) -> list[str]:
        return [value for page in pages for value in getattr(page, field)[:]]

    def numbers(field: str) -> NDArray[np.float64]:
        return np.concatenate([np.empty(0), *(np.asarray(getattr(p, field)) for p in pages)])

    ids, replies = texts("ids"), [page.predictions for page in pages]
    columns: dict[str, Any] = {"id": ids, "time": _moments(numbers("times")), "key": texts("keys")}
    options = [*pool.classes, *(arm.name for arm in pool.arms), *map(str, pool.quantiles)]
    unnamed = np.nan if gives_estimates(pool) else 0.0  # advice on an arm that joined later
    advice, weights, models = _by_expert(pages, len(ids), len(options) or 1, unnamed)
    if pool.arms:
        choices = Choices(ids, replies)
        columns |= {"arm": choices.arms, "probability": choices.probabilities}
        columns["reward"] = numbers("values")
        for name, end in zip(("reward_low", "reward_high"), pool.reward_range, strict=True):
            columns[name] = np.full(len(ids), end)
        columns |= _distributions(pages, options, len(ids)) | _features(pages, ids)
    elif pool.classes:
        chances = Predictions(ids, replies).probabilities.reshape(len(ids), len(options)).T
        columns |= {f"prediction:{name}": p for name, p in zip(options, chances, strict=True)}
        columns["outcome"] = texts("labels")
    elif pool.quantiles:
        quantiles = Predictions(ids, replies).quantiles
        columns |= {f"prediction:{level}": quantiles.get(level, []) for level in pool.quantiles}
        columns["outcome"] = numbers("values")
    else:
        served = Predictions(ids, replies)
        values = served.values
        columns |= {"prediction": values, "outcome": numbers("values")}
        columns["correction"] = _corrections(values, advice, weights)
        for level, (low, high) in served.intervals.items():
            columns |= {f"low:{level}": low, f"high:{level}": high}
    if (horizons := numbers("horizons")).any():
        columns["horizon"] = horizons.astype(int)
    if any(times := texts("at")):
        columns["at"] = times
    columns |= {field: numbers(field) for field in ("learned_before", "learned_as")}
    columns["learned_time"] = _moments(numbers("learned_times"))
    for expert, given in advice.items():
        for option, column in zip(options or [""], given.T, strict=True):
            name = f"advice:{expert}" + (option and f":{option}")
            columns[name] = np.fmax(columns.get(name, np.nan), column)  # an arm may come twice
    columns |= {f"weight:{expert}": column for expert, column in weights.items()}
    return columns | {f"model:{expert}": column.tolist() for expert, column in models.items()}


def _moments(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return (seconds * 1e6).astype("datetime64[us]")


def _distributions(pages: list[pb.EventPage], arms: list[str], events: int) -> dict[str, Any]:
    """An arm had no chance before it joined. A name that was added again is one column."""
    table, start = np.zeros((events, len(arms))), 0
    for page in pages:
        given = np.asarray(page.distribution).reshape(len(page.ids), -1)
        rows = table[start : start + len(given)]
        rows[:, : given.shape[1]] = given
        rows[np.isnan(given).all(axis=1)] = np.nan
        start += len(given)
    columns: dict[str, Any] = {}
    for arm, column in zip(arms, table.T, strict=True):
        columns[f"probability:{arm}"] = columns.get(f"probability:{arm}", 0) + column
    return columns


def _features(pages: list[pb.EventPage], ids: list[str]) -> dict[str, Any]:
    """Numbers, with NaN for a gap. A feature that was ever text is all text, with None."""
    row_of = {id_: row for row, id_ in enumerate(ids)}
    numbers: dict[str, Any] = defaultdict(lambda: np.full(len(ids), np.nan))
    texts: dict[str, Any] = defaultdict(lambda: np.full(len(ids), None))
    for kept in (kept for page in pages for kept in page.features):
        rows = np.array([row_of[id_] for id_ in kept.ids], np.intp)
        for columns, named, cells in (
            (numbers, kept.number_names, np.asarray(kept.numbers)),
            (texts, kept.text_names, np.array([_TEXTS.get(t, t) for t in kept.texts], object)),
        ):
            for name, column in zip(named, cells.reshape(len(rows), len(named)).T, strict=True):
                columns[name][rows] = column
    for name in texts.keys() & numbers.keys():
        rows = np.flatnonzero(~np.isnan(numbers[name]))
        texts[name][rows] = [str(one).removesuffix(".0") for one in numbers[name][rows].tolist()]
    found = {**numbers, **{name: column.tolist() for name, column in texts.items()}}
    return {f"feature:{name}": column for name, column in found.items()}


def _by_expert(
    pages: list[pb.EventPage], events: int, options: int, unnamed: float
) -> tuple[dict[str, Any], ...]:
    """Advice, weights and models by name. A name that was retired and added again is one column."""
    advice: dict[str, Any] = {}
    weights: dict[str, Any] = {}
    models: dict[str, Any] = {}
    start = 0
    for page in pages:
        count = len(page.ids)
        given = np.asarray(page.advice).reshape(count, len(page.experts), -1 if page.experts else 0)
        weighted = np.asarray(page.weights, np.float64).reshape(count, len(page.experts))
        for at, expert in enumerate(page.experts):
            if expert.name not in advice:
                advice[expert.name] = np.full((events, options), np.nan)
                weights[expert.name] = np.zeros(events)
            awake = np.flatnonzero(~np.isnan(given[:, at]).all(axis=1))
            advice[expert.name][start + awake] = unnamed
            advice[expert.name][start + awake, : given.shape[2]] = given[awake, at]
            weights[expert.name][start + awake] = weighted[awake, at]
            if expert.model:
                if expert.name not in models:
                    models[expert.name] = np.full(events, "", object)
                models[expert.name][start + awake] = expert.model
        start += count
    return advice, weights, models


def _corrections(values: Any, advice: dict[str, Any], weights: dict[str, Any]) -> Any:
    """Weights are kept to 7 digits, and what that could explain is no correction."""
    weighted, size = np.zeros((2, len(values)))
    for name, column in advice.items():
        term = np.nan_to_num(column[:, 0]) * weights[name]
        weighted, size = weighted + term, size + np.abs(term)
    return np.where(np.abs(values - weighted) > 1e-7 * size, values - weighted, 0.0)
