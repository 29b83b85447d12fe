"""Telling an expert that has fallen silent from one that often sleeps.

The record has a row for each column of the state: the expert's present pause, its last and its
usual, in events, and when it last advised. It is left alone while every expert advises.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.types import Bools, Floats
from onlinesvc.engine.head import Head
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records

_RECORD = "pauses"
_SHORTEST = 30  # events in a pause that counts as silence, beyond three of the usual


class Pauses(NamedTuple):
    silent: Bools
    last_advice: Floats


def note(
    records: Records, head: Head, plan: Plan, advice: Floats, now: float, history: bool
) -> None:
    """A batch is one moment, so advice on any of its events counts. A `history` has an order."""
    firsts = advice[..., 0] if advice.ndim == 3 else advice
    if head.paused or np.count_nonzero(np.isnan(firsts[-1]) & plan.serving):
        asleep = np.isnan(firsts) & plan.serving
        rows, heard = _load(records, plan), ~asleep.all(axis=0)
        present, last, usual, advised = rows.T
        ended = heard & (present > 0)
        # A length becomes usual on its second time, so one outage does not hide the next.
        usual[ended] = np.maximum(0.9 * usual, np.minimum(present, last))[ended]
        last[ended] = present[ended]
        advised[:] = np.where(heard, now, np.where(present > 0, advised, head.advised))
        since = asleep[::-1].argmin(axis=0) if history else 0
        present[:] = np.where(heard, since, present + len(advice))
        _save(records, head, rows)
    head.advised = now


def read(records: Records, head: Head, plan: Plan) -> Pauses:
    if not head.paused:
        return Pauses(np.zeros(len(plan.columns), bool), np.full(len(plan.columns), head.advised))
    present, _, usual, advised = _load(records, plan).T
    return Pauses(present > _SHORTEST + 3 * usual, np.where(present > 0, advised, head.advised))


def regroup(records: Records, head: Head, before: Plan, after: Plan) -> None:
    """An expert that joins has never advised, so it begins with the least of pauses."""
    if before.columns != after.columns:
        known = dict(zip(before.columns, _load(records, before), strict=True))
        joiner = np.array([np.finfo(float).eps, 0, 0, 0])
        _save(records, head, np.array([known.get(number, joiner) for number in after.columns]))


def _load(records: Records, plan: Plan) -> Floats:
    stored = records.one(_RECORD) or bytes(32 * len(plan.columns))
    return np.frombuffer(stored, "<f8").reshape(-1, 4).copy()


def _save(records: Records, head: Head, rows: Floats) -> None:
    head.paused = bool(rows[:, 0].any())
    records.put({_RECORD: rows.astype("<f8").tobytes()})
