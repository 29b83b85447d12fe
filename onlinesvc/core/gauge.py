"""The typical error of a series: the unit in which series of any size, and spikes, are compared."""

import numpy as np

from onlinesvc.core.batch import Batch
from onlinesvc.core.learner import Floats, Ints

REACH = 6.0  # errors count up to this many units
SPAN = 256  # events that a gauge remembers
WIDTH = 2  # a gauge is its mean squared size and its count


def sizes(errors: Floats, batch: Batch) -> Floats:
    """Each event's median error over the awake experts, or its largest if that is zero."""
    ranked = np.abs(errors, order="C")
    if batch.awake is None:
        ranked.sort(axis=1)
        middle, largest = ranked[:, (ranked.shape[1] - 1) // 2], ranked[:, -1]
    else:
        ranked[~batch.awake] = np.inf
        ranked.sort(axis=1)
        rows, last = np.arange(len(ranked)), batch.awake.sum(axis=1) - 1
        middle, largest = ranked[rows, last // 2], ranked[rows, last]
    return np.where(middle > 0, middle, largest)


def advance(gauges: Floats, series: Ints | None, sizes: Floats) -> tuple[Floats, Floats, Floats]:
    """The gauges (series, WIDTH) after these events, and each event's unit before and after it.

    A size is capped by the unit before it, so this is a loop; plain floats make it a quick one.
    A unit is 0 until its series has had an error.
    """
    levels, counts = gauges.T.tolist()
    before, after = [], []
    indices = [0] * len(sizes) if series is None else series.tolist()
    most = REACH**2
    for index, square in zip(indices, np.square(sizes).tolist(), strict=True):
        level = levels[index]
        before.append(level)
        if square > 1e-200:
            count = counts[index]
            if count < SPAN:
                count = counts[index] = count + 1
                if count <= 4 and level > 1e6 * square:  # nothing came before the first to cap it
                    level = square
            if square > most * level > 0:
                square = most * level
            level = levels[index] = level + (square - level) / count
        after.append(level)
    units = np.sqrt((before, after))
    return np.array((levels, counts)).T, units[0], units[1]
