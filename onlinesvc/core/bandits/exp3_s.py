"""Exp3.S: Exp3 that keeps returning a little weight to every arm, to follow a changing best one.

Auer, Cesa-Bianchi, Freund and Schapire (2002), "The nonstochastic multiarmed bandit problem",
section 8.

>>> import onlinesvc
>>> pool = onlinesvc.local().create_pool("p", arms=["a", "b"], rule="exp3-s", unanswered="ignore")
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
from onlinesvc.core.vectors import potential, total


class State(NamedTuple):
    score: Floats  # (arms,): the log weight
    learned: Floats
    horizon: Floats
    switches: Floats


def start(arms: int, horizon: float = HORIZON, switches: float = 4.0) -> State:
    return State(np.zeros(arms), scalar(), scalar(horizon), scalar(switches))


@jitable
def weights(state: State, awake: Floats, clock: Clock) -> Floats:
    return exponential.shares(state.score, 1.0, awake, _gamma(state, total(awake)))


@jitable
def gains(state: State, reward: Reward) -> Floats:
    arms = total(reward.awake)
    return reward.backing * (_gamma(state, arms) / arms * reward.value / reward.probability)


@jitable
def update(state: State, batch: Batch) -> None:
    """Weight is shared among the offered arms, whose total is kept, so the others keep pace."""
    offered, after = exponential.offered(batch), exponential.after_batch(state.score, 1.0, batch)
    mass = potential(exponential.with_newcomers(state.score, 1.0, offered), 1.0, offered)
    shared = math.expm1(min(batch.events * math.log1p(math.e / state.horizon[0]), 50.0))
    each = mass + math.log(shared / total(offered))
    for arm in range(len(after)):
        after[arm] = np.logaddexp(after[arm], each) if offered[arm] else after[arm]
    excess = potential(after, 1.0, offered) - mass
    for arm in range(len(after)):
        state.score[arm] = after[arm] - excess * offered[arm]
    state.learned[0] += batch.events


@jitable
def _gamma(state: State, arms: float) -> float:
    cost = (state.switches[0] + 1) * math.log(arms * state.horizon[0]) + math.e
    return min(1.0, math.sqrt(arms * cost / ((math.e - 1) * state.horizon[0])))


def bound(state: State, history: History) -> Guarantee | str:
    rounds, arms = history.decisions, history.arms
    gamma, horizon, switches = _gamma(state, arms), state.horizon.item(), state.switches.item()
    cost = (switches + 1) * math.log(arms * horizon) + math.e * rounds / horizon
    return exponential.unmet_assumption(history) or Guarantee(
        arms * cost / gamma + (math.e - 1) * gamma * rounds,
        "Averaged over runs, regret against any sequence of arms with up to "
        f"{int(switches)} switches is at most this.",
    )


_PARAMETERS = {"horizon": HORIZONS, "switches": Range(0, 1e15)}
RULE = BanditRule(start, weights, gains, update, admit, bound, _PARAMETERS)
