"""Two records of how well each expert does, and the weights that follow from them.

An error is a prediction less the outcome, in scales, so the constants mean the same for any data.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.elementary import exp, log
from onlinesvc.core.forms import scalar
from onlinesvc.core.losses import SQUARE, Loss
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import clip

CLIP = 2.0  # scales: a larger error teaches no more than this
LEAD, DAMPING = 1.0, 40.0  # added to ML-Poly's sums, so that a young one stays near the prior
WORST = 100.0  # the largest cost in a score, so that one glitch is soon made up for
BORROWED = 4.0  # events' worth of the pool's scores in those of a series
SHUT_OUT = 2.7  # a mean score that leaves no weight: under squared loss, errors of about 9 scales
RATE = 2.0  # twice the usual error then leaves an expert two fifths of the usual weight


class Regrets(NamedTuple):
    """ML-Poly's. It finds the best mix, in which a poor expert may offset another."""

    regret: Floats  # (experts,)
    squares: Floats  # (experts,)


class Scores(NamedTuple):
    """Each expert's own loss, on a log scale. It finds a far better expert within a few events."""

    sums: Floats  # (experts,): less the centre's, so that a sleeper's or a joiner's is neutral
    events: Floats  # their summed weight


def start(experts: int) -> tuple[Regrets, Scores]:
    return Regrets(*np.zeros((2, experts))), Scores(np.zeros(experts), scalar())


@jitable
def poly_weights(state: Regrets, prior: Floats, weights: Floats) -> None:
    """Not normalised. If no expert has any regret, the steadiest have the most weight."""
    for i in range(len(weights)):
        regret = state.regret[i] + LEAD
        weights[i] = prior[i] * (regret if regret > 1e-30 else 1e-30) / (state.squares[i] + DAMPING)


@jitable
def add_regrets(
    state: Regrets, errors: Floats, awake: Floats, ours: float, gradient: float, keep: float
) -> None:
    """`ours` is the error of the blend, and `gradient` the loss's slope times its weight."""
    for i in range(len(errors)):
        regret = awake[i] * gradient * clip(ours - errors[i], CLIP)
        state.regret[i] = keep * state.regret[i] + regret
        state.squares[i] = keep * state.squares[i] + regret * regret


@jitable
def score_factors(pool: Scores, series: Scores, factors: Floats, eligible: Floats) -> None:
    """Write exponential weights, before the prior, and how far each expert is eligible at all.

    One that is far off both in this series and lately in the pool is not, even for the mean.
    """
    per_pooled, per_own = 1 / (pool.events[0] + 1), 1 / (series.events[0] + BORROWED)
    for i in range(len(factors)):
        pooled = per_pooled * pool.sums[i]
        own = per_own * (series.sums[i] + BORROWED * pooled)
        factors[i] = exp(-RATE * own)
        margin = 3 * (SHUT_OUT - (own if own < pooled else pooled))
        eligible[i] = 1.0 if margin > 1 else margin if margin > 1e-100 else 1e-100


@jitable
def score(loss: Loss, error: float) -> float:
    half = error / 2
    cost = half * half if loss.kind == SQUARE else abs(half) * side_cost(loss, error)
    return log(1 + (cost if cost < WORST else WORST))


@jitable
def add_scores(state: Scores, scores: Floats, weight: float, keep: float) -> None:
    state.events[0] = keep * state.events[0] + weight
    for i in range(len(scores)):
        state.sums[i] = keep * state.sums[i] + weight * scores[i]


@jitable
def slope(loss: Loss, error: float) -> float:
    """The loss's, scaled to be about 1 at an error of one scale."""
    return clip(error, CLIP) if loss.kind == SQUARE else np.sign(error) * side_cost(loss, error)


@jitable
def side_cost(loss: Loss, error: float) -> float:
    """What an error on this side costs, beside absolute loss."""
    return 2 * (1 - loss.quantile if error > 0 else loss.quantile)
