"""Exp3: exponential weights on importance-weighted rewards.

With `gamma`, the rule of Auer, Cesa-Bianchi, Freund and Schapire (2002), "The nonstochastic
multiarmed bandit problem". Without, the anytime rule on losses (Bubeck and Cesa-Bianchi, 2012), at
the rate for late rewards of György and Joulani (2021).

>>> import onlinesvc
>>> pool = onlinesvc.local().create_pool("p", arms=["a", "b"], rule="exp3", unanswered="ignore")
>>> for _ in range(50):
...     choices = pool.choose_many(100)
...     _ = pool.feedback_many(choices.ids, [arm == "b" for arm in choices.arms])
>>> pool.stats().arms["b"].share > 0.9
True
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits.exponential import (
    admit,
    advantage,
    after_batch,
    shares,
    unmet_assumption,
)
from onlinesvc.core.bandits.rule import BanditRule, Batch, Clock, History, Reward
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.parameters import Range
from onlinesvc.core.types import Floats, Guarantee
from onlinesvc.core.vectors import assign, total

_STATEMENT = "Averaged over runs, regret against any fixed arm is at most this"


class State(NamedTuple):
    score: Floats  # (choices,): the log weight, times the temperature
    learned: Floats
    gamma: Floats  # 0 for the anytime rule


def start(choices: int, gamma: float = 0.0) -> State:
    return State(np.zeros(choices), scalar(), scalar(gamma))


@jitable
def weights(state: State, awake: Floats, clock: Clock) -> Floats:
    return shares(state.score, _temperature(state, clock), awake, state.gamma[0])


@jitable
def gains(state: State, reward: Reward) -> Floats:
    gamma = state.gamma[0]
    gain = gamma / total(reward.awake) * reward.value if gamma else reward.value - 1
    return advantage(reward, gain)


@jitable
def update(state: State, batch: Batch) -> None:
    temperature = _temperature(state, Clock(state.learned[0], 0.0, batch.arms))
    assign(state.score, after_batch(state.score, temperature, batch))
    state.learned[0] += batch.events


@jitable
def _temperature(state: State, clock: Clock) -> float:
    """The anytime rule needs no horizon, and is slowed by the delays seen."""
    work = max(clock.decisions, 1.0) * clock.arms + clock.delay
    return 1.0 if state.gamma[0] else math.sqrt(work / math.log(max(len(state.score), 2)))


def bound(state: State, history: History) -> Guarantee | str:
    rounds, arms, log_arms = history.decisions, history.arms, math.log(history.arms)
    if gamma := state.gamma.item():
        value = (math.e - 1) * gamma * rounds + arms * log_arms / gamma
        return unmet_assumption(history) or Guarantee(value, f"{_STATEMENT}.")
    if not history.delay:
        value = 2 * math.sqrt(rounds * arms * log_arms)
        return Guarantee(value, f"{_STATEMENT}, over the decisions where it was eligible.")
    if history.restricted:
        return "this rule's theorem for late rewards needs every arm eligible"
    value = 3 * math.sqrt((rounds * arms + history.delay) * log_arms)
    return Guarantee(
        value, f"{_STATEMENT}, if every reward comes, after a delay that does not depend on it."
    )


RULE = BanditRule(start, weights, gains, update, admit, bound, {"gamma": Range(1e-9, 1)})
