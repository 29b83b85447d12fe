"""How large errors are in a series, so that series of any size can be compared, and spikes capped.

One event can raise a peak by `GROWTH` at most. So an error that comes once is cut down, and one
that keeps coming is soon believed.

A gauge is a count of events and the squares of its first three readings. The readings at an event
are the typical median error, the recent peaks of the median and of the largest error, and the most
that can be put down to bias: the first peak, or 0 if most experts were exactly right. All are 0
until the series has had an error.
"""

import math

import numpy as np

from onlinesvc.core.batch import Batch
from onlinesvc.core.groups import blocks
from onlinesvc.core.learner import Floats, Ints
from onlinesvc.core.sums import TINY, accumulate, running

GROWTH = 2.5
FADE = math.log(1 - 1 / 1024)  # of the past, at each event with an error
YOUNG = 4  # events that nothing came before to cap, so that the next ones must
LONGEST = 2**14  # events in one step: what has faded over them is still a float
EXACT = 1e-200  # a squared error that counts as none
WIDTH = 4


def advance(
    gauges: Floats, series: Ints | None, errors: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    """The gauges (series, WIDTH) after these events, and the readings (events, 4) at each."""
    middle, _, largest = batch.ranks(errors * errors)
    erred = middle > EXACT
    sizes = np.array((np.where(erred, middle, largest), largest))
    if series is None:
        walked = _walk(gauges.T, sizes[..., None])
        gauges, path = walked[:, -1], walked[..., 0]
    else:
        gauges, path = gauges.T.copy(), np.empty((WIDTH, len(errors)))
        for these, events in blocks(series):
            path[:, events] = walked = _walk(gauges.take(these, 1), sizes.take(events, 1))
            gauges[:, these] = walked[:, -1]
    return gauges.T, np.sqrt((path[1], path[2], path[3], path[2] * erred)).T


def excess(sizes: Floats, typical: Floats) -> tuple[Floats, Floats]:
    """The count and summed log of typical errors after these, and the log of each one's ratio to
    their geometric mean so far. An error of 0 does not count."""
    counts = typical > 0
    logs = np.log(np.where(counts, typical, 1))
    path = running(sizes, np.stack((counts, logs), axis=1))[1:]
    return path[-1], np.clip(logs - path[:, 1] / np.maximum(path[:, 0], 1), -25, 25) * counts


def _walk(gauges: Floats, sizes: Floats) -> Floats:
    """Gauges (WIDTH, series) after each event, from its two squared errors (2, events, series)."""
    events, live = sizes.shape[1], (sizes[1] > EXACT).astype(float)
    steps = accumulate(np.add, live.copy())
    before, level, peaks = gauges[:1], gauges[1:2], gauges[2:, None]
    counts = before + steps
    if events > LONGEST or np.count_nonzero((before < YOUNG) & (counts[-1:] > before)):
        if events > 1:
            early = _walk(gauges, sizes[:, : events // 2])
            return np.concatenate((early, _walk(early[:, -1], sizes[:, events // 2 :])), axis=1)
        anew = (live > 0) & (before < YOUNG) & ((before == 0) | (level > 1e6 * sizes[0]))
        level, peaks = np.where(anew, sizes[0], level), np.where(anew, sizes, peaks)
    # In units that fade as the past does, a peak is a running maximum and a level a running mean.
    fade = np.exp(FADE * steps)
    units = fade * fade
    sizes = sizes * (live / units)
    path = np.concatenate((peaks, sizes), axis=1)
    while True:  # each pass caps at least one more event, and most batches need none capped
        accumulate(np.maximum, path.swapaxes(0, 1))
        peaks, caps = path[:, 1:], GROWTH**2 * path[:, :-1]
        if not np.count_nonzero(peaks > caps):
            break
        np.minimum(sizes, caps, out=peaks)
    added = accumulate(np.add, np.minimum(sizes[0], caps[0]) * fade) * math.expm1(FADE)
    level = (level * np.expm1(FADE * before) + added) * fade / (np.expm1(FADE * counts) - TINY)
    return np.concatenate((counts[None], level[None], peaks * units))
