"""Exp3.P: Exp3 with a bonus for rarely chosen arms, so that its bound holds for nearly every run.

Auer, Cesa-Bianchi, Freund and Schapire (2002), tuned as in Bubeck and Cesa-Bianchi (2012), "Regret
analysis of stochastic and nonstochastic multi-armed bandit problems", section 3.2.

>>> import onlinesvc
>>> pool = onlinesvc.local().create_pool("p", arms=["a", "b"], rule="exp3-p", unanswered="ignore")
>>> for _ in range(50):
...     choices = pool.choose_many(100)
...     _ = pool.feedback_many(choices.ids, [arm == "b" for arm in choices.arms])
>>> pool.stats().arms["b"].share > 0.9
True
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits import exponential
from onlinesvc.core.bandits.exponential import HORIZON, HORIZONS, admit
from onlinesvc.core.bandits.rule import BanditRule, Batch, Clock, History, Reward
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.parameters import Range
from onlinesvc.core.types import Floats, Guarantee
from onlinesvc.core.vectors import assign, dot, total


class State(NamedTuple):
    score: Floats  # (arms,): the log weight
    learned: Floats
    horizon: Floats
    delta: Floats


def start(arms: int, horizon: float = HORIZON, delta: float = 0.05) -> State:
    return State(np.zeros(arms), scalar(), scalar(horizon), scalar(delta))


@jitable
def weights(state: State, awake: Floats, clock: Clock) -> Floats:
    _, _, gamma = _tuning(state, total(awake))
    return exponential.shares(state.score, 1.0, awake, gamma)


@jitable
def gains(state: State, reward: Reward) -> Floats:
    _, eta, _ = _tuning(state, total(reward.awake))
    return exponential.advantage(reward, eta * reward.value)


@jitable
def update(state: State, batch: Batch) -> None:
    """The bonus is eta beta / p, by today's p: a ticket holds only the chosen arm's."""
    offered = exponential.offered(batch)
    beta, eta, gamma = _tuning(state, total(offered))
    shares, bonus = exponential.shares(state.score, 1.0, offered, gamma), np.zeros(len(offered))
    for arm in range(len(offered)):
        if offered[arm]:  # round by round p would rise and the bonus fall: the log is that sum
            step = eta * beta / shares[arm]
            bonus[arm] = step + math.log1p((batch.awake[arm] - 1) * step)
    after = exponential.after_batch(state.score, 1.0, batch)
    assign(state.score, after + bonus - offered * dot(shares, bonus))
    state.learned[0] += batch.events


@jitable
def _tuning(state: State, arms: float) -> tuple[float, float, float]:
    """The paper's beta, eta and gamma."""
    beta = math.sqrt(math.log(arms / state.delta[0]) / (state.horizon[0] * arms))
    unit = math.sqrt(math.log(arms) / (state.horizon[0] * arms))
    return beta, 0.95 * unit, min(1.0, 1.05 * arms * unit)


def bound(state: State, history: History) -> Guarantee | str:
    if reason := exponential.unmet_assumption(history):
        return reason
    rounds, arms, delta = history.decisions, history.arms, state.delta.item()
    beta, eta, gamma = _tuning(state, arms)
    if arms < 2 or gamma > 0.5 or (1 + beta) * arms * eta > gamma:
        return "this rule's theorem needs two arms or more, and a longer horizon for them"
    steady = beta * arms + gamma + (1 + beta) * eta * arms
    return Guarantee(
        steady * rounds + math.log(arms / delta) / beta + math.log(arms) / eta,
        f"With probability {1 - delta:.12g}, regret against the best fixed arm is at most this.",
    )


_PARAMETERS = {"horizon": HORIZONS, "delta": Range(1e-12, 0.5)}
RULE = BanditRule(start, weights, gains, update, admit, bound, _PARAMETERS)
