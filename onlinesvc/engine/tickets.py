"""Tickets: what was known and served for each event, as rows of one structured array."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Bools, Events, Ints, Served
from onlinesvc.engine.layouts import TicketLayout

Rows = NDArray[Any]


class Tickets(NamedTuple):
    rows: Rows
    layout: TicketLayout
    asked_for_advice: Bools  # (events, experts), or one row for all: who served the pool then

    @classmethod
    def blank(cls, layout: TicketLayout, count: int) -> "Tickets":
        return cls(np.zeros(count, layout.dtype), layout, layout.serving)

    def asleep(self) -> Bools:
        advice = self.rows["advice"]
        asleep: Bools = np.isnan(advice[..., 0] if advice.ndim == 3 else advice)
        return asleep

    def awake(self) -> Bools:
        return ~self.asleep()

    def for_learner(self, clean: Callable[[Events], Events]) -> tuple[Events, Served]:
        rows, eligible = self.rows, None
        if rows["eligible"].shape[1]:
            eligible = np.unpackbits(rows["eligible"], axis=1, count=self.layout.options).view(bool)
        weights = rows["weights"].astype(np.float64)
        events = Events(rows["advice"], eligible, rows["horizon"].astype(np.int64))
        return clean(events), Served(rows["prediction"], weights, rows["parts"], rows["trial"])


def merge(layout: TicketLayout, count: int, pieces: Sequence[tuple[Ints, Tickets]]) -> Tickets:
    """Tickets of any layouts, each at its rows, in one.

    Experts that a ticket did not know are asleep, and such arms are not eligible. Parts and
    intervals that were not kept then are NaN.
    """
    if len(pieces) == 1 and pieces[0][1].layout is layout:
        return pieces[0][1]
    rows, asked = np.zeros(count, layout.dtype), np.zeros((count, len(layout.experts)), bool)
    rows["advice"] = rows["inputs"] = rows["learned_before"] = np.nan
    rows["prediction"] = rows["parts"] = rows["trial"] = np.nan
    for at, (old, was, serving) in pieces:
        there, here = _common(was.experts, layout.experts)
        cells: Any = np.ix_(at, here)
        asked[cells], rows["weights"][cells] = serving[:, there], old["weights"][:, there]
        advice = old["advice"][:, there]
        if advice.ndim == 3 and was.options < layout.options:
            later = np.repeat(advice[..., :1] * 0, layout.options - was.options, axis=2)
            advice = np.concatenate((advice, later), axis=2)
        rows["advice"][cells] = advice
        there, here = _common(was.detectors, layout.detectors)
        rows["inputs"][np.ix_(at, here)] = old["inputs"][:, there]
        for field in set(layout.dtype.names or ()) & set(was.dtype.names or ()) - _BY_EXPERT:
            if field == "trial" and old[field].shape[1] != rows[field].shape[1]:
                continue
            common: Any = tuple(map(slice, map(min, old[field].shape[1:], rows[field].shape[1:])))
            rows[field][at, *common] = old[field][:, *common]
    return Tickets(rows, layout, asked)


_BY_EXPERT = {"advice", "weights", "inputs"}


def _common(old: list[int], new: list[int]) -> tuple[Ints, Ints]:
    """Where the numbers that are in both stand in each."""
    _, there, here = np.intersect1d(old, new, assume_unique=True, return_indices=True)
    return there, here
