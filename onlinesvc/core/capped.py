"""A learner in which some experts have a cap on their weight.

The rule runs twice. The *main* state does not have those experts, so they cannot disturb it. The
*trial* state has all, and says what weight each would get. Up to its cap, that much of the main
prediction is replaced by its advice. A third state, the *record*, counts the losses of what was
served. When a cap is lifted the trial takes over, so the expert has the weight that it has earned.
"""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import checks, sides
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forecaster import UNGUARANTEED, Forecaster
from onlinesvc.core.learner import Learner, Run, Stored
from onlinesvc.core.loop import Steps
from onlinesvc.core.method import Answer, Event, Method
from onlinesvc.core.rules.ml_poly import RULE
from onlinesvc.core.schedule import Schedule
from onlinesvc.core.types import Delays, Events, Floats, Keys, Served, Shape, State, Summary
from onlinesvc.core.vectors import dot, total

_SHADOWS = "Regret and its limits are against the experts that have no cap."


class Sides(NamedTuple):
    record: Any
    main: Any
    trial: Any


class Nothing(NamedTuple):
    empty: Floats


@jitable
def _blend(pool: Nothing, key: Nothing, keyed: bool, event: Event, answer: Answer) -> None:
    """The answer comes with the main prediction and weights, and the capped weights as parts."""
    rest = 1 - total(answer.parts)
    if rest < 1:
        for i in range(len(answer.weights)):
            answer.weights[i] = rest * answer.weights[i] + answer.parts[i]
        for option in range(len(answer.prediction)):
            added = dot(answer.parts, event.advice[option])
            answer.prediction[option] = rest * answer.prediction[option] + added


@jitable
def _learn_nothing(
    pool: Nothing, key: Nothing, keyed: bool, event: Event, answer: Answer, y: float, weight: float
) -> None:
    pass


RECORD = Method(
    "record",
    lambda prior, loss, **params: (Nothing(np.zeros(0)),) * 2,
    lambda options: 0,
    _blend,
    _learn_nothing,
    lambda *_: None,
    lambda *_: None,
    lambda pool, evidence: (UNGUARANTEED, None),
    holds_newcomers=False,
)


def recorder(plain: Forecaster) -> Forecaster:
    """Its loop is the same for every rule, and its certificate is true of any predictions."""
    rule = RULE._replace(votes=plain.rule.votes, randomized=plain.rule.randomized)
    return Forecaster(plain.settings, plain.loss, plain.options, RECORD, rule)


