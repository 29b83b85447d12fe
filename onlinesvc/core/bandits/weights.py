"""Exponential weights as the bandit rules share them: newcomers, exploration, and their state.

A newcomer's score is NaN until a decision that offered it is learned. Only then is it known which
rivals it has, so that a retired leader cannot hand it the whole traffic.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from onlinesvc.core.bandits.rule import Clock, History, Rewards
from onlinesvc.core.learner import Bools, Floats
from onlinesvc.core.packing import widen
from onlinesvc.core.parameters import Range

HORIZON, HORIZONS = 100_000.0, Range(1, 1e15)  # for the rules that are tuned to one


class Scores(NamedTuple):
    score: Floats  # (bandits, choices): the log weight, over the rule's rate if it has one
    learned: Floats  # (bandits, 1)


class Exponential:
    """The base of rules whose state is one score a choice."""

    takes_advice: ClassVar[bool] = False
    ranges: ClassVar[dict[str, Range]] = {}

    def start(self, choices: int) -> Scores:
        return Scores(np.zeros(choices), np.zeros(1))

    def grow(self, state: Scores, choices: int) -> Scores:
        return Scores(widen(state.score, np.full(choices, np.nan)), state.learned)

    def memory(self, state: Scores) -> Floats:
        return state.learned[:, 0]


def softmax(log_weights: Floats, awake: Bools) -> Floats:
    """Normalise over those awake. Each NaN gets an even share."""
    masked = np.where(awake, _seat(log_weights, awake), -np.inf)
    weights = np.exp(masked - _largest(masked))
    return _over_sum(weights)


def explore(shares: Floats, awake: Bools, gamma: Floats | float) -> Floats:
    """Spread a part `gamma` of the traffic evenly."""
    return (1 - gamma) * shares + gamma * _over_sum(awake.astype(np.float64))


def seated(state: Scores, rewards: Rewards, rate: Floats | float = 1.0) -> Floats:
    """The scores, with the newcomers that this batch offered placed at an even share."""
    if not np.isnan(state.score).any():
        return state.score
    placed = _seat(rate * state.score, rewards.offered()) / rate
    return np.where(np.isnan(state.score), placed, state.score)


def advance(state: Scores, score: Floats, rewards: Rewards) -> Scores:
    """The state after a batch."""
    return Scores(score, state.learned + rewards.rounds())


def advantage(rewards: Rewards, gain: Floats) -> Floats:
    """Each arm's importance-weighted gain minus the pool's; an arm not offered keeps pace at 0."""
    return rewards.where_chosen(gain / rewards.probability) - rewards.where_awake(gain)


def anytime_rate(choices: int, clock: Clock) -> Floats:
    """The learning rate that needs no horizon, slowed by the delays seen."""
    work = np.maximum(clock.decisions, 1) * clock.arms + clock.delay
    rate: Floats = np.sqrt(np.log(max(choices, 2)) / work)
    return rate


def prompt_clock(state: Scores, rewards: Rewards) -> Clock:
    """The clock as it would stand with no delay."""
    return Clock(state.learned, np.zeros_like(state.learned), rewards.arms)


def beyond_classic(history: History) -> str:
    """Why a theorem for prompt rewards and fixed arms does not apply, or nothing."""
    if history.delay:
        return "this rule's theorem needs each reward before the next decision"
    return "this rule's theorem needs every arm eligible" if history.restricted else ""


def open_arms(awake: Bools) -> Floats:
    """How many arms are open, (rows, 1); at least 1."""
    count: Floats = np.maximum(awake.sum(axis=1, keepdims=True), 1.0)
    return count


def _seat(log_weights: Floats, awake: Bools) -> Floats:
    new = np.isnan(log_weights)
    if not new.any():
        return log_weights
    rivals = awake & ~new
    masked = np.where(rivals, log_weights, -np.inf)
    top = _largest(masked)
    mean = np.exp(masked - top).sum(axis=1, keepdims=True) / open_arms(rivals)
    return np.where(new & awake, top + np.log(np.where(mean > 0, mean, 1)), log_weights)


def _largest(masked: Floats) -> Floats:
    top = masked.max(axis=1, keepdims=True)
    return np.where(top > -np.inf, top, 0)


def _over_sum(weights: Floats) -> Floats:
    total = weights.sum(axis=1, keepdims=True)
    return weights / np.where(total > 0, total, 1)
