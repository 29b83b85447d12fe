"""A pool's export, which says exactly what the pool had learned when it served each event."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from onlinesvc.analysis.backtest.calendar import Calendar
from onlinesvc.analysis.backtest.reading.advice import Wanted
from onlinesvc.analysis.backtest.reading.ordering import Order
from onlinesvc.analysis.backtest.reading.quantiles import LEVEL
from onlinesvc.analysis.tables import Table
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput

ADVICE = "advice:"
_BEFORE, _AS = "learned_before", "learned_as"
_ASSUMED = "This is a pool's export, so outcomes are learned when and as the pool learned them"


def is_export(table: Table) -> bool:
    has_advice = any(name.startswith(ADVICE) for name in table.names)
    return has_advice and {"id", "key", _BEFORE, _AS} <= set(table.names)


def roles(table: Table, given: dict[str, Any], delay: Any) -> dict[str, Any]:
    """Those that are given, and the export's own."""
    if given.keys() & {"round", "issued", "at"} or not str(delay or 0).isdecimal():
        raise InvalidInput(f"{table.source} is a pool's export, which has its own calendar")
    return {"id": "id"} | ({"key": "key"} if table.codes("key", keep_na=True)[1] else {}) | given


def wanted(table: Table, given: Wanted) -> Wanted:
    """With the experts and benchmarks named as the export's columns are."""
    experts, asked = _advice_columns(table, given.experts), given.asked
    if _has_quantiles(table):
        models = (name.rpartition(":")[0] if name in table.names else name for name in experts)
        experts, asked = list(dict.fromkeys(models)), asked._replace(quantiles=True)
    benchmarks = _advice_columns(table, given.benchmarks)
    return given._replace(experts=experts, benchmarks=benchmarks, asked=asked)


def _has_quantiles(table: Table) -> bool:
    """An export of classes has their probabilities in such columns too, and other outcomes."""
    levels = {name.partition(":")[2] for name in table.names if name.startswith("prediction:")}
    if not levels or not all(re.fullmatch(LEVEL, level) for level in levels):
        return False
    return not set(table.codes("outcome")[1]) <= levels


def intervals(table: Table) -> list[float]:
    """Those that the pool served."""
    matches = (re.fullmatch(f"low:({LEVEL})", name) for name in table.names)
    return [float(match[1]) for match in matches if match]


def _advice_columns(table: Table, experts: Sequence[str] | None) -> list[str]:
    """Those of all the experts, or the names under which to find the given ones."""
    if experts is None:
        return [name for name in table.names if name.startswith(ADVICE)]
    return [name if name == "prediction" else ADVICE + name for name in experts]


def learned(table: Table, outcomes: Floats) -> Floats:
    """Without those that the pool only held."""
    return np.where(np.isnan(table.numbers(_AS)), np.nan, outcomes)


def order(table: Table, rows: Ints) -> Order:
    before, turns = table.numbers(_BEFORE)[rows], table.numbers(_AS)[rows]
    for row in rows[np.isnan(before)][:1]:
        raise InvalidInput(f"{table.where(row, _BEFORE)}: the number is missing")
    states, rounds = np.unique(before, return_inverse=True)
    known = np.maximum(np.searchsorted(states, turns), rounds + 1)
    calendar = Calendar(rounds, np.argsort(np.argsort(turns)), known, before * np.nan, _ASSUMED)
    calendar = calendar.take(events := np.argsort(rounds, stable=True))
    return Order(rows[events], calendar.rounds, calendar, [])


def agreement(table: Table, rows: Ints, options: list[str], predictions: Floats) -> str:
    """Whether the replay gave what the pool served."""
    names = [table.match(f"prediction:{label}") for label in options] or [table.match("prediction")]
    if not all(names):
        return "The export has no predictions to compare."
    served = np.column_stack([table.numbers(str(name))[rows] for name in names])
    close = np.isclose(predictions, served, 1e-6, 1e-9 * np.nanmax(abs(served), initial=0))
    if not (differing := np.count_nonzero(~close.all(1))):
        return "Every prediction is the one that the pool served."
    return (
        f"{differing:,} of {len(rows):,} predictions differ from those that the pool served. They "
        "agree under its own rule and loss, with an even prior, if it has forgotten no event and "
        "its experts never changed."
    )
