"""What a pool remembers for all its intervals, and what it and its keys do for each."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.forms import scalar
from onlinesvc.core.intervals.bounds import BINS
from onlinesvc.core.intervals.scale import Model
from onlinesvc.core.intervals.series import Series
from onlinesvc.core.pace import Pace
from onlinesvc.core.types import Floats


class Pool(NamedTuple):
    series: Series  # of the events with no key
    pace: Pace
    horizon: Floats  # a mean
    model: Model
    histogram: Floats
    errors: Floats  # how many have had a scale

    @classmethod
    def start(cls) -> "Pool":
        return cls(
            Series.start(), Pace.start(), np.zeros(2), Model.start(), np.zeros(BINS), scalar()
        )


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
