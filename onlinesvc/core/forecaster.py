"""The learner for numbers, classes or quantiles: a method, and statistics of what it served."""

import math
from typing import Any

import numpy as np

from onlinesvc.core import checks, losses, sides, watch
from onlinesvc.core.forms import filled, scalar
from onlinesvc.core.learner import Learner, Stored
from onlinesvc.core.loop import Setup, Steps
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Method
from onlinesvc.core.newcomers import Newcomers
from onlinesvc.core.rules.rule import Evidence, Rule
from onlinesvc.core.steps import CAPPED, JOINED, Key, Pool, steps
from onlinesvc.core.tally import Tally, shares
from onlinesvc.core.types import (
    Delays,
    Events,
    Floats,
    Guarantee,
    Settings,
    Shape,
    State,
    Summary,
)

TANGENT = (
    "Regret against any expert is at most this; so is regret against any fixed mix of the "
    "experts, if none has slept."
)
UNGUARANTEED = "no bound is proven once an expert has joined, or has had weight under a cap"


class Forecaster(Learner):
    def __init__(
        self, settings: Settings, loss: Loss, options: int, method: Method, rule: Rule
    ) -> None:
        self.settings, self.options, self.method, self.rule = settings, options, method, rule
        self.loss = loss
        self.setup = Setup(
            loss,
            rule.votes,
            rule.randomized,
            costs=np.array(settings.costs, float),
            threshold=float(settings.threshold),
            confidence=float(settings.confidence),
        )
        self.prediction_width = options or 1
        self.parts_width = method.parts_width(options or 1)
        super().__init__(method.name)

    def steps(self) -> Steps:
        forms = self.forms(Shape(1, self.options))
        return steps(self.method, self.rule.gradient, forms.pool.cutter(), forms.key.cutter())

    def blank(self, shape: Shape, prior: Floats | None = None) -> tuple[Pool, Key]:
        experts = shape.experts
        prior = np.full(experts, 1 / experts) if prior is None else np.maximum(prior, 1e-50)
        pool, key = self.method.start(prior, self.loss, **self.settings.params)
        counted, watched = Tally.start(experts), self.settings.watched
        recent, compared = watch.Losses.start(watched), watch.Experts.start(experts * watched)
        sums = np.zeros(experts), scalar(), scalar(), scalar(), scalar()
        return (
            Pool(pool, counted, prior, *sums, Newcomers.start(experts), recent, compared),
            Key(key, counted, recent),
        )

    def prior(self, state: State) -> Floats:
        prior: Floats = self.view(state).prior
        return prior

    def reshape(self, stored: Stored, shape: Shape) -> State:
        stored, parts = self._without_caps(stored, of_keys=False)
        first, prior = len(stored.kept), parts["prior"][0]  # joiners come from `first` on
        if 0 < first < stored.shape.experts:
            prior = prior / (mass := parts["prior"].sum())
            parts["dropped"] = parts.get("dropped", np.zeros((1, 1))) - math.log(mass)
        prior = np.append(prior * first, np.ones(shape.experts - first)) / shape.experts
        rows = filled(self.blank(shape, prior)[0], parts | {"prior": prior[None]}, 1)
        pool = self.forms(shape).pool.view(rows)
        if _regrouped(stored, shape):
            self.method.admit(pool.method, prior, first)
        if first < shape.experts and pool.tally.events.any():
            pool.newcomers.new[0, first:] = 1.0
            pool.overruled[0] = np.maximum(pool.overruled[0], JOINED)
        pool.newcomers.number[0] = pool.newcomers.new.sum()
        return State(rows[0], shape)

    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        stored, parts = self._without_caps(stored, of_keys=True)
        prior, first = self.prior(state), len(stored.kept)
        rows = filled(self.blank(state.shape, prior)[1], parts, len(stored.rows))
        if _regrouped(stored, state.shape):
            self.method.admit_keys(self.forms(state.shape).key.view(rows).method, prior, first)
        return rows

    def _without_caps(self, stored: Stored, of_keys: bool) -> tuple[Stored, dict[str, Floats]]:
        """If the last cap has gone, the state that goes on. And its parts, with the true losses."""
        if not stored.capped:
            return stored, self._kept_parts(stored, of_keys)
        stored, record = sides.without_caps(stored)
        parts, served = (self._kept_parts(one, of_keys) for one in (stored, record))
        if not of_keys and parts["tally.loss"] != served["tally.loss"]:
            parts["overruled"] = np.full((1, 1), CAPPED)
        return stored, parts | sides.counted(served)

    def clean(self, events: Events) -> Events:
        advice = np.asarray(events.advice, dtype=float)
        if self.options:
            return Events(checks.clean_probabilities(advice, self.loss.kind == losses.LOG))
        return Events(checks.clean_numbers(advice), horizon=events.horizon)

    def faults(self, outcomes: Floats) -> dict[int, str]:
        return checks.outcome_faults(outcomes, self.loss, self.options)

    def summary(
        self, state: State, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        pool: Pool = self.view(state)
        shown = ~np.isnan(active.advice.reshape(len(pool.prior), -1)[:, 0])
        heard = (pool.tally.counts > 0) | (pool.newcomers.new > 0)
        if np.count_nonzero(shown & heard):
            shown &= heard
        weights = self._weights(state, shown, key_row)
        key: Key | None = None if key_row is None else self.forms(state.shape).key.view(key_row)
        if key and weights @ key.tally.counts:
            weights *= (key.tally.counts > 0) | (pool.tally.counts == 0)
            weights /= weights.sum()
        own, of_key = key or pool, key is not None
        return self.figures(own, weights, delays, of_key)._replace(
            correction=self.method.correction(pool.method, key and key.method),
            coverage=self._coverage(own, of_key),
        )

    def figures(self, own: Any, weights: Floats, delays: Delays, of_key: bool) -> Summary:
        """The summary of a pool's state or a key's, given the weights."""
        if of_key:
            summary = own.tally.summary(weights, "guarantees are for the whole pool", None)
        else:
            summary = own.tally.summary(weights, *self._guarantees(own, delays))
            summary = watch.with_experts(summary, own.experts)
        return watch.with_losses(summary, own.watch, own.tally.events[0])

    def key_figures(self, rows: Floats, shape: Shape) -> Floats:
        keys: Key = self.forms(shape).key.view(rows)
        events, (watched, recent) = keys.tally.events[:, 0], keys.watch.events.T
        return np.column_stack(
            (
                events,
                shares(keys.tally.loss[:, 0], events),
                shares(keys.watch.ours[:, 1], recent),
                shares(keys.watch.mean[:, 0], watched * (watched == events)),
            )
        )

    def _coverage(self, own: Any, of_key: bool) -> Floats | None:
        """Of quantiles or intervals, from a pool's state or a key's."""
        return None

    def _weights(self, state: State, awake: Any, key_row: Floats | None) -> Floats:
        """Those of an event on which all who are awake agree."""
        if not np.count_nonzero(awake):
            return np.zeros(len(awake))
        options = self.options or 1
        advice = np.where(awake, 1 / options, np.nan)[None, :, None].repeat(options, axis=2)
        weights: Floats = self._serve_one(state, Events(advice), Delays(), key_row).weights[0]
        return weights

    def _guarantees(self, pool: Pool, delays: Delays) -> tuple[Guarantee | str, Guarantee | None]:
        evidence = Evidence(self.rule, self.loss, pool.prior, pool.tally, delays, pool.dropped[0])
        bound, certificate = self.method.guarantees(pool.method, evidence)
        if pool.keyed[0] or pool.weighted[0]:
            cause = "keys" if pool.keyed[0] else "importance weights"
            bound = bound if isinstance(bound, str) else f"no bound is proven with {cause}"
            certificate = None
        if pool.overruled[0]:
            bound = bound if isinstance(bound, str) else UNGUARANTEED
            certificate = None if pool.overruled[0] == CAPPED else certificate
        if self.rule.gradient and self.loss.convex and np.count_nonzero(pool.tally.counts):
            # True of any predictions, by convexity.
            certificate = Guarantee(pool.linear_regret[pool.tally.counts > 0].max(), TANGENT)
        return bound, certificate


def _regrouped(stored: Stored, shape: Shape) -> bool:
    """Whether some experts have stayed, and others have come or gone."""
    return 0 < len(stored.kept) < max(stored.shape.experts, shape.experts)
