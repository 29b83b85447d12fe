"""The one loop that drives every rule: for a batch, for keys, for delays and for replay."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core.compiler import Compiled, borrowed, keep_alive
from onlinesvc.core.losses import Loss
from onlinesvc.core.schedule import Schedule, serving
from onlinesvc.core.types import Bools, Delays, Floats, Ints


class Table(NamedTuple):
    """A row for each event. Serving writes the last three, and learning reads them."""

    advice: Floats  # (events, experts, options); NaN is asleep
    eligible: Bools  # (events, arms)
    key: Ints  # the row of its key's state; -1, a blank one, if it has none
    horizon: Ints  # steps ahead, from 1; 0 is unknown
    slots: Ints  # (events, features), as is `values`
    values: Floats
    current: Ints
    draw: Floats  # uniform: the only randomness
    outcome: Floats
    importance: Floats  # 1 over the probability that its outcome was asked for
    prediction: Floats
    weights: Floats
    parts: Floats


class States(NamedTuple):
    pool: Floats
    pool_edges: Ints
    keys: Floats  # (keys + 1, width)
    key_edges: Ints


class Setup(NamedTuple):
    """Settings that are values, so that pools which differ only in them share one loop."""

    loss: Loss
    votes: bool = False  # advice counts as a vote for its likeliest class
    randomized: bool = False  # one class is drawn from the blend
    caps: Floats = np.zeros(0)
    costs: Floats = np.zeros(0)
    threshold: float = 0.0
    confidence: float = 0.0
    follow: float = 0.0


class Steps(NamedTuple):
    """The `jitable` functions that a learner gives to the loop."""

    cut: Callable[[Floats, Ints], Any]  # the pool's state from its vector
    allocate: Callable[[Any, States, Table, Setup], Any]  # space to work in, once for a run
    serve: Callable[[Any, States, Table, Any, int, int, Delays], None]  # a range of events
    learn: Callable[[Any, States, Table, Any, Ints], None]


def compile_loop(name: str, steps: Steps) -> Compiled:
    cut, allocate, serve, learn = steps

    def loop(
        given: tuple[States, Table, Schedule], setup: Setup, delays: Delays, first: int, last: int
    ) -> Any:
        states, table, schedule = borrowed(given)
        pool = cut(states.pool, states.pool_edges)
        space = allocate(pool, states, table, setup)
        work = borrowed(space)
        total, longest, outstanding = delays
        for step in range(first, last):
            start, stop = schedule.served[step], schedule.served[step + 1]
            if stop > start:
                serve(pool, states, table, work, start, stop, Delays(total, longest, outstanding))
                added = schedule.awaited[step + 1] - schedule.awaited[step]
                total += added * (outstanding + (added - 1) / 2)
                outstanding += added
                longest = outstanding - 1 if outstanding - 1 > longest else longest
            start, stop = schedule.learned[step], schedule.learned[step + 1]
            if stop > start:
                learn(pool, states, table, work, schedule.order[start:stop])
                outstanding -= stop - start
        return keep_alive(space, (total, longest, outstanding))

    vector, whole, matrix = np.zeros(1), np.zeros(1, np.int64), np.zeros((1, 1))
    given_with = matrix[None], matrix > 0, whole, whole, whole[None], matrix, whole
    table = Table(*given_with, vector, vector, vector, matrix, matrix, matrix)
    given = States(vector, whole, matrix, whole), table, serving(0)
    return Compiled(name, loop, (given, Setup(Loss(0)), Delays(), 0, 0))
