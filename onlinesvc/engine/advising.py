"""Completing a batch's advice with what the server itself supplies, and checking all of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc import names
from onlinesvc.core.types import Bools, Floats
from onlinesvc.engine import detectors
from onlinesvc.engine.batch import Batch, naming
from onlinesvc.engine.pool import Pool
from onlinesvc.errors import Refused


class Advised(NamedTuple):
    batch: Batch
    inputs: Floats | None  # of the detectors' calibration
    uninformed: Bools | None  # events on which every expert abstained


def advise(pool: Pool, batch: Batch, lessons: Sequence[tuple[slice, Floats]] = ()) -> Advised:
    """`lessons` are the rounds of a history, each with its outcomes."""
    plan, inputs, uninformed = pool.plan, None, None
    with naming(batch.ids, plan.column_names):
        if plan.hosted:
            pool.hosted.advise(batch, lessons)
        if plan.detectors:
            inputs = detectors.calibrate(plan, pool.records, batch.events.advice, lessons)
        if plan.hosted:
            uninformed = _stand_in(pool, batch)
        events = plan.learner.clean(batch.events)._replace(horizon=batch.events.horizon)
        return Advised(batch._replace(events=events), inputs, uninformed)


def _stand_in(pool: Pool, batch: Batch) -> Bools | None:
    """The caller cannot help it when hosted experts all sleep, so that must not fail a batch.

    Detectors that are warming up give their base rate. Other abstainers give even chances.
    """
    plan, advice, failed = pool.plan, batch.events.advice, pool.hosted.failed
    nobody = np.asarray(np.isnan(advice.reshape(len(advice), -1)).all(axis=1))
    if not nobody.any():
        return None
    sound, even = [at for at in plan.hosted if at not in failed], plan.task.uninformed()
    if failed and not (sound and even):
        column, cause = next(iter(failed.items()))
        raise Refused(
            f"event {names.quoted(batch.ids[int(nobody.argmax())])}: no expert is awake. "
            f"{names.quoted(plan.column_names[column])} failed with {cause}"
        )
    if warming := [at for at, column in enumerate(plan.detectors) if column in sound]:
        chances = detectors.base_rates(plan, pool.records)[warming]
        advice[np.ix_(np.flatnonzero(nobody), np.take(plan.detectors, warming))] = chances
        return None
    if even:
        advice[np.ix_(np.flatnonzero(nobody), np.array(sound))] = even
    return nobody
