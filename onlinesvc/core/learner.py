"""What a pool, or a replay, asks of the core: a rule and a loss, bound together.

No method changes its arguments, so a caller may throw a result away and try again.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from onlinesvc.core import schedule as schedules
from onlinesvc.core.compiler import Compiled
from onlinesvc.core.forms import Form, split
from onlinesvc.core.loop import Setup, States, Steps, Table, compile_loop
from onlinesvc.core.types import Bools as Bools
from onlinesvc.core.types import Delays, Events, Keys, Served, Shape, State
from onlinesvc.core.types import Floats as Floats
from onlinesvc.core.types import Ints as Ints
from onlinesvc.core.types import Settings as Settings
from onlinesvc.core.types import Summary as Summary
from onlinesvc.core.types import Task as Task

NO_DELAYS = Delays()
_LOOPS: dict[str, Compiled] = {}


class Forms(NamedTuple):
    pool: Form
    key: Form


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
        self.forms = lru_cache(maxsize=8)(self._forms)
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

    def begin(
        self, state: State, events: Events, schedule: schedules.Schedule, **given: Any
    ) -> "Run":
        return Run(self, state, events, schedule, **given)

    def unserved(self, count: int, shape: Shape) -> Served:
        widths = self.prediction_width, shape.experts, self.parts_width, self.trial_width
        return Served(*(np.empty((count, width)) for width in widths))

    def start(self, shape: Shape, prior: Floats | None = None) -> State:
        """A state that has seen nothing. The prior is positive, and sums to 1."""
        return State(Form(self.blank(shape, prior)[0]).blank, shape)

    def start_keys(self, state: State, count: int) -> Floats:
        prior = self.prior(state)
        even = prior is None or (prior == prior[0]).all()
        form = self.forms(state.shape).key if even else Form(self.blank(state.shape, prior)[1])
        return np.tile(form.blank, (count, 1))

    def view(self, state: State) -> Any:
        return self.forms(state.shape).pool.view(state.vector)

    def _forms(self, shape: Shape) -> Forms:
        return Forms(*map(Form, self.blank(shape)))

    def _kept_parts(self, stored: Stored, of_keys: bool) -> dict[str, Floats]:
        """The stored parts by name, without the experts that have gone."""
        parts, shape = split(stored.rows, stored.sizes), stored.shape
        if len(stored.kept) == shape.experts:
            return parts
        wider = shape._replace(experts=shape.experts + 1)
        sizes, more = (self.forms(one)[of_keys].sizes for one in (shape, wider))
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
        schedule: schedules.Schedule,
        *,
        keys: Keys | None = None,
        delays: Delays = NO_DELAYS,
        draws: Floats | None = None,
        outcomes: Floats | None = None,
        importance: Floats | None = None,
        served: Served | None = None,
    ) -> None:
        """Events have been through `clean`, and outcomes are free of `faults`.

        `served` is for events that were served earlier, and are only to be learned.
        """
        count, (experts, options) = len(events.advice), state.shape
        forms, horizon, slots = learner.forms(state.shape), events.horizon, events.slots
        self.served = served or learner.unserved(count, state.shape)
        self.state, self.delays = State(state.vector.copy(), state.shape), delays
        rows = forms.key.blank[None]
        rows = rows.copy() if keys is None else np.concatenate((keys.rows, rows))
        self.key_rows: Floats = rows[:-1]
        self._states = States(self.state.vector, forms.pool.edges, rows, forms.key.edges)
        self._table = Table(
            _plain(events.advice).reshape(count, experts, options or 1),
            _plain(np.zeros((count, 0)) if events.eligible is None else events.eligible, bool),
            np.full(count, -1) if keys is None else _plain(keys.of_event, np.int64),
            np.zeros(count, np.int64) if horizon is None else _plain(horizon, np.int64),
            np.empty((count, 0), np.int64) if slots is None else _plain(slots, np.int64),
            np.empty((count, 0)) if slots is None else _plain(events.values),
            np.empty(0, np.int64) if events.current is None else _plain(events.current, np.int64),
            np.zeros(count) if draws is None else _plain(draws),
            np.zeros(0) if outcomes is None else _plain(outcomes),
            np.ones(count) if importance is None else _plain(importance),
            *map(_plain, self.served[:3]),
        )
        self._learner, self._schedule, self._done = learner, schedule, 0
        self._whole = table = self._table
        if learner.addition:
            points, parts = learner.addition.widths
            self._table = table._replace(
                prediction=table.prediction[:, :points].copy(), parts=table.parts[:, :parts].copy()
            )

    def advance(self, rounds: int | None = None) -> "Run":
        """Go on until so many rounds of the schedule are done, or all."""
        last, learner = self._schedule.rounds if rounds is None else rounds, self._learner
        given = self._states, self._table, self._schedule
        delays = Delays(*map(float, self.delays))
        self.delays = Delays(*learner.loop(given, learner.setup, delays, self._done, last))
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


def _plain(array: Any, dtype: type = np.float64) -> Any:
    """As the compiled loop takes it."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
