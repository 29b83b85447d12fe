"""Detectors' scores as probabilities. Their calibration is one record, with a row for each."""

from collections.abc import Sequence

import numpy as np

from experts import calibration
from onlinesvc.core.types import Floats
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.errors import InvalidEvent

_RECORD = "calibration"


def calibrate(
    plan: Plan, records: Records, advice: Floats, lessons: Sequence[tuple[slice, Floats]] = ()
) -> Floats:
    """Replace the scores in `advice`, and return the inputs that their tickets must keep."""
    state, scores = _load(plan, records), advice[:, plan.detectors, 1]
    for row, column in np.argwhere(np.isinf(scores))[:1]:
        raise InvalidEvent(row, "the score is infinite", plan.detectors[column])
    inputs, chances = np.empty((*scores.shape, calibration.INPUTS)), np.empty_like(scores)
    for rows, outcomes in lessons or [(slice(None), np.empty(0))]:
        state, inputs[rows], chances[rows] = calibration.see(state, scores[rows])
        if (known := ~np.isnan(outcomes)).any():
            state = calibration.learn(state, inputs[rows][known], outcomes[known])
    advice[:, plan.detectors] = np.stack([1 - chances, chances], axis=2)
    _save(records, state)
    return inputs


def base_rates(plan: Plan, records: Records) -> Floats:
    """Each detector's probabilities for a score that says nothing."""
    ordinary = np.zeros((1, len(plan.detectors), calibration.INPUTS))
    chances = calibration.probabilities(_load(plan, records), ordinary)[0]
    return np.stack([1 - chances, chances], axis=1)


def learn(plan: Plan, records: Records, inputs: Floats, outcomes: Floats) -> None:
    _save(records, calibration.learn(_load(plan, records), inputs, outcomes))


def drop(plan: Plan, records: Records, gone: set[int]) -> None:
    """Remove the rows of the experts with these numbers."""
    if plan.detectors:
        _save(
            records, _load(plan, records)[[plan.columns[at] not in gone for at in plan.detectors]]
        )


def _load(plan: Plan, records: Records) -> Floats:
    state = np.frombuffer(records.one(_RECORD), "<f8").reshape(-1, calibration.WIDTH)
    if joined := len(plan.detectors) - len(state):
        return np.concatenate([state, calibration.start(joined)])
    return state


def _save(records: Records, state: Floats) -> None:
    records.put({_RECORD: state.astype("<f8", copy=False).tobytes()})
