"""How the loop serves and learns in a pool of numbers or classes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import losses, newcomers, tally, watch
from onlinesvc.core.compiler import jitable
from onlinesvc.core.loop import Setup, States, Steps, Table
from onlinesvc.core.method import SCRATCH, Answer, Event, Method
from onlinesvc.core.rules.rule import linear_regrets
from onlinesvc.core.tally import Tally
from onlinesvc.core.types import Delays, Floats, Ints
from onlinesvc.core.vectors import add, argmax, draw, total

JOINED, CAPPED = 1.0, 2.0  # why what was served may differ from what the rule alone would give


class Pool(NamedTuple):
    method: Any
    tally: Tally
    prior: Floats
    linear_regret: Floats  # (experts,): of what was served, under the loss's tangents
    keyed: Floats  # (1,): events learned with a key
    weighted: Floats  # (1,): events learned with an importance other than 1
    dropped: Floats  # (1,): how far the log of the prior has risen as retired experts were dropped
    overruled: Floats  # (1,): 0, JOINED or CAPPED
    newcomers: newcomers.Newcomers
    watch: watch.Losses
    experts: watch.Experts


class Key(NamedTuple):
    method: Any
    tally: Tally
    watch: watch.Losses


def steps(
    method: Method, gradient: bool, cut_pool: Callable[..., Any], cut_key: Callable[..., Any]
) -> Steps:
    serve_one, learn_one = method.serve, method.learn
    amend, holds = method.amend, method.holds_newcomers

    @jitable
    def serve(
        pool: Pool, states: States, table: Table, work: Any, start: int, stop: int, delays: Delays
    ) -> None:
        event, setup, _ = work
        for row in range(start, stop):
            key = cut_key(states.keys[table.key[row]], states.key_edges)
            keyed, answer = table.key[row] >= 0, _answer(table, row)
            _read(table.advice[row], event)
            serve_one(pool.method, key.method, keyed, event, answer)
            new = holds and pool.newcomers.number[0] > 0
            if new and newcomers.hold_back(pool.newcomers, pool.tally, event, answer):
                amend(keyed, answer)
            if setup.randomized:
                _one_hot(answer.prediction, draw(answer.prediction, table.draw[row]))

    @jitable
    def learn(pool: Pool, states: States, table: Table, work: Any, rows: Ints) -> None:
        event, setup, point = work
        for row in rows:
            key = cut_key(states.keys[table.key[row]], states.key_edges)
            keyed, answer = table.key[row] >= 0, _answer(table, row)
            outcome, importance = table.outcome[row], table.importance[row]
            _read(table.advice[row], event)
            losses.values(event.loss, event.advice, outcome, event.losses)
            ours = losses.value(event.loss, answer.prediction, outcome)
            if total(event.awake):  # or all who advised have since been dropped
                learn_one(pool.method, key.method, keyed, event, answer, outcome, importance)
            tally.count(pool.tally, event.awake, ours, event.losses)
            if keyed:
                tally.count(key.tally, event.awake, ours, event.losses)
                pool.keyed[0] += 1
            pool.weighted[0] += importance != 1
            if gradient:
                add(pool.linear_regret, linear_regrets(event, answer.prediction, outcome, 1.0))
            if pool.newcomers.number[0]:
                newcomers.age(pool.newcomers, pool.tally)
            if len(pool.watch.events):
                mean = watch.mean_loss(event, setup.caps, outcome, point)
                right = watch.is_right(answer.prediction, outcome, setup)
                watch.compare(pool.experts, pool.watch, event, answer, ours)
                watch.count(pool.watch, ours, mean, right, importance)
                if keyed:
                    watch.count(key.watch, ours, mean, right, importance)

    return Steps(cut_pool, _allocate, serve, learn)


@jitable
def _allocate(pool: Pool, _: States, table: Table, setup: Setup) -> tuple[Event, Setup, Floats]:
    _, experts, options = table.advice.shape
    advice, rows = np.empty((options, experts)), np.empty((3 + SCRATCH, experts))
    event = Event(advice, rows[0], pool.prior, rows[1], rows[2], rows[3:], setup.loss, setup.votes)
    return event, setup, np.empty(options)


@jitable
def _answer(table: Table, row: int) -> Answer:
    return Answer(table.prediction[row], table.weights[row], table.parts[row])


@jitable
def _read(advice: Floats, event: Event) -> None:
    experts, options = advice.shape
    for i in range(experts):
        event.awake[i] = 0.0 if math.isnan(advice[i, 0]) else 1.0
        event.awake_prior[i] = event.awake[i] * event.prior[i]
    for option in range(options):
        for i in range(experts):
            given = advice[i, option]
            event.advice[option, i] = 0.0 if math.isnan(given) else given
    if event.votes:
        for i in range(experts):
            vote = argmax(advice[i])
            for option in range(options):
                event.advice[option, i] = event.awake[i] if option == vote else 0.0


@jitable
def _one_hot(point: Floats, chosen: int) -> None:
    for option in range(len(point)):
        point[option] = 1.0 if option == chosen else 0.0
