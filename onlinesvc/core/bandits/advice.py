"""Advice over arms: checking it, and mixing it. Each array is (events, experts, arms)."""

import numpy as np

from onlinesvc.core.learner import Bools, Floats
from onlinesvc.errors import InvalidEvent

_SLACK = 0.02  # probabilities are often rounded


def awake(advice: Floats) -> Bools:
    """Who advised, (events, experts)."""
    return np.logical_not(np.isnan(advice).all(axis=2))


def clean(advice: Floats, eligible: Bools) -> Floats:
    """Each expert's distribution over the eligible arms; even, if it wants none of them."""
    present = awake(advice)
    given = np.where(np.isnan(advice), 0, advice)
    outside = ((given < 0) | (given > 1 + _SLACK)).any(axis=2)
    totals = np.clip(given, 0, 2).sum(axis=2)
    wrong = present & (outside | (np.abs(totals - 1) > _SLACK))
    for row in np.flatnonzero(wrong.any(axis=1) | ~present.any(axis=1))[:1].tolist():
        if not present[row].any():
            raise InvalidEvent(row, "no expert gave advice; send a probability for each arm")
        expert = int(wrong[row].argmax())
        fault = (
            "lie from 0 to 1" if outside[row, expert] else f"sum to 1, not {totals[row, expert]:g}"
        )
        raise InvalidEvent(row, f"the probabilities of the arms must {fault}", expert)
    kept = given * eligible[:, None]
    kept = np.where(kept.any(axis=2, keepdims=True), kept, eligible[:, None])
    return np.where(present[..., None], kept / kept.sum(axis=2, keepdims=True), np.nan)


def mix(trust: Floats, advice: Floats) -> Floats:
    """The probability of each arm, (events, arms)."""
    return (trust[:, None] @ np.fmax(advice, 0))[:, 0]
