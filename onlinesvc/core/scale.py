"""How large errors are in a series, so that series of any size can be compared."""

import math
from typing import NamedTuple

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import error
from onlinesvc.core.method import Event
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import largest, select

GROWTH = 2.5  # an error is capped at this many times the peak, so one outlier moves it little
KEEP = 1 - 1 / 1024  # of the past, at each event with an error
YOUNG = 4  # the first errors have no cap, so among these a far smaller one restarts the scale
EXACT = 1e-200  # a squared error that counts as none


class Scale(NamedTuple):
    """Of the median expert's squared error. All are 0 until the series has had an error."""

    events: Floats
    mean: Floats
    peak: Floats

    @classmethod
    def start(cls) -> "Scale":
        return cls(scalar(), scalar(), scalar())


@jitable
def measure(scale: Scale, event: Event, outcome: float) -> None:
    squares, awake = event.scratch[0], 0
    for i in range(len(squares)):
        squares[awake] = error(event.loss, event.advice[0, i], outcome) ** 2
        awake += int(event.awake[i])
    square = select(squares[:awake], (awake - 1) // 2)
    square = square if square > EXACT else largest(squares[:awake])
    if square <= EXACT:
        return
    events, mean, peak = scale.events[0], scale.mean[0], scale.peak[0]
    if events < YOUNG and (events == 0 or mean > 1e6 * square):
        mean = peak = square
    peak *= KEEP * KEEP
    square = min(square, GROWTH * GROWTH * peak)
    scale.events[0], scale.peak[0] = events + 1, max(peak, square)
    scale.mean[0] = mean + (square - mean) * (KEEP - 1) / math.expm1(math.log(KEEP) * (events + 1))
