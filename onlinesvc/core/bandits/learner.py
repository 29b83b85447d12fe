"""The learner of bandit pools."""

from typing import Any

import numpy as np

from onlinesvc.core.bandits import auto, comparing
from onlinesvc.core.bandits.comparing import Pairs
from onlinesvc.core.bandits.context import policy
from onlinesvc.core.bandits.context.policy import Context
from onlinesvc.core.bandits.rule import BanditRule
from onlinesvc.core.bandits.state import Key, Pool, Tally
from onlinesvc.core.bandits.steps import steps
from onlinesvc.core.bandits.summary import cautions, guarantee, summarise
from onlinesvc.core.checks import clean_estimates, clean_probabilities, refuse_capped_alone
from onlinesvc.core.forms import filled, scalar
from onlinesvc.core.learner import Learner, Run, Stored
from onlinesvc.core.loop import Setup, Steps
from onlinesvc.core.losses import Loss
from onlinesvc.core.schedule import Schedule
from onlinesvc.core.tally import shares
from onlinesvc.core.types import (
    Delays,
    Events,
    Floats,
    Served,
    Settings,
    Shape,
    State,
    Summary,
)
from onlinesvc.errors import InvalidEvent, InvalidInput

_BY_ARM = ("pairs.", "context.models.")  # parts with a row for each arm
_MATTERS = 8.0  # nats of evidence that features predict rewards


