"""Intervals for a mean reward that hold however the arms were chosen and whenever one looks."""

import numpy as np

from onlinesvc.core.types import Floats

MISS = 0.05  # the chance that an interval ever fails
_TILTS = 2.0 ** np.arange(-11, 4)[:, None]


def interval(rewards: Floats, pulls: Floats) -> tuple[Floats, Floats]:
    """Limits for the expected reward, averaged over the pulls, from sums of rewards in [0, 1]."""
    return _low(rewards, pulls), 1 - _low(pulls - rewards, pulls)


def _low(rewards: Floats, pulls: Floats) -> Floats:
    # For each tilt c, exp(c rewards) / (1 + mean (e^c - 1))^pulls lies under a supermartingale,
    # also if the mean drifts. Ville's inequality limits it at all times; solve that for the mean.
    price = np.log(2 * len(_TILTS) / MISS)
    lows = np.expm1((_TILTS * rewards - price) / np.maximum(pulls, 1)) / np.expm1(_TILTS)
    low: Floats = np.clip(lows.max(axis=0), 0, 1)
    return low
