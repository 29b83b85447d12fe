"""What a bandit rule is, and what it is told.

A rule spreads its weight over *choices*: the arms, or the experts if it takes advice. Its state is
a named tuple of vectors, each with one entry or with one for each choice.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from onlinesvc.core.parameters import Range
from onlinesvc.core.types import Floats, Guarantee


class Clock(NamedTuple):
    decisions: float  # made so far, the ones being made included
    delay: float  # summed over those, how many earlier ones were unlearned
    arms: int


class Reward(NamedTuple):
    """One decision, once its reward is known."""

    value: float  # in [0, 1]
    probability: float  # of the chosen arm, at decision time
    backing: Floats  # (choices,): the probability that each gave to that arm
    awake: Floats  # (choices,): 1 or 0


class Batch(NamedTuple):
    """Sums over the rewards that are learned together."""

    events: float
    gains: Floats  # (choices,)
    backing: Floats  # (choices,): among arms, the pulls
    awake: Floats  # (choices,)
    arms: int


class History(NamedTuple):
    """What decides whether a theorem covers a pool."""

    decisions: float
    delay: float
    arms: int
    choices: int
    restricted: bool  # some choice was not open in some decision


class BanditRule(NamedTuple):
    start: Callable[..., Any]  # (choices, **params): a state that has seen nothing
    # These three are `jitable`, and `update` works in place.
    weights: Callable[[Any, Floats, Clock], Floats]  # (state, awake, clock); 0 if not awake
    gains: Callable[[Any, Reward], Floats]  # what one reward adds to `Batch.gains`
    update: Callable[[Any, Batch], None]
    # (states, first): set the entries of new choices, from `first` on. Each state is a row.
    admit: Callable[[Any, int], None]
    bound: Callable[[Any, History], Guarantee | str]  # proven in advance, or why there is none
    parameters: Mapping[str, Range] = {}
    takes_advice: bool = False
    takes_context: bool = False  # features, and experts that estimate rewards
