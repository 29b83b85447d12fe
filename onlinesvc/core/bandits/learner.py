"""The learner of bandit pools."""

import numpy as np

from onlinesvc.core.bandits.rule import BanditRule
from onlinesvc.core.bandits.state import Key, Pool, Tally
from onlinesvc.core.bandits.steps import steps
from onlinesvc.core.bandits.summary import cautions, guarantee, summarise
from onlinesvc.core.checks import clean_probabilities
from onlinesvc.core.forms import Form, scalar
from onlinesvc.core.learner import Learner, Run, Stored
from onlinesvc.core.loop import Setup, Steps
from onlinesvc.core.losses import Loss
from onlinesvc.core.schedule import serving
from onlinesvc.core.tally import shares
from onlinesvc.core.types import (
    Delays,
    Events,
    Floats,
    Keys,
    Served,
    Settings,
    Shape,
    State,
    Summary,
)
from onlinesvc.errors import InvalidEvent, InvalidInput


class Bandit(Learner):
    prediction_width, parts_width = 2, 0  # the arm and its probability are all that it needs

    def __init__(self, settings: Settings, rule: BanditRule) -> None:
        self.settings, self.rule, self.setup = settings, rule, Setup(Loss(0))
        super().__init__(rule.update.__module__)

    def steps(self) -> Steps:
        forms = self.forms(Shape(int(self.rule.takes_advice), 1))
        return steps(self.rule, forms.pool.cutter(), forms.key.cutter())

    def blank(self, shape: Shape, prior: Floats | None = None) -> tuple[Pool, Key]:
        if prior is not None and not np.allclose(prior, prior[:1]):
            raise InvalidInput("a bandit pool starts with even shares; leave the prior out")
        if shape.options < 1:
            raise InvalidInput("a bandit pool needs arms")
        if self.rule.takes_advice and not shape.experts:
            raise InvalidInput(f'rule "{self.settings.rule}" needs experts to advise on the arms')
        if shape.experts and not self.rule.takes_advice:
            raise InvalidInput(
                f'rule "{self.settings.rule}" takes no advice; leave out the experts, or use "exp4"'
            )
        started = self.rule.start(shape.experts or shape.options, **self.settings.params)
        key = Key(started, Tally.start(shape))
        return Pool(*key, scalar(), scalar(), scalar()), key

    def prior(self, state: State) -> None:
        return None

    def reshape(self, stored: Stored, shape: Shape) -> State:
        form = self.forms(shape).pool
        state = State(self._reshaped(stored, form, of_keys=False)[0], shape)
        if shape != stored.shape or len(stored.kept) < shape.experts:
            self.view(state).grown[0] = 1
        return state

    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        return self._reshaped(stored, self.forms(state.shape).key, of_keys=True)

    def _reshaped(self, stored: Stored, form: Form, of_keys: bool) -> Floats:
        rows = form.filled(self._kept_parts(stored, of_keys), len(stored.rows))
        first = len(stored.kept) if self.rule.takes_advice else stored.shape.options
        self.rule.admit(form.view(rows).rule, first)
        return rows

    def clean(self, events: Events) -> Events:
        """Advice is rescaled over the eligible arms, and is even if it wants none of them."""
        advice, eligible, _ = events
        assert eligible is not None
        closed = ~eligible.any(axis=1)
        if closed.any():
            raise InvalidEvent(int(closed.argmax()), "no arm is eligible; name one not retired")
        if not self.rule.takes_advice:
            return events
        kept = clean_probabilities(advice, floored=False) * eligible[:, None]
        kept = np.where(kept.sum(axis=2, keepdims=True) == 0, eligible[:, None], kept)
        return Events(kept / kept.sum(axis=2, keepdims=True), eligible)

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
        tally, (advice, eligible, _) = (key or pool).tally, active
        if self.rule.takes_advice and (pool.tally.awake * ~np.isnan(advice[0, :, 0])).any():
            advice = np.where(pool.tally.awake[:, None] > 0, advice, np.nan)
        keys = None if key_row is None else Keys(key_row[None], np.zeros(1, np.int64))
        served = Served(*(np.empty((1, n)) for n in (2, len(tally.awake) or len(tally.pulls), 0)))
        events = Events(advice, eligible)
        Run(self, state, events, serving(1), keys=keys, delays=delays, served=served).advance()
        weights = of_arms = served.weights[0]
        if eligible is not None and self.rule.takes_advice:
            of_arms = tally.pulls * eligible[0]  # they depend on the advice, so show the past's
            of_arms /= max(of_arms.sum(), 1)
        bound, notes = guarantee(self.rule, pool, delays), cautions(self.rule, pool, key)
        return summarise(tally, weights, of_arms, bound, notes)
