"""How large a series' errors have been, over three spans, each over its horizon's factor."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.types import Floats

LATEST, RECENT, USUAL = range(3)
SPANS = 1.0, 6.0, 64.0  # in outcomes, each of which may settle several forecasts
BLOCK = 4.0  # outcomes: so many small errors in a row are hardly ever chance
GROWTH = 6.0  # times the recent errors that one can count for: only those that recur are believed
MOST_LAG = 2.5  # the most that the usual size lags behind the recent one, as a factor


class Series(NamedTuple):
    events: Floats
    sizes: Floats  # (3,): fading mean absolute errors
    peaks: Floats  # (3,): the largest error in this block and in the one before; this one's events
    spread: Floats  # the advice's usual spread
    level: Floats  # the prediction's usual size
    negative: Floats  # 1 once an outcome has been below zero

    @classmethod
    def start(cls) -> "Series":
        return cls(scalar(), np.zeros(3), np.zeros(3), scalar(), scalar(), scalar())


@jitable
def measure(series: Series, error: float, spread: float, level: float, forecasts: float) -> None:
    """Learn an absolute error. `forecasts` is how many events count as one outcome."""
    sizes, peaks = series.sizes, series.peaks
    if sizes[USUAL] > 0:
        error = min(error, GROWTH * max(sizes[USUAL], peaks[0], peaks[1], spread))
    series.events[0] += 1
    events = series.events[0]
    for at in range(3):
        sizes[at] += (error - sizes[at]) / min(events, SPANS[at] * forecasts)
    rate = 1 / min(events, SPANS[USUAL] * forecasts)
    series.spread[0] += rate * (spread - series.spread[0])
    series.level[0] += rate * (level - series.level[0])

    peaks[0], peaks[2] = max(peaks[0], error), peaks[2] + 1
    if peaks[2] >= BLOCK * forecasts:
        peaks[0], peaks[1], peaks[2] = 0.0, peaks[0], 0.0
        if 0 < MOST_LAG * peaks[1] < sizes[RECENT]:  # a burst of bad data is over: start again
            sizes[LATEST] = sizes[RECENT] = sizes[USUAL] = peaks[1] / 2
            series.events[0], series.spread[0], series.level[0] = forecasts, spread, level
    sizes[USUAL] = max(sizes[RECENT] / MOST_LAG, min(sizes[USUAL], MOST_LAG * sizes[RECENT]))
