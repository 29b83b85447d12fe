"""How often the outcomes fell inside what was served."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.types import Floats, Settings


class Covered(NamedTuple):
    """Over the events that had both an interval and an outcome. Its ends count as inside."""

    events: int
    share: float
    width: float  # the mean


def central_intervals(settings: Settings, served: Floats, outcomes: Floats) -> dict[float, Covered]:
    """By nominal coverage, rising: a pool's intervals, or its pairs of opposite quantiles."""
    ends = {share: (2 * i + 1, 2 * i + 2) for i, share in enumerate(settings.intervals)}
    columns = {round(level, 9): i for i, level in enumerate(settings.quantiles)}
    for level, high in columns.items():
        if level > 0.5 and (low := columns.get(round(1 - level, 9))) is not None:
            ends[round(2 * level - 1, 9)] = low, high
    return {share: _covered(served[:, a], served[:, b], outcomes) for share, (a, b) in ends.items()}


def _covered(low: Floats, high: Floats, outcomes: Floats) -> Covered:
    known = ~np.isnan(low + outcomes)
    if not known.any():
        return Covered(0, np.nan, np.nan)
    inside = (low <= outcomes) & (outcomes <= high)
    return Covered(int(known.sum()), float(inside[known].mean()), float((high - low)[known].mean()))
