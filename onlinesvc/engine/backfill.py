"""Advice for past events, from experts that had not joined yet."""

from typing import NamedTuple

import numpy as np

from onlinesvc import names
from onlinesvc.core.types import Bools, Events
from onlinesvc.engine import amendments
from onlinesvc.engine.batch import errors_named, pick, read_batch
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.requests import Request
from onlinesvc.errors import Refused


class Backfilled(NamedTuple):
    events: int


def backfill(pool: Pool, request: Request) -> Backfilled:
    """The experts then count as having joined at the oldest checkpoint."""
    plan, past = pool.plan, pool.head.past
    if not plan.task.serves_again:
        raise Refused("a bandit learns only from the advice behind its own choices")
    batch = read_batch(plan, request)
    advice, places = batch.events.advice, pool.locate(batch.indexed)
    awake: Bools = ~np.isnan(advice.reshape(*advice.shape[:2], -1)[..., 0])
    columns = np.flatnonzero(awake.any(axis=0)).tolist()
    for name in (plan.column_names[at] for at in columns if at in plan.detectors):
        raise Refused(f"expert {names.quoted(name)} is a detector, whose past is not calibrated")
    rows = np.flatnonzero(awake.any(axis=1) & (places > 0))
    if len(rows):
        with errors_named(pick(batch.ids, rows), plan.column_names):
            advice = plan.task.learner.clean(Events(advice[rows])).advice
        for at in columns:
            amendments.add_advice(pool.records, places[rows], plan.columns[at], advice[:, at])
        past.founders = max(past.founders, plan.columns[columns[-1]] + 1)
        past.spoil(0)
    return Backfilled(len(rows))
