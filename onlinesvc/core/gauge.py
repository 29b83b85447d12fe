"""How large errors are in a series, so that series of any size can be compared, and spikes capped.

One event can raise a peak by `GROWTH` at most. So an error that comes once is cut down, and one
that keeps coming is soon believed.
"""

import numpy as np

from onlinesvc.core.batch import Batch
from onlinesvc.core.learner import Floats, Ints

GROWTH = 2.5
SPAN = 1024  # events that a gauge remembers
WIDTH = 4  # a gauge is a count and the squares of its three readings


def advance(gauges: Floats, series: Ints, errors: Floats, batch: Batch) -> tuple[Floats, Floats]:
    """The gauges (series, WIDTH) after these events, and the readings (events, 3) at each.

    They are the typical median error, and the recent peaks of the median and the largest error:
    all 0 until the series has had an error. Each depends on the last, and for that plain floats
    are quicker than arrays.
    """
    middle, _, largest = batch.ranks(errors * errors)
    every, readings = gauges.tolist(), []
    most, keep = GROWTH**2, (1 - 1 / SPAN) ** 2
    squares = middle.tolist(), largest.tolist()
    for index, size, worst in zip(series.tolist(), *squares, strict=True):
        count, level, near, far = every[index]
        if worst > 1e-200:
            if size <= 1e-200:  # most experts were exactly right
                size = worst
            if count < SPAN:
                count += 1
                # Nothing came before the first events to cap them, so the next ones do.
                if count == 1 or (count <= 4 and level > 1e6 * size):
                    level, near, far = size, size, worst
            near, far = near * keep, far * keep
            if size > near:
                size = near = min(size, most * near)
            if worst > far:
                far = min(worst, most * far)
            level += (size - level) / count
            every[index] = count, level, near, far
        readings += level, near, far
    return np.array(every), np.sqrt(readings).reshape(-1, 3)
