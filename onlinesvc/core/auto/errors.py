"""A series' recent errors: how large they are, and their bias."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.means import VALUE, WEIGHT, average
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip

SIZE_SPAN = 8  # events: few, since the size of errors follows seasons and waves
BIAS_SPAN = 16.0  # events: its noise then adds 3% to the squared error
GROWTH = 7.0  # scales at which an error is capped, so one outlier cannot inflate the size
BLOCK = 6  # events: the size is capped at twice the largest error of the last two blocks
CARRY = 0.7  # share of the doubt in one outcome that passes to the next: bad data comes in runs


class Errors(NamedTuple):
    events: Floats
    size: Floats  # a fading mean of absolute errors
    apart: Floats  # fading mean distance of the advice from its centre
    peaks: Floats  # (2,): the largest error in this block of events, and in the one before
    bias: Floats  # a mean of residuals
    last: Floats  # the latest residual
    doubt: Floats  # in the latest outcome: 0 if it looked sound, and 1 if it was wild


def start() -> Errors:
    return Errors(scalar(), scalar(), scalar(), np.zeros(2), np.zeros(2), scalar(), scalar())


@jitable
def measure(errors: Errors, error: float, apart: float, scale: float) -> None:
    """Learn an event's distances. What a burst of bad data left behind goes once it is over."""
    errors.events[0] += 1
    events, size = errors.events[0], errors.size
    size[0] += (min(error, GROWTH * scale) - size[0]) / min(events, SIZE_SPAN)
    apart = apart if events == 1 else min(apart, GROWTH * max(errors.apart[0], scale))
    errors.apart[0] += (apart - errors.apart[0]) / min(events, BIAS_SPAN)
    if events == 1:  # the first error had no cap, so it must not count as a peak
        return
    if int(events) % BLOCK == 0:
        errors.peaks[1], errors.peaks[0] = errors.peaks[0], 0.0
    errors.peaks[0] = max(errors.peaks[0], error)
    peak = max(errors.peaks[0], errors.peaks[1])
    if size[0] > 2 * peak:
        errors.bias[WEIGHT] *= (2 * peak / size[0]) ** 3
        errors.bias[VALUE] = clip(errors.bias[VALUE], peak)
        size[0], errors.last[0] = 2 * peak, clip(errors.last[0], peak)


@jitable
def add_residual(errors: Errors, residual: float, belief: float) -> None:
    """A doubted one may start a lasting jump, so it fades the old bias."""
    belief = min(belief, 1 - CARRY * errors.doubt[0])
    average(errors.bias, residual, belief, BIAS_SPAN)
    errors.bias[WEIGHT] *= (1 + belief) / 2
    errors.last[0], errors.doubt[0] = residual, 1 - belief
