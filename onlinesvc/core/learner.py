"""What a pool, or a replay, asks of the core: a rule and a loss, bound together.

No method changes its arguments, so a caller may throw a result away and try again.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import ascontiguousarray as contiguous

from onlinesvc.core.compiler import Compiled
from onlinesvc.core.forms import Form, flat, split
from onlinesvc.core.loop import Setup, States, Steps, Table, compile_loop
from onlinesvc.core.schedule import Schedule, serving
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

NO_DELAYS = Delays()
_LOOPS: dict[str, Compiled] = {}


class Forms(NamedTuple):
    pool: Form
    key: Form
    blank_key: Floats  # (1, width), under an even prior

    def of(self, keys: bool) -> Form:
        return self.key if keys else self.pool


class Stored(NamedTuple):
    """States as they were written, perhaps before experts or arms came and went."""

    rows: Floats
    sizes: Mapping[str, int]  # of their named parts
    shape: Shape
    kept: Sequence[int]  # the experts that are still there; they come first in the new shape
    capped: Sequence[int] = ()  # those that had a cap


class Addition(NamedTuple):
    """A second loop, which follows the rule's over the same schedule and reads what it served.

    Its columns of `Served`, and its parts of the states, come after the rule's.
    """

    loop: Compiled
    setup: Setup
    widths: tuple[int, int]  # of the rule's own prediction and parts
    skipped: tuple[int, int]  # named parts that are the rule's, in a pool and in a key


class Learner(ABC):
    settings: Settings  # with the defaults filled in
    setup: Setup
    prediction_width: int
    parts_width: int
    trial_width = 0
    addition: Addition | None = None

    def __init__(self, name: str) -> None:
        """Learners of one name share a compiled loop."""
        self.forms = lru_cache(maxsize=1024)(self._forms)
        name = name.removeprefix("onlinesvc.core.")
        self.loop = _LOOPS.get(name) or _LOOPS.setdefault(name, compile_loop(name, self.steps()))

    @abstractmethod
    def steps(self) -> Steps: ...

    @abstractmethod
    def blank(self, shape: Shape, prior: Floats | None = None) -> tuple[Any, Any]:
        """The states of a pool and of a key that have seen nothing, as named tuples."""

    @abstractmethod
    def prior(self, state: State) -> Floats | None: ...

    @abstractmethod
    def reshape(self, stored: Stored, shape: Shape) -> State:
        """A pool's state in today's shape."""

    @abstractmethod
    def reshape_keys(self, stored: Stored, state: State) -> Floats:
        """Keys' states in the shape of the pool's."""

    @abstractmethod
    def clean(self, events: Events) -> Events:
        """Events fit to serve and to store, or `InvalidEvent` for the first that is not."""

    @abstractmethod
    def faults(self, outcomes: Floats) -> dict[int, str]:
        """The rows whose outcome cannot be learned, with the reason.

        An outcome is a number, the index of a class, or a reward scaled to [0, 1].
        """

    @abstractmethod
    def summary(
        self, state: State, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        """Statistics of the pool, or of one key. In `active`, one event, only the absent sleep."""

    @abstractmethod
    def key_figures(self, rows: Floats, shape: Shape) -> Floats:
        """(keys, 4): events, mean loss, recent loss, and the plain mean's loss."""

    def begin(self, state: State, events: Events, schedule: Schedule, **given: Any) -> "Run":
        return Run(self, state, events, schedule, **given)

    def unserved(self, count: int, shape: Shape) -> Served:
        """Room for what so many events will be served."""
        return Served(
            np.empty((count, self.prediction_width)),
            np.empty((count, shape.experts)),
            np.empty((count, self.parts_width)),
            np.empty((count, self.trial_width)),
        )

    def start(self, shape: Shape, prior: Floats | None = None) -> State:
        """A state that has seen nothing. The prior is positive, and sums to 1."""
        return State(flat(self.blank(shape, prior)[0]), shape)

    def start_keys(self, state: State, count: int) -> Floats:
        prior = self.prior(state)
        if prior is None or not np.count_nonzero(prior != prior[0]):
            return self.forms(state.shape).blank_key.repeat(count, axis=0)
        return np.tile(flat(self.blank(state.shape, prior)[1]), (count, 1))

    def view(self, state: State) -> Any:
        return self.forms(state.shape).pool.view(state.vector)

    def _forms(self, shape: Shape) -> Forms:
        pool, key = self.blank(shape)
        return Forms(Form(pool), Form(key), flat(key)[None])

    def _serve_one(
        self, state: State, event: Events, delays: Delays, key_row: Floats | None
    ) -> Served:
        """For a summary, whose weights are those that an event would get now."""
        keys = None if key_row is None else Keys(key_row[None], np.zeros(1, np.int64))
        return Run(self, state, event, serving(1), keys=keys, delays=delays).advance().served

    def _kept_parts(self, stored: Stored, of_keys: bool) -> dict[str, Floats]:
        """The stored parts by name, without the experts that have gone."""
        parts, shape = split(stored.rows, stored.sizes), stored.shape
        if len(stored.kept) == shape.experts:
            return parts
        wider = shape._replace(experts=shape.experts + 1)
        sizes, more = (self.forms(one).of(of_keys).sizes for one in (shape, wider))
        return {
            name: part if sizes.get(name) == more.get(name) else part[:, stored.kept]
            for name, part in parts.items()
        }


