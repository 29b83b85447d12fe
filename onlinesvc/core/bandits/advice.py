"""Advice over arms: checking it, and mixing it. Each array is (events, experts, arms)."""

import numpy as np

from onlinesvc.core.checks import clean_probabilities
from onlinesvc.core.learner import Bools, Floats
from onlinesvc.core.losses import Brier


def awake(advice: Floats) -> Bools:
    """Who advised, (events, experts)."""
    return ~np.isnan(advice[..., 0])


def clean(advice: Floats, eligible: Bools) -> Floats:
    """Each expert's distribution over the eligible arms; even, if it wants none of them."""
    kept = clean_probabilities(advice, Brier()) * eligible[:, None]  # log loss would floor zeros
    kept = np.where(kept.sum(axis=2, keepdims=True) == 0, eligible[:, None], kept)
    cleaned: Floats = kept / kept.sum(axis=2, keepdims=True)
    return cleaned


def mix(trust: Floats, advice: Floats) -> Floats:
    """The probability of each arm, (events, arms)."""
    return (trust[:, None] @ np.fmax(advice, 0))[:, 0]
