"""When each event is served and when it is learned."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from onlinesvc.core.types import Bools, Ints


class Schedule(NamedTuple):
    """Rounds. In each, some events are served from one state, and then some are learned.

    Its arrays are contiguous, of 64-bit integers, and never changed.
    """

    served: Ints  # (rounds + 1,): round r serves the events from served[r] up to served[r + 1]
    awaited: Ints  # (rounds + 1,): how many of the events before served[r] await an outcome
    learned: Ints  # (rounds + 1,): round r learns order[learned[r] : learned[r + 1]]
    order: Ints  # the events that are learned

    @property
    def rounds(self) -> int:
        return len(self.served) - 1


@lru_cache(maxsize=1)
def serving(events: int) -> Schedule:
    all_of_them = np.array([0, events])
    return Schedule(all_of_them, all_of_them, np.zeros(2, np.int64), np.zeros(0, np.int64))


@lru_cache(maxsize=1)
def learning(events: int) -> Schedule:
    none = np.zeros(2, np.int64)
    return Schedule(none, none, np.array([0, events]), np.arange(events))


def in_rounds(
    known: Bools, rounds: Ints | None = None, delay: int | Ints = 0, open_ended: bool = False
) -> Schedule:
    """Equal neighbours in `rounds` are served together; without it each event is a round.

    An event whose outcome is `known` is learned once `delay` more rounds have been served, or at
    the end. The others keep later events waiting only if they are `open_ended`: still to be told.
    """
    events = len(known)
    served = np.arange(events + 1)
    if rounds is not None and events:
        served = served[np.concatenate(([True], rounds[1:] != rounds[:-1], [True]))]
    last = len(served) - 1
    order = np.arange(events) if known.all() else np.flatnonzero(known)
    answered = served if len(order) == events else np.searchsorted(order, served)
    if isinstance(delay, np.ndarray) or delay:
        # One more round at the end serves nothing, and learns what is left.
        due = np.minimum(np.arange(last).repeat(np.diff(served)) + np.minimum(delay, last), last)
        order = order[np.argsort(due[order], kind="stable")]
        learned = np.searchsorted(due[order], np.arange(last + 2))
        served, answered = np.append(served, events), np.append(answered, len(order))
    else:
        learned = answered
    return Schedule(served, served if open_ended else answered, learned, order)
