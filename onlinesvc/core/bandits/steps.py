"""How the loop serves and learns under a bandit rule."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import watch
from onlinesvc.core.bandits import auto, comparing
from onlinesvc.core.bandits.context import policy
from onlinesvc.core.bandits.rule import BanditRule, Batch, Clock, Reward
from onlinesvc.core.bandits.state import Pool, count
from onlinesvc.core.compiler import jitable
from onlinesvc.core.loop import Setup, States, Steps, Table
from onlinesvc.core.types import Delays, Floats, Ints
from onlinesvc.core.vectors import add, assign, cap, draw, total

_RAREST = 1e-18  # finer than any draw; keeps importance weights finite
_BORROWED = 20.0  # rewards a choice that a key collects while it leans on the pool
_POOL = -1  # its row in `Work`, which is that of an event with no key


class Work(NamedTuple):
    awake: Floats  # (choices,)
    backing: Floats  # (choices,)
    lately: Floats  # (2, arms): a batch's pulls and rewards
    setup: Setup
    context: Any
    # The rest have a row for each key, and one for the pool.
    weights: Floats
    served: Floats  # the event for which `weights` was worked out; it holds while `awake` does
    events: Floats
    sums: Floats  # (keys + 1, 3, choices): the rest of a `Batch`


def steps(
    rule: BanditRule, contextual: bool, cut_pool: Callable[..., Any], cut_key: Callable[..., Any]
) -> Steps:
    """The parts of a prediction are the shares of all arms."""
    weights, gains, update, advised = rule.weights, rule.gains, rule.update, rule.takes_advice
    make_room, serve_context, learn_context = _CONTEXT if contextual else (_nothing,) * 3

    @jitable
    def allocate(pool: Pool, states: States, table: Table, setup: Setup) -> Work:
        arms, bandits = len(pool.tally.pulls), len(states.keys)
        choices = table.advice.shape[1] if advised else arms
        served, events, each = np.empty(bandits), np.empty(bandits), np.zeros((2, choices))
        for at in range(bandits):
            served[at], events[at] = -1.0, 0.0
        sums, found = np.empty((bandits, 3, choices)), np.empty((bandits, choices))
        lately, context = np.zeros((2, arms)), make_room(pool.context)
        return Work(each[0], each[1], lately, setup, context, found, served, events, sums)

    @jitable
    def serve(
        pool: Pool, states: States, table: Table, work: Work, start: int, stop: int, delays: Delays
    ) -> None:
        size, arms, learned = stop - start, len(pool.tally.pulls), total(pool.tally.pulls)
        delay = delays.total + size * (delays.outstanding + (size - 1) / 2)
        pooled_clock = Clock(learned + delays.outstanding + size, delay, arms)
        mean, since = (total(pool.tally.rewards) + 1) / (learned + 1), start
        for row in range(start, stop):
            since = row if _read_awake(table, row, advised, work.awake) else since
            for at in (_POOL, table.key[row]):
                if work.served[at] >= since:
                    continue
                key, work.served[at] = cut_key(states.keys[at], states.key_edges), row
                own = total(key.tally.pulls)
                part = own / max(learned, 1.0)  # a key's delay falls with its square
                state, clock = key.rule, Clock(own + 1, delay * part * part, arms)
                if at == _POOL:
                    state, clock = pool.rule, pooled_clock
                # A key starts as the pool. The rarer rewards are, the longer its evidence takes.
                borrowed = (1 + own * mean / (_BORROWED * total(work.awake))) ** -2.0
                found = weights(state, work.awake, clock)
                for i in range(len(found)):
                    pooled = found[i] if at == _POOL else work.weights[_POOL, i]
                    work.weights[at, i] = borrowed * pooled + (1 - borrowed) * found[i]
            _share(table, row, advised, work)
            serve_context(pool.context, table, row, work.setup.caps, work.context, table.parts[row])
            _choose(table, row, work.setup.follow)

    @jitable
    def learn(pool: Pool, states: States, table: Table, work: Work, rows: Ints) -> None:
        arms, (pulls, rewards) = len(pool.tally.pulls), (work.lately[0], work.lately[1])
        learned = total(pool.tally.pulls)
        for row in rows:
            reward, arm = _reward(table, row, advised, work), int(table.prediction[row, 0])
            gained, at = gains(pool.rule, reward), table.key[row]
            count(pool.tally, arm, reward)
            learned += 1
            pool.recent[0] += (reward.value - pool.recent[0]) / min(learned, watch.span(learned))
            comparing.count(pool.pairs, arm, table.parts[row], reward.value)
            pulls[arm], rewards[arm] = pulls[arm] + 1, rewards[arm] + reward.value
            _sum(work, _POOL, reward, gained)
            if total(reward.awake) < len(reward.awake):
                pool.restricted[0] = 1.0
            if at != _POOL:
                count(cut_key(states.keys[at], states.key_edges).tally, arm, reward)
                _sum(work, at, reward, gained)
                pool.keyed[0] = 1.0
        for row in rows:
            for at in (_POOL, table.key[row]):
                sums = work.sums[at]
                if work.events[at]:
                    key = cut_key(states.keys[at], states.key_edges)
                    batch = Batch(work.events[at], sums[0], sums[1], sums[2], arms)
                    update(pool.rule if at == _POOL else key.rule, batch)
                    work.events[at] = 0.0
        auto.update(pool.lately, Batch(float(len(rows)), rewards, pulls, pulls, arms))
        changed = not total(pool.lately.pulls)
        if changed:
            comparing.restart(pool.pairs)
        for arm in range(arms):
            pulls[arm] = rewards[arm] = 0.0
        if work.setup.follow or len(work.setup.caps):
            pool.steered[0] = 1.0
        learn_context(pool.context, table, rows, work.setup.caps, work.context, changed)

    return Steps(cut_pool, allocate, serve, learn)


@jitable
def _nothing(*given: Any) -> None:
    pass


_CONTEXT: Any = policy.allocate, policy.serve, policy.learn


@jitable
def _read_awake(table: Table, row: int, advised: bool, awake: Floats) -> bool:
    """Write the open choices, and say whether they differ from those that were there."""
    changed = False
    for i in range(len(awake)):
        now = not math.isnan(table.advice[row, i, 0]) if advised else table.eligible[row, i]
        changed |= now != awake[i]
        awake[i] = now
    return changed


@jitable
def _share(table: Table, row: int, advised: bool, work: Work) -> None:
    """Write the shares of the arms, from the weights of the choices."""
    weights, shares = work.weights[table.key[row]], table.parts[row]
    if not advised:
        assign(shares, weights)
        return
    assign(table.weights[row], weights)
    weights = table.weights[row]
    if len(work.setup.caps):
        add(weights, work.awake, 1e-200)  # so that some expert with no cap has weight
        cap(weights, work.setup.caps)
    for arm in range(len(shares)):
        shares[arm] = 0.0
    for i in range(len(weights)):
        if weights[i]:
            add(shares, table.advice[row, i], weights[i])


@jitable
def _choose(table: Table, row: int, follow: float) -> None:
    shares = table.parts[row]
    if follow and len(table.current):
        for arm in range(len(shares)):
            shares[arm] = (1 - follow) * shares[arm] + follow * (arm == table.current[row])
    arm = draw(shares, table.draw[row])
    table.prediction[row, 0], table.prediction[row, 1] = arm, min(shares[arm], 1.0)


@jitable
def _reward(table: Table, row: int, advised: bool, work: Work) -> Reward:
    arm = int(table.prediction[row, 0])
    _read_awake(table, row, advised, work.awake)
    for i in range(len(work.backing)):
        backing = table.advice[row, i, arm] if advised else 1.0 if i == arm else 0.0
        work.backing[i] = backing if work.awake[i] else 0.0
    probability = max(table.prediction[row, 1], _RAREST)
    return Reward(table.outcome[row], probability, work.backing, work.awake)


@jitable
def _sum(work: Work, at: int, reward: Reward, gained: Floats) -> None:
    if not total(reward.awake):  # all who advised have since been dropped
        return
    sums, fresh = work.sums[at], work.events[at] == 0
    for i in range(len(gained)):
        sums[0, i] = gained[i] + (0.0 if fresh else sums[0, i])
        sums[1, i] = reward.backing[i] + (0.0 if fresh else sums[1, i])
        sums[2, i] = reward.awake[i] + (0.0 if fresh else sums[2, i])
    work.events[at] += 1
