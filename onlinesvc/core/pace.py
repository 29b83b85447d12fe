"""How many events wait for their outcomes together: a round.

Memories and steps that are counted in rounds take as long in time with one series as with
thousands, and stay stable when outcomes are late.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.means import VALUE, average
from onlinesvc.core.types import Floats

SPAN = 16.0  # rounds
STEADY = 50.0  # outcomes added to a round in `step`, so that no single one moves much


class Pace(NamedTuple):
    events: Floats  # learned so far: the clock that a prediction notes
    wait: Floats  # a mean, of the events learned between serving one and learning it

    @classmethod
    def start(cls) -> "Pace":
        return cls(scalar(), np.zeros(2))


@jitable
def count(pace: Pace, clock: float) -> None:
    """Count an event that was served at that clock, or at an unknown one: NaN."""
    if clock <= pace.events[0]:
        average(pace.wait, pace.events[0] - clock, 1.0, SPAN * (2 + pace.wait[VALUE]))
    pace.events[0] += 1


@jitable
def round_size(pace: Pace) -> float:
    """An event waits for half of its round."""
    return float(1 + 2 * pace.wait[VALUE])


@jitable
def step(pace: Pace, forecasts: float = 1.0) -> float:
    """An event's share of a correction made once a round. An outcome has so many forecasts."""
    return 1 / (round_size(pace) + STEADY * forecasts)
