"""A learner in which some experts have a cap on their weight.

The rule runs twice. The *main* state does not have those experts, so they cannot disturb it. The
*trial* state has all, and says what weight each would get. Up to its cap, that much of the main
prediction is replaced by its advice. A third state, the *record*, counts the losses of what was
served. When a cap is lifted the trial takes over, so the expert has the weight that it has earned.
"""

from itertools import accumulate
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
    lambda pool, evidence: (UNGUARANTEED, None),
    holds_newcomers=False,
)


def _recorder(plain: Forecaster, caps: Floats) -> Forecaster:
    """Its loop is the same for every rule, and its certificate is true of any predictions."""
    rule = RULE._replace(votes=plain.rule.votes, randomized=plain.rule.randomized)
    recorder = Forecaster(plain.settings, plain.loss, plain.options, RECORD, rule)
    recorder.setup = recorder.setup._replace(caps=caps)
    return recorder


class Capped(Learner):
    def __init__(self, plain: Forecaster, caps: tuple[float, ...]) -> None:
        self.settings, self.setup = plain.settings._replace(caps=caps), plain.setup
        self.caps = np.array(caps, float)
        self.free = self.caps == 1
        self.sides = Sides(_recorder(plain, self.caps), plain, plain)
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
        given = zip(
            self.sides, sides.continued(stored, self.free), self._shapes(shape), strict=True
        )
        return State(np.concatenate([side.reshape(*rest).vector for side, *rest in given]), shape)

    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        given = zip(self.sides, sides.continued(stored, self.free), self.states(state), strict=True)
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
        recorder, forms = self.sides.record, self.sides.record.forms(state.shape)
        own = recorder.view(states.record) if key_row is None else forms.key.view(rows.record)
        found: Summary = recorder.figures(own, weights, delays, of_key=key_row is not None)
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
        return Sides(shape, Shape(int(np.count_nonzero(self.free)), shape.options), shape)

    def _cut(self, rows: Floats, shape: Shape, of_keys: bool) -> Sides:
        each = zip(self.sides, self._shapes(shape), strict=True)
        first, second, _ = accumulate(side.forms(one).of(of_keys).width for side, one in each)
        return Sides(rows[..., :first], rows[..., first:second], rows[..., second:])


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
        if np.count_nonzero(earlier := np.isnan(trial[:, 0])):  # served before the pool had a cap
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
        # The record's draw must be independent of the main state's, so it uses later digits.
        drawn = None if draws is None else draws * 2**20 % 1, draws, draws
        each = zip(learner.sides, learner.states(state), views, keyed, tables, drawn, strict=True)
        self._runs = Sides._make(
            Run(side, own, view, schedule, keys=its_keys, served=table, draws=its_draws, **given)
            for side, own, view, its_keys, table, its_draws in each
        )

    def advance(self, rounds: int | None = None) -> "CappedRun":
        last = self._schedule.rounds if rounds is None else rounds
        rows = slice(self._schedule.served[self._done], self._schedule.served[last])
        self._runs.main.advance(last)
        self._runs.trial.advance(last)
        if serves := rows.stop > rows.start:
            self._prepare_record(rows)
        self.delays, self._done = self._runs.record.advance(last).delays, last
        if serves:
            self._gather(rows)
        vector = np.concatenate([run.state.vector for run in self._runs])
        self.state = State(vector, self.state.shape)
        self.key_rows = np.concatenate([run.key_rows for run in self._runs], axis=1)
        return self

    def _prepare_record(self, rows: slice) -> None:
        """Write the answers that `_blend` starts from."""
        (record, main, trial), learner = (run.served for run in self._runs), self._capped
        record.prediction[rows] = main.prediction[rows, : record.prediction.shape[1]]
        record.weights[rows] = 0.0
        record.weights[rows, learner.free] = main.weights[rows]
        record.parts[rows] = np.minimum(trial.weights[rows], learner.caps) * ~learner.free

    def _gather(self, rows: slice) -> None:
        """Write what was served, from the three runs."""
        (record, main, trial), served = (run.served for run in self._runs), self.served
        ends = main.prediction[rows, record.prediction.shape[1] :]  # intervals move with the value
        moved = ends + (record.prediction[rows, :1] - main.prediction[rows, :1])
        moved[ends == 0] = 0.0  # the floor of a series that is never negative
        served.prediction[rows] = np.concatenate((record.prediction[rows], moved), axis=1)
        served.weights[rows], served.parts[rows] = record.weights[rows], main.parts[rows]
        behind = main.prediction[rows], trial.prediction[rows], trial.parts[rows]
        served.trial[rows] = np.concatenate(behind, axis=1)
