"""The values that go into the core and come out of it.

Axes: `events` is first. `options` are the classes of a classification, the levels of a pool of
quantiles, or the arms of a bandit.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Task = Literal["regression", "classification", "quantiles", "bandit"]


class Settings(NamedTuple):
    task: Task
    rule: str = "auto"
    params: Mapping[str, float] = {}
    loss: str = ""  # empty: the task's default
    quantiles: tuple[float, ...] = ()  # rising levels, for the task "quantiles"
    intervals: tuple[float, ...] = ()  # rising coverages, for a regression
    caps: tuple[float, ...] = ()  # each expert's, if any is under 1
    watched: bool = False  # it keeps the figures of `watch.py`
    costs: tuple[float, ...] = ()  # of missing each class, for a key's accuracy
    threshold: float = 0.0  # likewise; for the second of two classes, in place of costs
    confidence: float = 0.0  # likewise
    slots: int | None = None  # a bandit's, for numbers and categories, if it has context
    rewards: tuple[float, ...] = (0.0, 1.0)  # their range, which experts' estimates are in
    follow: float = 0.0  # the share of a bandit's decisions that go to `Events.current`


class Shape(NamedTuple):
    experts: int  # 0 in a bandit whose rule takes no advice
    options: int  # 0 in a regression


class State(NamedTuple):
    """What a pool has learned. `Learner.forms` names the parts of the vector."""

    vector: Floats
    shape: Shape


class Keys(NamedTuple):
    """The series that some events touch."""

    rows: Floats  # (keys, width): each one's state
    of_event: Ints  # (events,): index into `rows`, or -1 for an event with no key


class Delays(NamedTuple):
    """How many earlier predictions were still unlearned when each one was served."""

    total: float = 0.0  # summed over all predictions
    longest: float = 0.0  # the most at any one
    outstanding: float = 0.0  # now


class Events(NamedTuple):
    advice: Floats  # (events, experts) or (events, experts, options); NaN is asleep
    eligible: Bools | None = None  # (events, options); bandits only
    horizon: Ints | None = None  # (events,): steps ahead, from 1; 0 is unknown
    # A bandit's features, each (events, features): see `bandits/context/inputs.py`.
    slots: Ints | None = None
    values: Floats | None = None
    current: Ints | None = None  # (events,): the arm of the caller's own policy


class Served(NamedTuple):
    # For numbers (events, 1 + 2 * intervals): the value, then each interval's low and high, or NaN.
    # For classes and quantiles (events, options). For a bandit (events, 2): arm, probability.
    prediction: Floats
    weights: Floats  # (events, experts): effective weights; no rule learns from them
    parts: Floats  # (events, width): the values behind each prediction that learning needs
    trial: Floats = np.zeros((0, 0))  # more of those, under caps; NaN if there was no cap then


class Guarantee(NamedTuple):
    value: float
    statement: str  # what is limited and on what condition, as one sentence for users


class Summary(NamedTuple):
    """Statistics. Arrays run over the experts; over the arms in a bandit without experts."""

    weights: Floats  # 0 for one that is not active, or that has slept since the pool began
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
    advantages: Floats | None = None  # bandits: (options, 3), over the leader: mean, low, high
    by_context: bool = False  # a bandit has found that its events tell it something
    # For each level, the share of outcomes at or below what was served; for each interval, the
    # share within it, of those that got one. NaN while there are none.
    coverage: Floats | None = None
    # In a watched pool:
    mean_loss: float = np.nan  # of the plain mean
    recent_loss: float = np.nan
    recent_mean_loss: float = np.nan
    accuracy: float = np.nan
    recent: Floats | None = None  # (experts, 2): each one's recent loss, and the pool's meanwhile
    standings: Floats | None = None  # against the leader: 1 better, -1 worse, 0 undecided, or NaN
