"""What a bandit rule is, and what it is told.

A rule spreads its trust over `choices`: the arms, or the experts if it takes advice. Every array of
its state is (bandits, choices) or (bandits, 1), where the bandits are one pool or many keys.
"""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from onlinesvc.core.learner import Bools, Floats, Guarantee, Ints, State
from onlinesvc.core.parameters import Range


class Clock(NamedTuple):
    decisions: Floats  # (bandits, 1): made so far, the ones being made included
    delay: Floats  # (bandits, 1): summed over those, how many earlier ones were unlearned
    arms: int


class History(NamedTuple):
    """What decides whether a theorem covers a pool."""

    decisions: float
    delay: float
    arms: int
    choices: int
    restricted: bool  # some choice was not open in some decision


class Rewards(NamedTuple):
    """A batch to learn."""

    arm: Ints  # (events,)
    probability: Floats  # (events,): at decision time
    reward: Floats  # (events,): in [0, 1]
    awake: Bools  # (events, choices), or (1, choices) if all events agree
    backing: Floats  # (events, experts): the probability that each gave to the chosen arm
    bandit: Ints  # (events,): whose event it is
    bandits: int
    arms: int

    def rounds(self) -> Floats:
        """The number of events of each bandit, (bandits, 1)."""
        return self.total(np.ones(len(self.arm)))

    def total(self, values: Floats) -> Floats:
        """Sum one value an event, to (bandits, 1)."""
        return self._sum(self.bandit, values, 1)

    def where_chosen(self, values: Floats) -> Floats:
        """Credit each event's value to its arm, to (bandits, arms)."""
        return self._sum(self.bandit * self.arms + self.arm, values, self.arms)

    def where_awake(self, values: Floats) -> Floats:
        """Credit each event's value to every choice that was open, to (bandits, choices)."""
        if len(self.awake) == 1:
            return np.where(self.awake, self.total(values), 0.0)
        return self._sum_rows(values[:, None] * self.awake)

    def where_backed(self, values: Floats) -> Floats:
        """Credit each event's value to the experts by their backing, to (bandits, experts)."""
        return self._sum_rows(values[:, None] * self.backing)

    def offered(self) -> Bools:
        """Whether each choice was open in any of a bandit's events."""
        return self.where_awake(np.ones(len(self.arm))) > 0

    def _sum_rows(self, rows: Floats) -> Floats:
        if self.bandits == 1:
            return np.ones((1, len(rows))) @ rows
        width = rows.shape[1]
        cells = self.bandit[:, None] * width + np.arange(width)
        return self._sum(cells.ravel(), rows.ravel(), width)

    def _sum(self, cells: Ints, values: Floats, width: int) -> Floats:
        sums = np.bincount(cells, values, self.bandits * width)
        return sums.astype(np.float64, copy=False).reshape(self.bandits, width)


class Rule(Protocol):
    """A frozen dataclass, whose fields are the parameters that users may set."""

    takes_advice: ClassVar[bool]
    ranges: ClassVar[dict[str, Range]]  # of the parameters

    def start(self, choices: int) -> State:
        """One bandit that has seen nothing: a named tuple of arrays, without their first axis."""

    def grow(self, state: State, choices: int) -> State:
        """Add choices at the end."""

    def shares(self, state: State, awake: Bools, clock: Clock) -> Floats:
        """A probability for each choice, and exactly 0 for those not awake."""

    def update(self, state: State, rewards: Rewards) -> State:
        """Learn a batch."""

    def memory(self, state: State) -> Floats:
        """How many of the latest events the shares rest on, (bandits,)."""

    def bound(self, history: History) -> Guarantee | str:
        """The proven limit on regret, or the reason that there is none."""
