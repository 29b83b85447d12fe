"""What `auto` for quantiles remembers: of a pool, of a series, and of a prediction."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import Loss
from onlinesvc.core.pace import Pace
from onlinesvc.core.types import Floats

# The parts of a prediction:
CENTRE = 0  # the middle of the median advice
SCALE = 1  # how far from that advice may well be
STRETCH = 2  # the factor on the blend's width
CLOCK = 3
PARTS = 4
EXACT = 1e-100  # a scale that counts as none


class Series(NamedTuple):
    regret: Floats  # (experts,): fading, in scales
    error: Floats  # a mean, of how far outcomes were from the centre
    negative: Floats  # 1 once an outcome has been below zero


class Coverage(NamedTuple):
    events: Floats
    below: Floats  # (levels,): outcomes at or below what was served


class Key(NamedTuple):
    series: Series
    coverage: Coverage


class Pool(NamedTuple):
    series: Series  # of the events with no key
    coverage: Coverage
    regret: Floats  # (experts,): fading, in scales
    squares: Floats  # (experts,): the same of squared regrets
    scores: Floats  # (experts,): fading means of the log of each one's loss over the pool's
    credit: Floats  # (experts,): see `auto.outliers`
    stretch: Floats  # the log of the factor on the blend's width
    pace: Pace


def start(prior: Floats, loss: Loss) -> tuple[Pool, Key]:
    blank = np.zeros_like(prior)
    key = Key(Series(blank, np.zeros(2), scalar()), Coverage(scalar(), np.zeros_like(loss.levels)))
    return Pool(*key, blank, blank, blank, blank, scalar(), Pace.start()), key
