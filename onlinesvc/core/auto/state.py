"""What `auto` for numbers remembers: of a pool, of a series, and of a prediction."""

from typing import NamedTuple

import numpy as np

from onlinesvc.core import ridge
from onlinesvc.core.auto import errors, experts
from onlinesvc.core.compiler import jitable
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import Loss
from onlinesvc.core.means import VALUE
from onlinesvc.core.types import Floats

# The parts of a prediction. First, five blends of the advice:
MEAN = 0  # by the prior
MEDIAN = 1  # weighted by the scores, and interpolated
POOLED = 2  # by the pool's ML-Poly
OWN = 3  # by the series' ML-Poly
LEADERS = 4  # by the scores, sharply
# Then what POOLED missed, in scales:
DRIFT = 5  # in all series, lately
BIAS = 6  # in this series
LAST = 7  # in its latest outcome
# And:
OFFSET = 8  # the regression's constant: 1, or less while the series' outcomes are in doubt
SCALE = 9  # how large an error to expect
MEASURED = 10  # 1 if the series' own errors were behind that, and 0 if it had none yet
FITTED = 11  # the regression's prediction
CLOCK = 12  # how many events the pool had learned
CENTRE = 13  # the weighted median with no interpolation: errors and distances are measured from it
PARTS = 14

# The regression's coefficients before any evidence. Its features are MEDIAN - MEAN, POOLED - MEAN,
# OWN - POOLED, LEADERS - MEAN, DRIFT, BIAS, LAST and OFFSET; its target is the outcome - MEAN.
GUESSES = 0.2, 0.5, 0.3, 0.2, 0.0, 0.0, 0.2, 0.0
EXACT = 1e-100  # a scale that counts as none


class Series(NamedTuple):
    errors: errors.Errors  # under percentage loss, as shares of the centre
    regrets: experts.Regrets
    scores: experts.Scores
    fitted_loss: Floats  # a mean, of FITTED
    own_loss: Floats  # a mean, of OWN plus BIAS
    negative: Floats  # 1 once an outcome has been below zero


class Pool(NamedTuple):
    series: Series  # of the events with no key
    regrets: experts.Regrets
    scores: experts.Scores
    credit: Floats  # (experts,): see `outliers`
    ridge: ridge.Ridge
    coverage: Floats  # scales that are added under pinball loss
    events: Floats
    # Means, of:
    wait: Floats  # the events learned between serving one and learning it
    log_scale: Floats
    drift: Floats
    noise: Floats  # the regression's squared error, in scales


def start(prior: Floats, loss: Loss) -> tuple[Pool, Series]:
    regrets, scores = experts.start(len(prior))
    series = Series(errors.start(), regrets, scores, np.zeros(2), np.zeros(2), scalar())
    credit, means = np.zeros_like(prior), np.zeros((4, 2))
    pool = Pool(series, regrets, scores, credit, ridge.start(GUESSES), scalar(), scalar(), *means)
    return pool, series


@jitable
def round_size(pool: Pool) -> float:
    """How many events wait for their outcomes together: on average, each waits for half of them."""
    return float(1 + 2 * pool.wait[VALUE])
