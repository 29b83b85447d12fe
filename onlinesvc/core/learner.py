"""What a pool, or a replay, asks of the core: a rule and a loss, bound together.

Axes: `events` is first. `options` are the classes of a classification, or the arms of a bandit.
No method changes its arguments, so a caller may throw a result away and try again.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Task = Literal["regression", "classification", "bandit"]
State = Any  # each learner's own; it leaves the core only through `save`


class Settings(NamedTuple):
    task: Task
    rule: str = "auto"
    params: Mapping[str, float] = {}
    loss: str = ""  # empty: the task's default


class Shape(NamedTuple):
    """How many experts and options there have ever been. Both only grow."""

    experts: int  # 0 in a bandit whose rule takes no advice
    options: int  # 0 in a regression


class Delays(NamedTuple):
    """How many earlier predictions were still unlearned when each one was served."""

    total: float = 0.0  # summed over all predictions
    longest: float = 0.0  # the most at any one
    outstanding: float = 0.0  # now


class Events(NamedTuple):
    advice: Floats  # (events, experts) or (events, experts, options); NaN is asleep
    eligible: Bools | None = None  # (events, options); bandits only


class Keys(NamedTuple):
    """The series that a batch touches."""

    rows: Floats  # (keys, key_width): each one's state; all NaN for a key that has none yet
    of_event: Ints  # (events,): index into `rows`, or -1 for an event with no key


class Served(NamedTuple):
    # For numbers (events, 1); classes (events, options); a bandit (events, 2): arm, probability.
    prediction: Floats
    weights: Floats  # (events, experts): effective weights, for display; `learn` never reads them
    memo: Floats  # (events, memo_width): whatever else `learn` needs from prediction time


class Learned(NamedTuple):
    state: State
    key_rows: Floats | None  # replaces `Keys.rows`


class Guarantee(NamedTuple):
    value: float
    statement: str  # what is limited and on what condition, as one sentence for users


class Summary(NamedTuple):
    """Statistics. Arrays run over the experts; over the arms in a bandit without experts."""

    weights: Floats  # 0 for one that is retired, or that has slept through every learned event
    counts: Floats  # learned events in which each was awake, or was chosen
    losses: Floats  # mean over those events; NaN if there were none
    regrets: Floats  # the pool's summed loss minus each one's, over the events where it was awake
    loss: float  # the pool's mean
    regret: float
    bound: Guarantee | None  # proven in advance, for the delays seen
    certificate: Guarantee | None  # computed from the data
    correction: float = 0.0  # added to the weighted advice
    notes: tuple[str, ...] = ()  # for users: why there is no bound, why the prior is held
    arms: Floats | None = None  # bandits: (options, 5): share, count, value, low, high


class Learner(Protocol):
    settings: Settings  # with the defaults filled in
    memo_width: int  # the same for every shape, so that old tickets stay readable

    def start(self, shape: Shape, prior: Floats | None = None) -> State:
        """A state that has seen nothing. The prior is positive, and sums to 1."""

    def grow(self, state: State, shape: Shape) -> State:
        """Add experts or arms at the end. In older tickets they are asleep, or not eligible."""

    def save(self, state: State) -> Floats:
        """The state as one vector."""

    def load(self, saved: Floats, shape: Shape) -> State:
        """The exact inverse of `save`."""

    def key_width(self, shape: Shape) -> int:
        """The length of one key's state."""

    def grow_keys(self, state: State, rows: Floats, old: Shape) -> Floats:
        """Bring keys last written when the pool had shape `old` to the shape of `state`."""

    def clean(self, events: Events) -> Events:
        """Events fit to serve and to store, or `InvalidEvent` for the first that is not."""

    def faults(self, outcomes: Floats) -> dict[int, str]:
        """The rows whose outcome cannot be learned, with the reason.

        An outcome is a number, the index of a class, or a reward scaled to [0, 1].
        """

    def serve(
        self, state: State, events: Events, keys: Keys | None, draws: Floats, delays: Delays
    ) -> Served:
        """Predict a batch. `draws` is the only randomness: one uniform number an event."""

    def learn(
        self,
        state: State,
        events: Events,
        keys: Keys | None,
        served: Served,
        outcomes: Floats,
        importance: Floats | None = None,
    ) -> Learned:
        """Learn a batch, in the order of its predictions, from what was served for it.

        `importance` is 1 over the probability that each label was asked for.
        """

    def summary(
        self, state: State, active: Events, delays: Delays, key_row: Floats | None = None
    ) -> Summary:
        """Statistics of the pool, or of one key. In `active`, one event, only the retired sleep."""
