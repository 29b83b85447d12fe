"""Bayesian logistic models of each arm's reward, learned by assumed density filtering.

Each weight has a normal posterior, as in Graepel, Candela, Borchert and Herbrich (2010), "Web-scale
Bayesian click-through rate prediction". A state holds how much of the prior's variance has been
*explained*, so a blank is all zeros and new slots or arms are appended as such.
"""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits.context.inputs import Inputs, sizes
from onlinesvc.core.compiler import jitable, reduction
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import add, clip, dot

PLAIN = 0  # reads no features; it is only the measure of the others
RIVAL = 1  # small effects; what favours one arm counts against the others
SHARED = 2  # what raises one arm's reward raises them all
LINEAR = 3  # large effects
CORRELATED = 4  # with a full covariance, for features that go together
CROSSED = 5  # of products, for features that matter only together
MODELS = 6

# Prior variances, in log odds:
BASE, ARM = 4.0, 0.25  # of the base rate, and of an arm's difference from it
EFFECTS = 0.0, 1.5, 1.0, 8.0, 16.0, 12.0  # by model: of all features, or all products, together
SINGLE = 8.0  # in CROSSED, of the features themselves
SHARING = 0.8  # the part of an update that SHARED carries over to the other arms
EXTREME = 12.0  # log odds beyond which a prediction is no surer


class Model(NamedTuple):
    base: Floats  # (2,): the log odds common to all arms, and its explained share
    weights: Floats  # (arms, inputs), flat
    explained: Floats  # likewise; in CORRELATED, each arm's lower triangle


class Models(NamedTuple):
    plain: Model
    rival: Model
    shared: Model
    linear: Model
    correlated: Model
    crossed: Model

    @classmethod
    def start(cls, arms: int, slots: int) -> "Models":
        wide, narrow, products = sizes(slots)
        lengths = (1, 1), (wide, wide), (wide, wide), (wide, wide), (narrow, products)
        each = (*lengths, (products, products))
        return cls._make(Model(np.zeros(2), *(np.zeros(arms * n) for n in two)) for two in each)


class Outcome(NamedTuple):
    reward: float
    precision: float  # 1 for rewards of 0 or 1, and more for rewards that vary less


@jitable
def prepare(kind: int, inputs: Inputs, features: float, prior: Floats, terms: Floats) -> Floats:
    """Return a model's inputs. Write their weights' `prior` variances, and for `estimate` what each
    explained entry takes off the variance. The last entry of `terms` is that variance at first.
    """
    x = inputs.wide[:1] if kind == PLAIN else inputs.wide
    x = inputs.narrow if kind == CORRELATED else inputs.crossed if kind == CROSSED else x
    each = EFFECTS[kind] / (features * features if kind == CROSSED else features)
    for j in range(len(x)):
        prior[j] = each
    for i in range(len(inputs.narrow) if kind == CROSSED else 0):
        prior[i * (i + 1) // 2] = SINGLE / features
    prior[0] = ARM
    terms[-1] = _weighted_squares(x, prior, terms)
    if kind == CORRELATED:
        start, mixed = 0, 2 * math.sqrt(ARM * each)
        for i in range(len(x)):
            for j in range(i + 1):
                terms[start + j] = 2 * each * inputs.products[start + j]
            terms[start], terms[start + i] = mixed * x[i], prior[i] * x[i] * x[i]
            start += i + 1
    return x


@jitable
def estimate(model: Model, arm: int, arms: int, x: Floats, terms: Floats) -> tuple[float, float]:
    """The mean and the variance of the arm's log odds."""
    explained = dot(_row(model.explained, arm, arms), terms)
    mean = model.base[0] + dot(_row(model.weights, arm, arms), x)
    return mean, max(terms[-1] - explained, 1e-9)


@jitable
def learn(
    model: Model,
    kind: int,
    arm: int,
    arms: int,
    x: Floats,
    prior: Floats,
    terms: Floats,
    outcome: Outcome,
) -> float:
    """Returns the log odds that it had predicted. It uses `terms` as space to work in."""
    mean, variance = estimate(model, arm, arms, x, terms)
    odds, step, gain = learn_base(model.base, mean, variance, outcome)
    explained, direction = _row(model.explained, arm, arms), terms[: len(x)]
    if kind == CORRELATED:
        _correlate(explained, x, prior, direction, gain)
    else:
        for j in range(len(x)):
            direction[j] = prior[j] * (1 - explained[j]) * x[j]
            explained[j] += gain * direction[j] * (1 - explained[j]) * x[j]
    add(_row(model.weights, arm, arms), direction, step)
    if kind in (RIVAL, SHARED):
        carried = SHARING if kind == SHARED else -1 / max(arms - 1, 1)
        for other in range(arms):
            if other != arm:
                add(_row(model.weights, other, arms)[1:], direction[1:], carried * step)
    return odds


@jitable
def learn_base(
    base: Floats, mean: float, variance: float, outcome: Outcome
) -> tuple[float, float, float]:
    """Returns the log odds as predicted, and the step and the gain by which
    other weights' means and variances move.
    """
    own = BASE * (1 - base[1])
    damping = 1 / math.sqrt(1 + math.pi * (variance + own) / 8)
    odds = clip(damping * mean, EXTREME)
    chance = 1 / (1 + math.exp(-odds))
    curvature = damping * damping * chance * (1 - chance)
    weight = outcome.precision / (1 + (outcome.precision - 1) * curvature * (variance + own))
    step, gain = weight * damping * (outcome.reward - chance), weight * curvature
    base[0] += step * own
    base[1] += gain * own * (1 - base[1])
    return odds, step, gain


@jitable
def fade(model: Model, weights: float, explained: float) -> None:
    """Keep these shares of what it has learned."""
    model.base[1] *= explained
    for j in range(len(model.weights)):
        model.weights[j] *= weights
    for j in range(len(model.explained)):
        model.explained[j] *= explained


@reduction
def _correlate(explained: Floats, x: Floats, prior: Floats, direction: Floats, gain: float) -> None:
    """Write `direction`, the covariance times `x`. Update the covariance, in prior deviations."""
    scaled, start = np.empty(len(x)), 0
    for i in range(len(x)):
        row, known = explained[start : start + i + 1], 0.0
        scaled[i] = math.sqrt(prior[i]) * x[i]
        for j in range(i):
            known += row[j] * scaled[j]
            direction[j] -= row[j] * scaled[i]
        direction[i], start = (1 - row[i]) * scaled[i] - known, start + i + 1
    start = 0
    for i in range(len(x)):
        add(explained[start : start + i + 1], direction, gain * direction[i])
        start += i + 1
    for i in range(len(x)):
        direction[i] *= math.sqrt(prior[i])


@reduction
def _weighted_squares(x: Floats, prior: Floats, squares: Floats) -> float:
    summed = 0.0
    for j in range(len(x)):
        squares[j] = prior[j] * x[j] * x[j]
        summed += squares[j]
    return summed


@jitable
def _row(flat: Floats, arm: int, arms: int) -> Floats:
    length = len(flat) // arms
    return flat[arm * length : (arm + 1) * length]
