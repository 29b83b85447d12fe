"""Weights for each series.

A key's candidates are the pool's prediction, that of a learner of its own and, under `auto`, the
pool's with the key's corrections. They are weighted by their likelihood, judged on the key's own
losses plus a few events' worth of the average key's. So a young key does what has worked for
others, and an odd one goes its own way.
"""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import gauge, trackers
from onlinesvc.core.batch import Batch, Lesson, normalise
from onlinesvc.core.groups import blocks, distinct
from onlinesvc.core.learner import Floats, Ints
from onlinesvc.core.losses import NumberLoss
from onlinesvc.core.packing import overwrite, unpack
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.sums import TINY, total
from onlinesvc.core.tally import Tally

BORROWED = 30.0  # events' worth of the average key's losses
ODDS = 1 / 4  # of each other candidate against the pool's prediction, before any evidence
KEEP = np.array([1 - 1 / 128])  # of a key's losses, at each of its events
SHARED_KEEP = np.array([1 - 1 / 4096])  # of the average key's, at each event with a key


class Key(NamedTuple):
    gauge: Floats  # first, so that it can be read and written without the rest
    own: Any  # the rule's state
    trackers: trackers.State | tuple[()]
    record: Floats  # (..., 1 + candidates): fading count of events, and each candidate's loss
    tally: Tally


class Proposal(NamedTuple):
    """What each event's key brings to its prediction."""

    weights: Floats  # of its own learner
    candidates: Floats  # (events, candidates, options)
    record: Floats
    negatives: Floats  # as in its trackers; no columns if it has none


class Terms(NamedTuple):
    """What each event adds to its key."""

    regrets: Floats
    trackers: Floats
    record: Floats


class Series:
    """The stage that keys add. `shared` is the `record` of all keys together."""

    def __init__(self, rule: Rule[Any], corrections: trackers.Trackers | None) -> None:
        self.rule, self.trackers = rule, corrections
        self.candidates = 2 + (corrections.count if corrections else 0)
        self.numbers = rule.loss if isinstance(rule.loss, NumberLoss) else None

    def start(self, prior: Floats) -> Key:
        return Key(
            np.zeros(gauge.WIDTH if self.numbers else 0),
            self.rule.start(prior),
            self.trackers.start() if self.trackers else (),
            np.zeros(1 + self.candidates),
            Tally.start(len(prior)),
        )

    def propose(self, key: Key, prior: Floats, batch: Batch, pooled: Floats) -> Proposal:
        """From a key for each event, and the pool's predictions."""
        weights = self.rule.weights(key.own, batch.masked(prior))
        parts = [pooled[:, None], self.rule.predict(batch, weights)[:, None]]
        negatives = weights[:, :0]
        if self.trackers and key.trackers:
            parts.append(self.trackers.correct(key.trackers, pooled)[..., None])
            negatives = key.trackers.negatives
        return Proposal(weights, np.concatenate(parts, axis=1), key.record, negatives)

    def trust(self, record: Floats, shared: Floats) -> Floats:
        """The candidates' weights. A key with no record follows the pool."""
        fresh = record[..., :1] == 0
        record = record + shared * (BORROWED / np.maximum(shared[..., :1], BORROWED))
        count, losses = record[..., :1], record[..., 1:]
        least = losses.min(axis=-1, keepdims=True)
        rate = count / (self.numbers.degree * least + 1e-9 * count + TINY) if self.numbers else 1.0
        trust = np.exp((least - losses) * rate)
        trust[..., 1:] *= ODDS * ~fresh
        trust[..., :1] += fresh
        return normalise(trust)

    def serve(
        self, proposal: Proposal, shared: Floats, batch: Batch, pooled: Floats
    ) -> tuple[Floats, Floats]:
        """Predictions and weights, given the pool's weights."""
        trust = self.trust(proposal.record, shared)
        weights = pooled + trust[:, 1:2] * (proposal.weights - pooled)
        prediction = Batch(proposal.candidates).mix(trust)
        if self.trackers:  # the pool's correction may come from series that do go below zero
            prediction = trackers.floored(prediction, batch.mix(weights), proposal.negatives)
        return prediction, weights

    def describe(
        self, key: Key, shared: Floats, prior: Floats, weights: Floats, correction: float
    ) -> tuple[Floats, float]:
        """One key's effective weights and correction, from the pool's."""
        trust = self.trust(key.record, shared)
        correction *= 1 - trust[1]
        if self.trackers and key.trackers:
            correction += trust[2:] @ self.trackers.shifts(key.trackers)
        return weights + trust[1] * (self.rule.weights(key.own, prior) - weights), float(correction)

    def learn(self, key: Key, prior: Floats, terms: Terms) -> Key:
        """Learn a block of the same length for each key: terms are (events, keys, ...)."""
        tracked = key.trackers
        if self.trackers and tracked:
            tracked = self.trackers.update(tracked, terms.trackers)
        own = self.rule.update(key.own, terms.regrets, prior)
        return key._replace(own=own, trackers=tracked, record=total(key.record, terms.record, KEEP))

    def terms(self, candidates: Floats, batch: Batch, lesson: Lesson) -> Terms:
        regrets = self.rule.regrets(candidates[:, 1:2], batch, lesson)[:, 0]
        tracked = regrets[:, :0]
        if self.trackers:
            tracked = self.trackers.terms(candidates[:, 0], candidates[:, 2:, 0], lesson)
        weight = np.ones((len(regrets), 1))
        if self.numbers and lesson.gauge is not None:
            unit, near = lesson.gauge[:, :1], lesson.gauge[:, 1:2]
            errors = self.numbers.scores(candidates, lesson.outcomes)
            errors = np.minimum(np.maximum(errors, -2 * near), 2 * near) / (unit + TINY)
            losses = errors * self.numbers.slope(errors)
            weight *= unit > 0
        else:
            losses = self.rule.loss.values(candidates, lesson.outcomes)
        if lesson.importance is not None:
            weight *= lesson.importance[:, None]
        return Terms(regrets, tracked, np.concatenate((weight, weight * losses), axis=1))

    def absorb(
        self, rows: Floats, of_event: Ints, prior: Floats, terms: Terms | None, tally: Tally
    ) -> None:
        """Learn events into their keys' `rows`, in place. After a sweep only the tally is left."""
        like = self.start(prior)
        whole = distinct(of_event, len(rows))  # then one block is all the rows, with none to gather
        steps: Any = [(slice(None), np.newaxis)] if whole else blocks(of_event)
        for keys, events in steps:
            part = rows[keys]
            key = learned = unpack(part, like)
            if terms:
                learned = self.learn(key, prior, Terms(*(column[events] for column in terms)))
            counted = key.tally.plus(Tally(*(column[events] for column in tally)))
            overwrite(key, learned._replace(tally=counted))
            if not whole:
                rows[keys] = part