class Capped(Learner):
    def __init__(self, plain: Forecaster, caps: tuple[float, ...]) -> None:
        self.settings, self.setup = plain.settings._replace(caps=caps), plain.setup
        self.caps = np.array(caps, float)
        self.free = self.caps == 1
        self.sides = Sides(recorder(plain), plain, plain)
        self.sides.record.setup = self.sides.record.setup._replace(caps=self.caps)
        self.prediction_width, self.parts_width = plain.prediction_width, plain.parts_width
        self.trial_width = 2 * plain.prediction_width + plain.parts_width
        super().__init__(RECORD.name)

    def steps(self) -> Steps:
        steps: Steps = self.sides.record.steps()
        return steps

    def blank(self, shape: Shape, prior: Floats | None = None) -> tuple[Sides, Sides]:
        main = None if prior is None else prior[self.free] / prior[self.free].sum()
        given = zip(self.sides, self._shapes(shape), (prior, main, prior), strict=True)
        pools, keys = zip(*(side.blank(*rest) for side, *rest in given), strict=True)
        return Sides(*pools), Sides(*keys)

    def prior(self, state: State) -> Floats:
        prior: Floats = self.view(state).record.prior
        return prior

    def reshape(self, stored: Stored, shape: Shape) -> State:
        given = zip(self.sides, sides.of(stored, self.free), self._shapes(shape), strict=True)
        return State(np.concatenate([side.reshape(*rest).vector for side, *rest in given]), shape)

    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        given = zip(self.sides, sides.of(stored, self.free), self.states(state), strict=True)
        return np.hstack([side.reshape_keys(*rest) for side, *rest in given])

    def clean(self, events: Events) -> Events:
        cleaned: Events = self.sides.main.clean(events)
        checks.refuse_capped_alone(cleaned.advice[:, self.free])
        return cleaned

    def faults(self, outcomes: Floats) -> dict[int, str]:
        faults: dict[int, str] = self.sides.main.faults(outcomes)
        return faults

    def key_figures(self, rows: Floats, shape: Shape) -> Floats:
        figures: Floats = self.sides.record.key_figures(self.key_rows(rows, shape).record, shape)
        return figures

    def summary(
        self, state: State, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        states, free, plain = self.states(state), self.free, self.sides.main
        rows = Sides(None, None, None) if key_row is None else self.key_rows(key_row, state.shape)
        main = plain.summary(states.main, Events(active.advice[:, free]), delays, rows.main)
        weights = np.minimum(
            plain.summary(states.trial, active, delays, rows.trial).weights, self.caps
        )
        rest = 1 - weights[~free].sum()
        weights[free] = rest * main.weights
        found: Summary = self.sides.record.figures(states.record, weights, delays, rows.record)
        found = found._replace(correction=rest * main.correction, coverage=main.coverage)
        if self.caps[~free].any() or not np.array_equal(found.loss, main.loss, equal_nan=True):
            return found
        return found._replace(
            regret=main.regret,
            bound=main.bound,
            certificate=main.certificate,
            notes=(*main.notes, _SHADOWS),
        )

    def begin(self, state: State, events: Events, schedule: Schedule, **given: Any) -> Run:
        return CappedRun(self, state, events, schedule, **given)

    def states(self, state: State) -> Sides:
        vectors = self._cut(state.vector, state.shape, of_keys=False)
        return Sides(*map(State, vectors, self._shapes(state.shape)))

    def key_rows(self, rows: Floats, shape: Shape) -> Sides:
        return self._cut(rows, shape, of_keys=True)

    def _shapes(self, shape: Shape) -> Sides:
        return Sides(shape, shape._replace(experts=int(self.free.sum())), shape)

    def _cut(self, rows: Floats, shape: Shape, of_keys: bool) -> Sides:
        forms = (side.forms(one) for side, one in zip(self.sides, self._shapes(shape), strict=True))
        ends = np.cumsum([len(form[of_keys].blank) for form in forms])
        return Sides(*np.split(rows, ends[:-1], axis=-1))


class CappedRun(Run):
    """`Served.trial` holds the main prediction, the trial's, and the trial's parts."""

    def __init__(
        self,
        learner: Capped,
        state: State,
        events: Events,
        schedule: Schedule,
        *,
        keys: Keys | None = None,
        served: Served | None = None,
        draws: Floats | None = None,
        **given: Any,
    ) -> None:
        self._capped, self._schedule, self._done, self.state = learner, schedule, 0, state
        self.served = served = served or learner.unserved(len(events.advice), state.shape)
        prediction, weights, parts, trial = served
        earlier = np.isnan(trial[:, 0])  # served before the pool had a cap
        trial[earlier] = np.hstack((prediction, prediction, parts))[earlier]
        width, points = learner.prediction_width, learner.sides.record.prediction_width
        tables = (
            Served(prediction[:, :points].copy(), weights.copy(), np.zeros(weights.shape)),
            Served(trial[:, :width].copy(), weights[:, learner.free].copy(), parts.copy()),
            Served(
                trial[:, width : 2 * width].copy(), weights.copy(), trial[:, 2 * width :].copy()
            ),
        )
        views = events, events._replace(advice=events.advice[:, learner.free]), events
        keyed = [keys] * 3
        if keys:
            keyed = [keys._replace(rows=rows) for rows in learner.key_rows(keys.rows, state.shape)]
        # The record draws between the main state's class and the canaries', so by other digits.
        drawn = None if draws is None else draws * 2**20 % 1, draws, draws
        each = zip(learner.sides, learner.states(state), views, keyed, tables, drawn, strict=True)
        self._runs = Sides._make(
            Run(side, own, view, schedule, keys=its_keys, served=table, draws=its_draws, **given)
            for side, own, view, its_keys, table, its_draws in each
        )

    def advance(self, rounds: int | None = None) -> "CappedRun":
        last, learner = self._schedule.rounds if rounds is None else rounds, self._capped
        rows = slice(self._schedule.served[self._done], self._schedule.served[last])
        main, trial = (run.advance(last).served for run in self._runs[1:])
        record, points = self._runs.record.served, learner.sides.record.prediction_width
        record.prediction[rows], record.weights[rows] = main.prediction[rows, :points], 0.0
        record.weights[rows, learner.free] = main.weights[rows]
        record.parts[rows] = np.minimum(trial.weights[rows], learner.caps) * ~learner.free
        self.delays, self._done = self._runs.record.advance(last).delays, last

        served, ends = self.served, main.prediction[rows, points:]  # intervals move with the value
        moved = ends + (record.prediction[rows, :1] - main.prediction[rows, :1])
        moved[ends == 0] = 0.0  # the floor of a series that is never negative
        served.prediction[rows] = np.hstack((record.prediction[rows], moved))
        served.weights[rows], served.parts[rows] = record.weights[rows], main.parts[rows]
        served.trial[rows] = np.hstack([one[rows] for one in (main[0], trial[0], trial.parts)])
        self.state = self.state._replace(vector=np.hstack([r.state.vector for r in self._runs]))
        self.key_rows = np.hstack([run.key_rows for run in self._runs])
        return self
