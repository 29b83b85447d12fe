"""A bandit pool without its store: decisions wait as tickets, and keys keep their rows."""

from collections import deque
from typing import NamedTuple

import numpy as np

from onlinesvc.core import schedule
from onlinesvc.core.catalog import BANDIT_RULES as RULES
from onlinesvc.core.types import Events, Served, Settings, Shape
from tests.core.driving import Driver

ARM_RULES = [name for name, rule in RULES.items() if not rule.takes_advice]


class Ticket(NamedTuple):
    events: Events
    served: Served
    keys: np.ndarray | None

    @property
    def arms(self):
        return self.served.prediction[:, 0].astype(int)

    @property
    def probabilities(self):
        return self.served.prediction[:, 1]


class Game(Driver):
    """Under a rule that takes advice, expert i by default advises arm i."""

    def __init__(self, rule, arms, *, experts=None, keys=1, seed=0, **params):
        self.advised = RULES[rule].takes_advice
        shape = Shape(experts or arms * self.advised, arms)
        super().__init__(Settings("bandit", rule, params), shape, keys=keys)
        self.offered = np.ones(arms, bool)
        self.random = np.random.default_rng(seed)
        self.pending = deque()

    def events(self, size, eligible=True, advice=None):
        eligible = np.broadcast_to(self.offered & eligible, (size, self.shape.options))
        if advice is None:
            advice = np.eye(*self.shape)
            advice[~self.offered[: len(advice)]] = np.nan
        return self.learner.clean(Events(np.broadcast_to(advice, (size, *self.shape)), eligible))

    def choose(self, size=1, *, keys=None, draws=None, **context):
        events = self.events(size, **context)
        draws = self.random.random(size) if draws is None else np.asarray(draws, float)
        run = self.run(events, schedule.serving(size), keys, draws=draws)
        self.delays = run.delays
        return Ticket(events, run.served, keys)

    def learn(self, ticket, rewards):
        (advice, eligible, *_), size = ticket.events, len(ticket.arms)
        served = ticket.served
        if eligible.shape[1] < self.shape.options:
            more = self.shape.options - eligible.shape[1]
            served = served._replace(parts=np.pad(served.parts, ((0, 0), (0, more))))
            eligible = np.pad(eligible, ((0, 0), (0, more)))
            advice = np.pad(advice, ((0, 0), (0, 0), (0, more)))
            later = ((0, 0), (0, self.shape.experts - advice.shape[1]), (0, 0))
            advice = np.pad(advice, later, constant_values=np.nan)
            advice[np.isnan(advice[..., 0])] = np.nan
        rewards = np.broadcast_to(rewards, size).astype(float)
        given = {"served": served, "outcomes": rewards}
        events = Events(advice, eligible)
        self.delays = self.run(events, schedule.learning(size), ticket.keys, **given).delays

    def play(self, means, batches, size=1, *, late=0, keys=None, **context):
        """Returns the arms chosen. `means` is (arms,) or (keys, arms); `late` is in batches."""
        means, chosen = np.asarray(means), []
        for _ in range(batches):
            ticket = self.choose(size, keys=keys, **context)
            paying = means[ticket.arms] if means.ndim == 1 else means[keys, ticket.arms]
            self.pending.append((ticket, self.random.random(size) < paying))
            while len(self.pending) > late:
                self.learn(*self.pending.popleft())
            chosen.append(ticket.arms)
        return np.array(chosen)

    def add(self):
        self.reshape(Shape(self.shape.experts + self.advised, len(self.offered) + 1))
        self.offered = np.append(self.offered, True)

    def summary(self, key=None):
        row = None if key is None else self.rows[key]
        return self.learner.summary(self.state, self.events(1), self.delays, row)
