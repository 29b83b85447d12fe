"""What intervals remember: of a pool, of a series, and of a prediction."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.forms import scalar
from onlinesvc.core.types import Floats

# The parts of a prediction, counted from the end, since the rule's come first.
SCALE, CLOCK = -2, -1
PARTS = 2
BINS = 64


class Series(NamedTuple):
    events: Floats
    size: Floats  # fading mean absolute error
    negative: Floats  # 1 once an outcome has been below zero

    @classmethod
    def start(cls) -> "Series":
        return cls(*np.zeros((3, 1)))


class Pool(NamedTuple):
    series: Series  # of the events with no key
    events: Floats
    wait: Floats  # the mean number of events learned between serving one and learning it
    histogram: Floats  # (BINS,): of errors in scales

    @classmethod
    def start(cls) -> "Pool":
        return cls(Series.start(), scalar(), scalar(), np.zeros(BINS))


class Count(NamedTuple):
    """Of the learned events that got an interval."""

    served: Floats
    covered: Floats

    @classmethod
    def start(cls) -> "Count":
        return cls(scalar(), scalar())


class Interval(NamedTuple):
    counts: Count
    stretch: Floats  # the log of a factor on its width

    @classmethod
    def start(cls) -> "Interval":
        return cls(Count.start(), scalar())
