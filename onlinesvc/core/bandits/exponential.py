"""Exponential weights as the bandit rules share them: newcomers, exploration and estimates.

A state has a `score` for each choice, and counts the rewards `learned`. A newcomer's score is NaN
until a decision that offered it is learned. Only then is it known which rivals it has, so that a
retired leader cannot hand it the whole traffic.
"""

import math
from typing import Any

import numpy as np

from onlinesvc.core.bandits.rule import Batch, History, Reward
from onlinesvc.core.compiler import jitable
from onlinesvc.core.parameters import Range
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import add, potential, softmax, total

HORIZON, HORIZONS = 100_000.0, Range(1, 1e15)  # for the rules that are tuned to one


@jitable
def shares(scores: Floats, temperature: float, awake: Floats, gamma: float) -> Floats:
    """The softmax over those awake, with a part `gamma` spread evenly. A NaN gets an even share."""
    weights = softmax(with_newcomers(scores, temperature, awake), temperature, awake)
    even = gamma / total(awake)
    for i in range(len(weights)):
        weights[i] = (1 - gamma) * weights[i] + even * awake[i]
    return weights


@jitable
def with_newcomers(scores: Floats, temperature: float, awake: Floats) -> Floats:
    """A copy, in which each NaN that is awake has the score of an even share."""
    placed, rivals = np.empty(len(scores)), np.empty(len(scores))
    for i in range(len(scores)):
        placed[i], rivals[i] = scores[i], 1.0 if awake[i] and not math.isnan(scores[i]) else 0.0
    level, count = math.nan, total(rivals)
    for i in range(len(scores)):
        if awake[i] and not rivals[i]:
            if math.isnan(level):
                level = potential(scores, temperature, rivals) if count else 0.0
                level -= temperature * math.log(max(count, 1.0))
            placed[i] = level
    return placed


@jitable
def advantage(reward: Reward, gain: float) -> Floats:
    """Each choice's importance-weighted gain minus the pool's; one not offered keeps pace at 0."""
    return gain * (reward.backing / reward.probability - reward.awake)


@jitable
def after_batch(scores: Floats, temperature: float, batch: Batch) -> Floats:
    """The scores after a batch's gains."""
    after = with_newcomers(scores, temperature, batch.awake)
    add(after, batch.gains)
    return after


@jitable
def offered(batch: Batch) -> Floats:
    """1 for each choice that was awake in any of the batch's events."""
    return np.minimum(batch.awake, 1.0)


def admit(states: Any, first: int) -> None:
    states.score[:, first:] = np.nan


def unmet_assumption(history: History) -> str:
    """Why a theorem for prompt rewards and fixed arms does not apply, or nothing."""
    if history.delay:
        return "this rule's theorem needs each reward before the next decision"
    return "this rule's theorem needs every arm eligible" if history.restricted else ""
