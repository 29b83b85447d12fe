"""The learner for numbers, classes or quantiles: a method, and statistics of what it served."""

import math
from typing import Any

import numpy as np

from onlinesvc.core import checks, losses, sides, watch
from onlinesvc.core.forms import Form, scalar
from onlinesvc.core.learner import Learner, Run, Stored
from onlinesvc.core.loop import Setup, Steps
from onlinesvc.core.losses import Loss
from onlinesvc.core.method import Method
from onlinesvc.core.newcomers import Newcomers
from onlinesvc.core.rules.rule import Evidence, Rule
from onlinesvc.core.schedule import serving
from onlinesvc.core.steps import Key, Pool, steps
from onlinesvc.core.tally import Tally, shares
from onlinesvc.core.types import (
    Delays,
    Events,
    Floats,
    Guarantee,
    Keys,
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
_JOINED, _CAPPED = 1.0, 2.0  # in `Pool.overruled`


class Forecaster(Learner):
    def __init__(
        self, settings: Settings, loss: Loss, options: int, method: Method, rule: Rule
    ) -> None:
        self.settings, self.options, self.method, self.rule = settings, options, method, rule
        costs = np.array(settings.costs, float)
        self.loss = loss
        self.setup = Setup(
            loss, rule.votes, rule.randomized, costs=costs, confidence=float(settings.confidence)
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
        first = len(stored.kept)
        prior, mass = parts["prior"][0], parts["prior"].sum()
        if 0 < first < stored.shape.experts:
            prior, parts["dropped"] = (
                prior / mass,
                parts.get("dropped", np.zeros((1, 1))) - math.log(mass),
            )
        prior = np.append(prior * first, np.ones(shape.experts - first)) / shape.experts
        form = Form(self.blank(shape, prior)[0])
        rows = form.filled(parts | {"prior": prior[None]}, 1)
        pool = form.view(rows)
        if _regrouped(stored, shape):
            self.method.admit(pool.method, prior, first)
        if first < shape.experts and pool.tally.events.any():
            pool.newcomers.new[0, first:] = 1.0
            pool.overruled[0] = np.maximum(pool.overruled[0], _JOINED)
        pool.newcomers.number[0] = pool.newcomers.new.sum()
        return State(rows[0], shape)

    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        stored, parts = self._without_caps(stored, of_keys=True)
        prior, first = self.prior(state), len(stored.kept)
        form = Form(self.blank(state.shape, prior)[1])
        rows = form.filled(parts, len(stored.rows))
        if _regrouped(stored, state.shape):
            self.method.admit_keys(form.view(rows).method, prior, first)
        return rows

    def _without_caps(self, stored: Stored, of_keys: bool) -> tuple[Stored, dict[str, Floats]]:
        """If the last cap has gone, the state that goes on. And its parts, with the true losses."""
        if not stored.capped:
            return stored, self._kept_parts(stored, of_keys)
        stored, record = sides.without_caps(stored)
        parts, served = (self._kept_parts(one, of_keys) for one in (stored, record))
        if not of_keys and parts["tally.loss"] != served["tally.loss"]:
            parts["overruled"] = np.full((1, 1), _CAPPED)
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
        if (shown & heard).any():
            shown &= heard
        weights = self._weights(state, shown, key_row) if shown.any() else np.zeros(len(shown))
        key: Key | None = None if key_row is None else self._view_of(state, key_row)
        if key and weights @ key.tally.counts:
            weights *= (key.tally.counts > 0) | (pool.tally.counts == 0)
            weights /= weights.sum()
        correction = self.method.correction(pool.method, key and key.method)
        return self.figures(state, weights, delays, key_row)._replace(correction=correction)

    def figures(
        self, state: State, weights: Floats, delays: Delays, key_row: Floats | None
    ) -> Summary:
        """The summary, given the weights."""
        own = self._view_of(state, key_row)
        bound: Guarantee | str = "guarantees are for the whole pool"
        certificate = None
        if key_row is None:
            bound, certificate = self._guarantees(own, delays)
        summary = own.tally.summary(weights, None if isinstance(bound, str) else bound, certificate)
        summary = summary._replace(notes=(bound,) if isinstance(bound, str) else ())
        summary = watch.with_losses(summary, own.watch, own.tally.events[0])
        return watch.with_experts(summary, own.experts) if key_row is None else summary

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

    def _view_of(self, state: State, key_row: Floats | None) -> Any:
        """The key's state, or without one the pool's."""
        return self.view(state) if key_row is None else self.forms(state.shape).key.view(key_row)

    def _weights(self, state: State, awake: Any, key_row: Floats | None) -> Floats:
        """Those of an event on which all who are awake agree."""
        options = self.options or 1
        advice = np.where(awake, 1 / options, np.nan)[None, :, None].repeat(options, axis=2)
        keys = None if key_row is None else Keys(key_row[None], np.zeros(1, np.int64))
        weights: Floats = (
            Run(self, state, Events(advice), serving(1), keys=keys).advance().served.weights[0]
        )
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
            certificate = None if pool.overruled[0] == _CAPPED else certificate
        if self.rule.gradient and self.loss.convex and pool.tally.counts.any():
            # True of any predictions, by convexity.
            certificate = Guarantee(pool.linear_regret[pool.tally.counts > 0].max(), TANGENT)
        return bound, certificate


def _regrouped(stored: Stored, shape: Shape) -> bool:
    """Whether some experts have stayed, and others have come or gone."""
    return 0 < len(stored.kept) < max(stored.shape.experts, shape.experts)
