"""The order in which a live pool would learn a table of forecasts."""

import numpy as np

from onlinesvc.core import schedule
from onlinesvc.core.types import Floats, Ints


def by_calendar(
    issued: Ints, at: Ints, known: Ints, keys: Ints, outcomes: Floats
) -> tuple[schedule.Schedule, Ints]:
    """The schedule and the horizons. An outcome serves forecasts issued from when it is `known`."""
    times, rounds = np.unique(issued, return_inverse=True)
    delays = np.searchsorted(times, known) - rounds - 1
    timed = schedule.in_rounds(~np.isnan(outcomes), rounds, delays)
    groups, rows = np.arange(timed.rounds).repeat(np.diff(timed.learned)), timed.order
    targets, places = np.unique(at, return_inverse=True)
    return (
        timed._replace(order=rows[np.lexsort((keys[rows], at[rows], groups))]),
        places - np.searchsorted(targets, times[rounds] - (known - at), "right") + 1,
    )