class Bandit(Learner):
    prediction_width = 2  # the arm and its probability

    def __init__(self, settings: Settings, rule: BanditRule, arms: int) -> None:
        self.settings, self.rule, self.parts_width = settings, rule, arms
        self.contextual = rule.takes_context and settings.slots is not None
        caps = np.array(settings.caps, float)
        self.setup = Setup(Loss(0), caps=caps, follow=float(settings.follow))
        variant = "-advised" * rule.takes_advice + "-context" * self.contextual
        super().__init__(rule.update.__module__ + variant)

    def steps(self) -> Steps:
        forms = self.forms(Shape(int(self.rule.takes_advice), 1))
        return steps(self.rule, self.contextual, forms.pool.cutter(), forms.key.cutter())

    def unserved(self, count: int, shape: Shape) -> Served:
        return Served(*(np.empty((count, width)) for width in (2, *shape, 0)))

    def begin(self, state: State, events: Events, schedule: Schedule, **given: Any) -> Run:
        if self.contextual and state.shape.experts:
            low, high = self.settings.rewards
            events = events._replace(advice=(events.advice - low) / (high - low))
        return Run(self, state, events, schedule, **given)

    def blank(self, shape: Shape, prior: Floats | None = None) -> tuple[Pool, Key]:
        (experts, arms), name, advised = shape, self.settings.rule, self.rule.takes_advice
        if prior is not None and not np.allclose(prior, prior[:1]):
            raise InvalidInput("a bandit pool starts with even shares; leave the prior out")
        if arms < 1:
            raise InvalidInput("a bandit pool needs arms")
        if advised and not experts:
            raise InvalidInput(f'rule "{name}" needs experts to advise on the arms')
        if experts and not (advised or self.contextual):
            raise InvalidInput(
                f'rule "{name}" takes no advice; leave out the experts, or use "exp4" or "auto"'
            )
        started = self.rule.start(experts if advised else arms, **self.settings.params)
        key = Key(started, Tally.start(Shape(experts * advised, arms)))
        context = (
            Context.start(*shape, self.settings.slots or 0) if self.contextual else np.zeros(0)
        )
        numbers = scalar(), scalar(), scalar(), scalar(), scalar()
        return Pool(*key, *numbers, auto.start(arms), Pairs.start(arms), context), key

    def prior(self, state: State) -> None:
        return None

    def reshape(self, stored: Stored, shape: Shape) -> State:
        state = State(self._reshaped(stored, shape, of_keys=False)[0], shape)
        pool = self.view(state)
        if shape != stored.shape or len(stored.kept) < shape.experts:
            pool.grown[0] = 1
        if self.contextual and "context.events" not in stored.sizes:
            policy.begin_late(pool.context, pool.lately.pulls.sum())
        return state

    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        return self._reshaped(stored, state.shape, of_keys=True)

    def _reshaped(self, stored: Stored, shape: Shape, of_keys: bool) -> Floats:
        form = self.forms(shape).of(of_keys)
        parts, arms = self._kept_parts(stored, of_keys), stored.shape.options
        for name in parts.keys() & form.sizes.keys():
            if name.startswith(_BY_ARM) and not name.endswith(("base", "baseline")):
                parts[name] = _widened(parts[name], arms, form.sizes[name] // shape.options)
        rows = filled(self.blank(shape)[of_keys], parts, len(stored.rows))
        first = len(stored.kept) if self.rule.takes_advice else stored.shape.options
        self.rule.admit(form.view(rows).rule, first)
        return rows

    def clean(self, events: Events) -> Events:
        """Advice is rescaled over the eligible arms, and is even if it wants none of them."""
        advice, eligible = events.advice, events.eligible
        assert eligible is not None
        closed = ~eligible.any(axis=1)
        if closed.any():
            raise InvalidEvent(int(closed.argmax()), "no arm is eligible; name one not retired")
        if not self.rule.takes_advice:
            return events._replace(advice=clean_estimates(advice, eligible))
        if len(self.setup.caps):
            refuse_capped_alone(advice[:, self.setup.caps == 1])
        kept = clean_probabilities(advice, floored=False) * eligible[:, None]
        kept = np.where(kept.sum(axis=2, keepdims=True) == 0, eligible[:, None], kept)
        return events._replace(advice=kept / kept.sum(axis=2, keepdims=True))

    def faults(self, outcomes: Floats) -> dict[int, str]:
        wrong = np.flatnonzero(~((outcomes >= 0) & (outcomes <= 1)))
        return dict.fromkeys(wrong.tolist(), "a reward must be a number in the pool's reward range")

    def key_figures(self, rows: Floats, shape: Shape) -> Floats:
        tally = self.forms(shape).key.view(rows).tally
        events, unknown = tally.pulls.sum(axis=1), np.full(len(rows), np.nan)
        loss = 1 - shares(tally.rewards.sum(axis=1), events)
        return np.column_stack((events, loss, unknown, unknown))

    def summary(
        self, state: State, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        pool: Pool = self.view(state)
        key: Key | None = None if key_row is None else self.forms(state.shape).key.view(key_row)
        tally, advice, eligible = (key or pool).tally, active.advice, active.eligible
        assert eligible is not None
        if self.rule.takes_advice:
            heard = (pool.tally.awake > 0) | bool(pool.grown[0])
            if (heard & ~np.isnan(advice[0, :, 0]) & (self._caps(state.shape) == 1)).any():
                advice = np.where(heard[:, None], advice, np.nan)
        served = self._serve_one(state, Events(advice, eligible), delays, key_row)
        weights, of_arms = served.weights[0], served.parts[0]
        by_context = self.contextual and pool.context.evidence[0] > _MATTERS
        if self.rule.takes_advice or by_context:  # they depend on the event, so show the past's
            of_arms = (pool.context.pulls if by_context and not key else tally.pulls) * eligible[0]
            of_arms /= max(of_arms.sum(), 1)
        lately = pool.lately if key is None else key.rule if self.rule.takes_context else tally
        bound, notes = guarantee(self.rule, pool, delays), cautions(self.rule, pool, key, lately)
        weights = weights if state.shape.experts else of_arms
        found = summarise(tally, lately, eligible[0], weights, of_arms, bound, notes)
        if self.contextual and state.shape.experts:
            counts, errors = pool.context.experts.counts.copy(), pool.context.experts.errors
            found = found._replace(counts=counts, losses=shares(errors, counts), regrets=0 * counts)
        if key is None:
            assert found.arms is not None
            advantages = comparing.advantages(pool.pairs, found.arms, eligible[0])
            recent = 1 - pool.recent[0] if tally.pulls.any() else np.nan
            found = found._replace(advantages=advantages, recent_loss=recent)
        return found._replace(by_context=bool(by_context))

    def _caps(self, shape: Shape) -> Floats:
        return self.setup.caps if len(self.setup.caps) else np.ones(shape.experts)


def _widened(rows: Floats, arms: int, length: int) -> Floats:
    """Each arm's numbers, with zeros after them."""
    old = rows.reshape(len(rows), arms, -1)[..., :length]
    return np.pad(old, ((0, 0), (0, 0), (0, length - old.shape[2]))).reshape(len(rows), -1)
