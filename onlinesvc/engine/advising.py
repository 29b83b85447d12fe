"""Completing a batch's advice with what the server itself supplies, and checking all of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from experts import FeatureError
from onlinesvc import names
from onlinesvc.core.types import Bools, Floats
from onlinesvc.engine import amendments, detectors
from onlinesvc.engine.batch import Batch, errors_named
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.questions import Answer, Question, nobody_awake
from onlinesvc.engine.trainers import Save
from onlinesvc.errors import InvalidEvent, Refused


class Advised(NamedTuple):
    batch: Batch
    inputs: Floats | None  # of the detectors' calibration
    uninformed: Bools | None  # events on which every expert abstained


def advise(pool: Pool, batch: Batch, lessons: Sequence[tuple[slice, Floats]] = ()) -> Advised:
    """`lessons` are the rounds of a history, each with its outcomes."""
    plan, inputs, uninformed = pool.plan, None, None
    with errors_named(batch.ids, plan.column_names):
        if plan.hosted:
            pool.hosted.advise(batch, lessons)
        if plan.detectors:
            inputs = detectors.calibrate(plan, pool.records, batch.events.advice, lessons)
        if plan.hosted and plan.task.needs_advice:
            uninformed = _stand_in(pool, batch)
        events = plan.learner.clean(batch.events)._replace(horizon=batch.events.horizon)
        return Advised(batch._replace(events=events), inputs, uninformed)


def save_state(save: Save, pool: Pool) -> None:
    pool.hosted.save(save)


def add_late(question: Question, answers: dict[int, Answer], pool: Pool) -> None:
    """Shadows' advice that came after the reply. It is scored with the outcome."""
    plan, asked, batch = pool.plan, question.plan, question.batch
    places = pool.locate(batch.indexed)
    if asked.shape.options != plan.shape.options or not len(rows := np.flatnonzero(places > 0)):
        return
    rows = rows[pool.pages.tickets(places[rows]).rows["fingerprint"] == batch.fingerprints[rows]]
    for at, answer in answers.items():
        if (number := asked.columns[at]) in plan.columns:
            pool.hosted.note(plan.columns.index(number), answer)
            given = np.full(len(places), np.nan) if answer.advice is None else answer.advice
            if len(awake := rows[~np.isnan(given.reshape(len(places), -1)[rows, 0])]):
                events = batch.take(awake).events._replace(advice=given[awake, None])
                advice = plan.task.learner.clean(events).advice[:, 0]
                amendments.add_advice(pool.records, places[awake], number, advice)
                pool.head.past.late_advice = True


def _stand_in(pool: Pool, batch: Batch) -> Bools | None:
    """The caller cannot help it when hosted experts all sleep, so that must not fail a batch.

    Detectors that are warming up give their base rate. Other abstainers give even chances. A
    learner of numbers gives 0 until its first outcome, since it would otherwise never get one.
    """
    plan, advice = pool.plan, batch.events.advice
    if not np.isnan(advice).any() or not (nobody := nobody_awake(plan, advice)).any():
        return None
    failed = {at: error for at, error in pool.hosted.failed.items() if plan.uncapped[at]}
    sound = [at for at in plan.hosted if at not in failed and plan.uncapped[at]]
    rows, even = np.flatnonzero(nobody), plan.task.uninformed()
    for at, error in failed.items():
        if isinstance(error, FeatureError):
            name = names.quoted(plan.column_names[at])
            if not batch.features.blocks:
                raise InvalidEvent(
                    rows[0], f"features: there are none, and expert {name} needs them"
                )
            raise InvalidEvent(rows[0], f"features, for expert {name}: {error}")
    if failed and not (sound and even):
        at, error = next(iter(failed.items()))
        raise Refused(
            f"event {names.quoted(batch.ids[rows[0]])}: no expert is awake. "
            f"{names.quoted(plan.column_names[at])} failed: {error!s:.300}"
        )
    if warming := [at for at, column in enumerate(plan.detectors) if column in sound]:
        chances = detectors.base_rates(plan, pool.records)[warming]
        advice[np.ix_(rows, np.take(plan.detectors, warming))] = chances
        return None
    standing = sound if even else [at for at in sound if at in pool.hosted.untaught]
    advice[np.ix_(rows, np.array(standing, int))] = even or 0.0
    return nobody if even else None
