"""How large errors are in a series, so that series of any size can be compared, and spikes capped.

One event can raise a peak by `GROWTH` at most. So an error that comes once is cut down, and one
that keeps coming is soon believed.
"""

from typing import Any

import numpy as np

from onlinesvc.core.batch import Batch
from onlinesvc.core.learner import Floats, Ints

GROWTH = 2.5
SPAN = 1024.0  # events that a gauge remembers
WIDTH = 4  # a gauge is a count and the squares of its first three readings


def advance(gauges: Floats, series: Ints, errors: Floats, batch: Batch) -> tuple[Floats, Floats]:
    """The gauges (series, WIDTH) after these events, and the readings (events, 4) at each.

    They are the typical median error, the recent peaks of the median and the largest error, and
    the most that can be put down to bias: the first peak, or 0 if most experts were exactly right.
    All are 0 until the series has had an error. Each depends on the last, and for that plain
    floats are quicker than arrays.
    """
    middle, _, largest = batch.ranks(errors * errors)
    gauges, readings = np.array(gauges.T, order="C"), np.empty((4, len(series)))
    views: list[Any] = [row.data for row in (*gauges, *readings[:3])]
    counts, levels, nears, fars, seen_levels, seen_nears, seen_fars = views
    most, keep = GROWTH**2, (1 - 1 / SPAN) ** 2
    last, count, level, near, far = 0, counts[0], levels[0], nears[0], fars[0]
    events = range(len(series)), series.tolist(), middle.tolist(), largest.tolist()
    for row, index, size, worst in zip(*events, strict=True):
        if index != last:
            counts[last], levels[last], nears[last], fars[last] = count, level, near, far
            count, level, near, far = counts[index], levels[index], nears[index], fars[index]
            last = index
        if worst > 1e-200:
            if size <= 1e-200:  # most experts were exactly right
                size = worst
            if count < SPAN:
                count += 1.0
                # Nothing came before the first events to cap them, so the next ones do.
                if count <= 4.0 and (count == 1.0 or level > 1e6 * size):
                    level, near, far = size, size, worst
            near *= keep
            far *= keep
            if size > near:
                size = near = size if size < most * near else most * near
            if worst > far:
                far = worst if worst < most * far else most * far
            level += (size - level) / count
        seen_levels[row], seen_nears[row], seen_fars[row] = level, near, far
    counts[last], levels[last], nears[last], fars[last] = count, level, near, far
    readings[3] = readings[1] * (middle > 1e-200)
    return gauges.T, np.sqrt(readings).T
