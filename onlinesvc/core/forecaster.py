"""first version"""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import checks
from onlinesvc.core.batch import Batch, Lesson
from onlinesvc.core.learner import *
from onlinesvc.core.packing import pack, unpack, widen
from onlinesvc.core.rules.rule import Evidence
from onlinesvc.core.tally import Tally


class Pool(NamedTuple):
    prior: Floats
    blend: Any
    tally: Tally


class Forecaster:
    def __init__(self, settings, blend, options):
        self.settings, self.blend, self.options = settings, blend, options
        self.rule, self.loss, self.memo_width = blend.rule, blend.rule.loss, 2

    def start(self, shape, prior=None):
        prior = np.full(shape.experts, 1 / shape.experts) if prior is None else prior
        return Pool(prior, self.blend.start(prior), Tally.start(shape.experts))

    def grow(self, state, shape):
        first = len(state.prior)
        prior = np.r_[state.prior * first, np.ones(shape.experts - first)] / shape.experts
        wide = widen(state, self.start(shape, prior))
        return Pool(prior, self.blend.admit(wide.blend, prior, first), wide.tally)

    def save(self, state):
        return pack(state)

    def load(self, saved, shape):
        return unpack(saved, self.start(shape))

    def key_width(self, shape):
        return 1

    def grow_keys(self, state, rows, old):
        return rows

    def clean(self, events):
        if self.options:
            return Events(checks.clean_probabilities(events.advice, self.loss))
        return Events(checks.clean_numbers(events.advice))

    def faults(self, outcomes):
        return checks.outcome_faults(outcomes, self.loss, self.options)

    def serve(self, state, events, keys, draws, delays):
        batch = Batch.of(events.advice)
        p, w, _ = self.blend.serve(state.blend, state.prior, batch, None)
        return Served(
            self.rule.decide(p, draws),
            np.broadcast_to(w, batch.advice.shape[:2]),
            np.zeros((len(p), 2)),
        )

    def learn(self, state, events, keys, served, outcomes, importance=None):
        batch = Batch.of(events.advice)
        lesson = Lesson(outcomes, self.loss.values(batch.advice, outcomes), importance)
        each = Tally.each(
            batch, self.loss.values(served.prediction[:, None], outcomes), lesson.losses
        )
        blend = self.blend.learn(state.blend, state.prior, batch, served, lesson)
        return Learned(
            Pool(state.prior, blend, state.tally.plus(each)), keys and np.zeros_like(keys.rows)
        )

    def summary(self, state, active, delays, key_row=None):
        evidence = Evidence(state.prior, state.tally, delays)
        bound = self.rule.bound(state.blend, evidence)
        weights = self.serve(state, active, None, np.zeros(1), delays).weights[0]
        return state.tally.summary(
            weights,
            None if isinstance(bound, str) else bound,
            self.rule.certificate(state.blend, evidence),
        )