class Run:
    """Events on their way through a learner. It works on copies of the states."""

    def __init__(
        self,
        learner: Learner,
        state: State,
        events: Events,
        schedule: Schedule,
        *,
        keys: Keys | None = None,
        delays: Delays = NO_DELAYS,
        draws: Floats | None = None,
        outcomes: Floats | None = None,
        importance: Floats | None = None,
        served: Served | None = None,
    ) -> None:
        """Events have been through `clean`, and outcomes are free of `faults`.

        `served` is for events that were served earlier. Serving one again overwrites its row.
        """
        count, (experts, options) = len(events.advice), state.shape
        pool_form, key_form, blank = learner.forms(state.shape)
        self.served = served = served or learner.unserved(count, state.shape)
        self.state, self.delays = State(np.array(state.vector, float), state.shape), delays
        rows = blank.copy() if keys is None else contiguous(np.concatenate((keys.rows, blank)))
        self.key_rows: Floats = rows[:-1]
        self._states = States(self.state.vector, pool_form.edges, rows, key_form.edges)
        advice, eligible, horizon, slots, values, current = events
        default = _DEFAULTS_OF_ONE if count == 1 else _defaults(count)
        self._whole = self._table = table = Table(
            contiguous(advice, float).reshape(count, experts, options or 1),
            default.eligible if eligible is None else contiguous(eligible, bool),
            default.key if keys is None else contiguous(keys.of_event, np.int64),
            default.horizon if horizon is None else contiguous(horizon, np.int64),
            default.slots if slots is None else contiguous(slots, np.int64),
            default.values if slots is None else contiguous(values, float),
            default.current if current is None else contiguous(current, np.int64),
            default.draw if draws is None else contiguous(draws, float),
            default.outcome if outcomes is None else contiguous(outcomes, float),
            default.importance if importance is None else contiguous(importance, float),
            contiguous(served.prediction, float),
            contiguous(served.weights, float),
            contiguous(served.parts, float),
        )
        self._learner, self._schedule, self._done = learner, schedule, 0
        if learner.addition:
            points, parts = learner.addition.widths
            self._table = table._replace(
                prediction=table.prediction[:, :points].copy(), parts=table.parts[:, :parts].copy()
            )

    def advance(self, rounds: int | None = None) -> "Run":
        """Go on until so many rounds of the schedule are done, or all."""
        last, learner = self._schedule.rounds if rounds is None else rounds, self._learner
        given = self._states, self._table, self._schedule
        self.delays = Delays(*learner.loop(given, learner.setup, self.delays, self._done, last))
        if learner.addition:
            self._add(learner.addition, last)
        self._done = last
        return self

    def _add(self, addition: Addition, last: int) -> None:
        rows = slice(self._schedule.served[self._done], self._schedule.served[last])
        (points, parts), (in_pool, in_key) = addition.widths, addition.skipped
        self._whole.prediction[rows, :points] = self._table.prediction[rows]
        self._whole.parts[rows, :parts] = self._table.parts[rows]
        pool, pool_edges, keys, key_edges = self._states
        states = States(pool, pool_edges[in_pool:], keys, key_edges[in_key:])
        given = states, self._whole, self._schedule
        addition.loop(given, addition.setup, NO_DELAYS, self._done, last)


def _defaults(count: int) -> Table:
    """The loop's inputs where a caller gives none. It only reads them."""
    no_columns = np.empty((count, 0))
    return Table(
        advice=no_columns,
        eligible=np.empty((count, 0), bool),
        key=np.full(count, -1),
        horizon=np.zeros(count, np.int64),
        slots=np.empty((count, 0), np.int64),
        values=no_columns,
        current=np.empty(0, np.int64),
        draw=np.zeros(count),
        outcome=np.empty(0),
        importance=np.ones(count),
        prediction=no_columns,
        weights=no_columns,
        parts=no_columns,
    )


_DEFAULTS_OF_ONE = _defaults(1)
