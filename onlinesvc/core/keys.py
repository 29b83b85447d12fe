"""Weights for each series.

A key's candidates are the pool's prediction, that of a learner of its own and, under `auto`, the
pool's with the key's corrections. They are weighted by their likelihood, judged on the key's own
losses plus a few events' worth of the average key's. So a young key does what has worked for
others, and an odd one goes its own way.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import gauge, trackers
from onlinesvc.core.batch import Batch, Lesson, normalise
from onlinesvc.core.learner import Floats, Ints, Served
from onlinesvc.core.losses import NumberLoss
from onlinesvc.core.packing import pack, unpack
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.sums import TINY, running, total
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

    def propose(
        self, key: Key, prior: Floats, batch: Batch, pooled: Floats
    ) -> tuple[Floats, Floats]:
        """Own weights, and candidates (events, candidates, options), from a key for each event."""
        weights = self.rule.weights(key.own, batch.masked(prior))
        parts = [pooled[:, None], self.rule.predict(batch, weights)[:, None]]
        if self.trackers and key.trackers:
            parts.append(self.trackers.correct(key.trackers, pooled)[..., None])
        return weights, np.concatenate(parts, axis=1)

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
        self, key: Key, shared: Floats, prior: Floats, batch: Batch, pooled: Served
    ) -> tuple[Floats, Floats, Floats]:
        """Predictions, weights and candidates."""
        own, candidates = self.propose(key, prior, batch, pooled.prediction)
        trust = self.trust(key.record, shared)
        weights = pooled.weights + trust[:, 1:2] * (own - pooled.weights)
        prediction = Batch(candidates).mix(trust)
        if key.trackers:  # the pool's correction may come from series that do go below zero
            prediction = trackers.floored(prediction, batch.mix(weights), key.trackers)
        return prediction, weights, candidates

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
        for keys, events in blocks(of_event):
            key = unpack(rows[keys], like)
            if terms:
                key = self.learn(key, prior, Terms(*(part[events] for part in terms)))
            counted = key.tally.plus(Tally(*(part[events] for part in tally)))
            rows[keys] = pack(key._replace(tally=counted), len(keys))

    def sweep(
        self,
        rows: Floats,
        of_event: Ints,
        shared: Floats,
        prior: Floats,
        batch: Batch,
        pooled: Served,
        lesson: Lesson,
    ) -> tuple[Floats, Floats, Floats]:
        """`serve` and `learn`, event by event, into `rows`. Different keys move in step."""
        like = self.start(prior)
        before = np.empty((len(of_event), rows.shape[1]))
        records = np.empty((len(of_event), len(shared)))
        for events in waves(of_event):
            keys, part = of_event[events], batch.take(events)
            before[events] = now = rows[keys]
            key = unpack(now, like)
            candidates = self.propose(key, prior, part, pooled.prediction[events])[1]
            terms = self.terms(candidates, part, lesson.take(events))
            records[events] = terms.record
            rows[keys] = pack(self.learn(key, prior, Terms(*(t[None] for t in terms))), len(keys))
        history = running(shared, records, SHARED_KEEP)[:-1]
        return self.serve(unpack(before, like), history, prior, batch, pooled)


def blocks(of_event: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Some keys, and equally many next events of each, (events, keys), until none is left.

    A key's count is split into powers of two, so even very uneven counts take few steps.
    """
    order, counts = np.argsort(of_event, kind="stable"), np.bincount(of_event)
    starts = counts.cumsum() - counts
    for bit in range(int(counts.max()).bit_length()):
        length = 1 << bit
        keys = (counts & length).nonzero()[0]
        if len(keys):
            yield keys, order[starts[keys] + np.arange(length)[:, None]]
            starts[keys] += length


def waves(of_event: Ints) -> Iterator[Ints]:
    """Every key's first event, then every key's second, and so on."""
    order, counts = np.argsort(of_event, kind="stable"), np.bincount(of_event)
    turns = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return iter(np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1]))
