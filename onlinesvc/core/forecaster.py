"""The learner for numbers and for classes: a blend, the keys' stage after it, and the tally."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import checks, gauge
from onlinesvc.core.batch import Batch, Lag, Lesson, normalise
from onlinesvc.core.blend import Blend
from onlinesvc.core.groups import distinct
from onlinesvc.core.key_sweep import KeySweep
from onlinesvc.core.keys import SHARED_KEEP, Key, Proposal, Series
from onlinesvc.core.learner import (
    Delays,
    Events,
    Floats,
    Guarantee,
    Ints,
    Keys,
    Learned,
    Served,
    Settings,
    Shape,
    Summary,
)
from onlinesvc.core.packing import pack, unpack, widen
from onlinesvc.core.rules.rule import Evidence
from onlinesvc.core.sums import total
from onlinesvc.core.tally import Tally

TANGENT = (
    "Regret against any expert is at most this; so is regret against any fixed mix of the "
    "experts, if none has slept."
)


class Pool(NamedTuple):
    prior: Floats
    blend: Any
    tally: Tally
    tangents: Floats  # (experts,): summed gradient regret of what was served, for gradient rules
    gauge: Floats  # of the events with no key
    shared: Floats  # the record of all keys; see `keys`
    sizes: Floats  # (2,): count and summed log of the keys' typical errors
    uneven: Floats  # (2,): events learned with a key, and with an importance other than 1


class Keyed(NamedTuple):
    """The events of a batch that have a key."""

    events: slice | Ints
    of_event: Ints  # for those events
    rows: Floats  # a copy, with new keys started


class Forecaster:
    def __init__(self, settings: Settings, blend: Blend, classes: int) -> None:
        self.settings, self.blend, self.classes = settings, blend, classes
        self.loss, self.rule = blend.loss, blend.rule
        self.series = Series(blend.rule, blend.key_trackers)
        # A memo is the blend's own, then the key's candidates, of which the pool's is the first.
        self.memo_width = blend.memo_width + self.series.candidates * (classes or 1)
        self.additive = self.rule.additive
        self._form = lru_cache(maxsize=4)(self.start)

    def start(self, shape: Shape, prior: Floats | None = None) -> Pool:
        experts = shape.experts
        prior = np.full(experts, 1 / experts) if prior is None else np.maximum(prior, 1e-50)
        key = self.series.start(prior)
        blend, tangents = self.blend.start(prior), np.zeros(experts)
        return Pool(prior, blend, key.tally, tangents, key.gauge, key.record, *np.zeros((2, 2)))

    def grow(self, state: Pool, shape: Shape) -> Pool:
        first = len(state.prior)
        if shape.experts == first:
            return state
        prior = np.append(state.prior * first, np.ones(shape.experts - first)) / shape.experts
        wide: Pool = widen(state, self.start(shape, prior))
        return wide._replace(prior=prior, blend=self.blend.admit(wide.blend, prior, first))

    def save(self, state: Pool) -> Floats:
        return pack(state)

    def load(self, saved: Floats, shape: Shape) -> Pool:
        return unpack(saved, self._form(shape))

    def key_width(self, shape: Shape) -> int:
        return len(pack(self.series.start(self._form(shape).prior)))

    def grow_keys(self, state: Pool, rows: Floats, old: Shape) -> Floats:
        if old.experts == len(state.prior):
            return rows
        if not len(rows):
            return np.empty((0, len(pack(self.series.start(state.prior)))))
        narrow = unpack(np.nan_to_num(rows, nan=1.0), self.series.start(self._form(old).prior))
        key: Key = widen(narrow, self.series.start(state.prior))
        wide = pack(key._replace(own=self.rule.admit(key.own, state.prior, old.experts)), len(rows))
        wide[np.isnan(rows[:, 0])] = np.nan
        return wide

    def clean(self, events: Events) -> Events:
        advice = np.asarray(events.advice, dtype=float)
        if self.classes:
            return Events(checks.clean_probabilities(advice, self.loss))
        return Events(checks.clean_numbers(advice))

    def faults(self, outcomes: Floats) -> dict[int, str]:
        return checks.outcome_faults(outcomes, self.loss, self.classes)

    def serve(
        self, state: Pool, events: Events, keys: Keys | None, draws: Floats, delays: Delays
    ) -> Served:
        if not len(events.advice):
            return Served(
                *(np.empty((0, n)) for n in (self.classes or 1, len(state.prior), self.memo_width))
            )
        batch = Batch.of(events.advice)
        pooled = self.blend.serve(state.blend, state.prior, batch)
        served = self._unkeyed(pooled)
        if keyed := self._keyed(state, keys):
            rows = keyed.rows
            if not distinct(keyed.of_event, len(rows)):
                rows = rows.T.take(keyed.of_event, axis=1).T
            key = unpack(rows, self.series.start(state.prior))
            part = batch.take(keyed.events)
            proposal = self.series.propose(key, state.prior, part, served.prediction[keyed.events])
            self._overrule(served, keyed, part, proposal, state.shared)
        return served._replace(prediction=self.rule.decide(served.prediction, draws))

    def learn(
        self,
        state: Pool,
        events: Events,
        keys: Keys | None,
        served: Served,
        outcomes: Floats,
        importance: Floats | None = None,
    ) -> Learned:
        if not len(outcomes):
            return Learned(state, keys.rows if keys else None)
        batch, keyed = Batch.of(events.advice), self._keyed(state, keys)
        state, lesson = self._prepare(state, batch, keyed, outcomes, importance)
        memo = served.memo[:, : self.blend.memo_width]
        pooled = Served(self._candidates(served)[:, 0], served.weights, memo)
        blend = self.blend.learn(state.blend, state.prior, batch, pooled, lesson)
        return self._finish(state._replace(blend=blend), batch, keys, keyed, served, lesson)

    def sweep(
        self,
        state: Pool,
        events: Events,
        keys: Keys | None,
        outcomes: Floats,
        draws: Floats,
        seen: Ints,
        memos: Floats,
    ) -> tuple[Learned | None, Served]:
        """`serve` and `learn` in turn, but worked out stage by stage; see `replay.Sweeper`."""
        batch, keyed = Batch.of(events.advice), self._keyed(state, keys)
        state, lesson = self._prepare(state, batch, keyed, outcomes, None)
        options = self.classes or 1
        lag = Lag(seen, memos.reshape(len(memos), self.memo_width // options, options))
        first = self.blend.memo_width // options  # of the key's candidates
        stage = lag.giving(slice(first + 1))
        blend, pooled = self.blend.sweep(state.blend, state.prior, batch, lesson, stage)
        served = self._unkeyed(pooled)
        if keyed:
            rows = keyed.events
            part, stage = batch.take(rows), lag.giving(slice(first, None)).take(rows)
            sweep = KeySweep(
                self.series, state.prior, part, lesson.take(rows), stage, served.prediction[rows]
            )
            self._overrule(
                served, keyed, part, *sweep.run(keyed.rows, keyed.of_event, state.shared)
            )
        served = served._replace(prediction=self.rule.decide(served.prediction, draws))
        if not lag.prompt:
            return None, served
        state = state._replace(blend=blend)
        return self._finish(state, batch, keys, keyed, served, lesson, swept=True), served

    def summary(
        self, state: Pool, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        shown = ~np.isnan(active.advice.reshape(len(state.prior), -1)[:, 0])
        if (shown & (state.tally.counts > 0)).any():
            shown &= state.tally.counts > 0
        anyone = shown.any()
        batch = Batch(np.ones((1, len(shown), self.classes or 1)), (shown | ~anyone)[None])
        weights = self.blend.serve(state.blend, state.prior, batch).weights[0]
        correction = self.blend.correction(state.blend)
        if key_row is None:
            tally, (bound, certificate) = state.tally, self._guarantees(state, delays)
        else:
            key = self.series.start(state.prior)
            key = key if np.isnan(key_row[0]) else unpack(key_row, key)
            weights, correction = self.series.describe(
                key, state.shared, batch.masked(state.prior)[0], weights, correction
            )
            if (weights * key.tally.counts).any():
                weights = normalise(weights * (key.tally.counts > 0))
            tally, bound, certificate = key.tally, "guarantees are for the whole pool", None
        notes: tuple[str, ...] = (bound,) if isinstance(bound, str) else ()
        if correction and self.loss.name == "percentage":
            notes += ("the correction is a share of the prediction",)
        proven = None if isinstance(bound, str) else bound
        summary = tally.summary(weights * anyone, proven, certificate)
        return summary._replace(correction=correction, notes=notes)

    def _guarantees(self, state: Pool, delays: Delays) -> tuple[Guarantee | str, Guarantee | None]:
        evidence = Evidence(state.prior, state.tally, delays)
        bound, certificate = self.blend.guarantees(state.blend, evidence)
        if state.uneven.any():
            cause = "keys" if state.uneven[0] else "importance weights"
            bound = bound if isinstance(bound, str) else f"no bound is proven with {cause}"
            certificate = None
        if self._tangent and evidence.events:  # true of any predictions, by convexity
            certificate = Guarantee(float(state.tangents[state.tally.counts > 0].max()), TANGENT)
        return bound, certificate

    @property
    def _tangent(self) -> bool:
        return self.rule.gradient and self.loss.convex

    def _keyed(self, state: Pool, keys: Keys | None) -> Keyed | None:
        if keys is None or not (has := keys.of_event >= 0).any():
            return None
        events = slice(None) if has.all() else has.nonzero()[0]
        rows = np.array(keys.rows, order="F")
        if (new := np.isnan(rows[:, 0])).any():
            rows[new] = pack(self.series.start(state.prior))
        return Keyed(events, keys.of_event[events], rows)

    def _unkeyed(self, pooled: Served) -> Served:
        prediction, weights, memo = pooled
        if weights.shape[:-1] != (len(prediction),):
            weights = weights.reshape(1, -1).repeat(len(prediction), axis=0)
        memo = np.concatenate((memo, *[prediction] * self.series.candidates), axis=1)
        return Served(prediction, weights, memo)

    def _overrule(
        self, served: Served, keyed: Keyed, batch: Batch, proposal: Proposal, shared: Floats
    ) -> None:
        pooled, candidates = served.weights[keyed.events], proposal.candidates
        prediction, weights = self.series.serve(proposal, shared, batch, pooled)
        served.prediction[keyed.events], served.weights[keyed.events] = prediction, weights
        served.memo[keyed.events, self.blend.memo_width :] = candidates.reshape(len(weights), -1)

    def _candidates(self, served: Served) -> Floats:
        memo = served.memo[:, self.blend.memo_width :]
        return memo.reshape(len(memo), self.series.candidates, -1)

    def _prepare(
        self,
        state: Pool,
        batch: Batch,
        keyed: Keyed | None,
        outcomes: Floats,
        importance: Floats | None,
    ) -> tuple[Pool, Lesson]:
        """The part of learning that does not depend on what was served. Moves the keys' gauges."""
        lesson = Lesson.of(self.loss, batch, outcomes, importance)
        if keyed or importance is not None:
            weighted = 0 if importance is None else int(np.count_nonzero(importance != 1))
            uneven = np.add(state.uneven, (len(keyed.of_event) if keyed else 0, weighted))
            state = state._replace(uneven=uneven)
        state, lesson = self._gauge(state, batch, keyed, lesson)
        blend, lesson = self.blend.screen(state.blend, lesson)
        return state if blend is state.blend else state._replace(blend=blend), lesson

    def _gauge(
        self, state: Pool, batch: Batch, keyed: Keyed | None, lesson: Lesson
    ) -> tuple[Pool, Lesson]:
        loss, gauged = self.series.numbers, self.blend.key_trackers is not None
        if loss is None or (errors := lesson.scores) is None or not (keyed or gauged):
            return state, lesson
        if not keyed:
            gauges, readings = gauge.advance(state.gauge[None], None, errors, batch)
            return state._replace(gauge=gauges[0]), lesson._replace(gauge=readings)
        series = np.zeros(len(errors), np.int64)
        series[keyed.events] = keyed.of_event + 1
        gauges = np.concatenate((state.gauge[None], keyed.rows[:, : gauge.WIDTH]))
        gauges, readings = gauge.advance(gauges, series, errors, batch)
        state = state._replace(gauge=gauges[0]) if gauged else state
        keyed.rows[:, : gauge.WIDTH] = gauges[1:]
        sizes, excess = gauge.excess(state.sizes, readings[:, 0] * (series > 0))
        fair = np.exp(-loss.degree * excess)  # the pool hears each key as if of the usual size
        return state._replace(sizes=sizes), lesson._replace(gauge=readings, fair=fair)

    def _finish(
        self,
        state: Pool,
        batch: Batch,
        keys: Keys | None,
        keyed: Keyed | None,
        served: Served,
        lesson: Lesson,
        swept: bool = False,
    ) -> Learned:
        """Count the losses, and teach the keys."""
        points = served.prediction[:, None]
        each = Tally.each(batch, self.loss.values(points, lesson.outcomes), lesson.losses)
        state = state._replace(tally=state.tally.plus(each))
        if self._tangent:
            gains = batch.masked(self.loss.gains(points, batch.advice, lesson.outcomes)[:, 0])
            state = state._replace(tangents=total(state.tangents, gains))
        if not (keys and keyed):
            return Learned(state, keys.rows if keys else None)
        events = keyed.events
        terms = self.series.terms(
            self._candidates(served)[events], batch.take(events), lesson.take(events)
        )
        left = None if swept else terms
        self.series.absorb(keyed.rows, keyed.of_event, state.prior, left, _take(each, events))
        return Learned(
            state._replace(shared=total(state.shared, terms.record, SHARED_KEEP)), keyed.rows
        )


def _take(columns: Any, events: slice | Ints) -> Any:
    return columns._make(column[events] for column in columns)
