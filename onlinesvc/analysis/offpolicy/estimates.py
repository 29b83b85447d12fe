"""The mean reward of policies: by inverse propensity scores (IPS), self-normalised, doubly robust,
and bounded.

Dudik, Langford and Li (2011), "Doubly robust policy evaluation and learning".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onlinesvc.analysis.offpolicy.log import Log
from onlinesvc.analysis.offpolicy.policies import Policies
from onlinesvc.analysis.offpolicy.rewards import RewardModel
from onlinesvc.core.types import Floats

_Z = 1.96  # every interval is at 95%
_MISS = 0.05
_STAKES = 2.0 ** -np.arange(16)
_FEWEST_DECISIONS = 30  # effective ones
_FEWEST_REWARDS = 10  # effective ones, and as many failures
_UNEVEN = 4.0  # standard errors by which the mean weight may miss 1


class Range(NamedTuple):
    low: float
    high: float


class Estimate(NamedTuple):
    policy: str
    matches: int  # logged decisions that the policy might have made
    effective_sample_size: float
    mean_weight: float  # near 1 if the log could make every choice that the policy makes
    ips: float
    ips_interval: Range  # approximate
    snips: float  # NaN with no matches
    snips_interval: Range  # approximate
    dr: float  # doubly robust; NaN if the log cannot tell on which decisions the policy is covered
    dr_interval: Range  # approximate
    guaranteed_interval: Range
    thin: bool  # too little data for the approximate intervals
    uncovered: bool  # the mean weight is far from 1


def estimate(log: Log, policies: Policies, model: RewardModel) -> list[Estimate]:
    def total(values: Floats) -> Floats:
        sums = np.bincount(policies.owner, values, len(policies.names))
        return sums.astype(np.float64, copy=False)

    size, (low, high), reward = len(log.reward), log.reward_range, log.reward
    counts = 1.0 if log.stands_for is None else log.stands_for / log.stands_for.mean()
    weight = counts * policies.chance / log.probability
    mass, squares, earned = total(weight), total(weight**2), total(weight * reward)
    effective = _ratio(mass**2, squares, 0)

    # As Agresti and Coull do, add two decisions of typical weight at each end of the range.
    # Without them an arm that never paid would be known exactly.
    typical = _ratio(squares, mass, np.nan)
    padded = earned + 2 * typical * (low + high)

    centre = padded / (mass + 4 * typical)
    spread = total((weight * (reward - centre[policies.owner])) ** 2)
    spread += 2 * typical**2 * ((low - centre) ** 2 + (high - centre) ** 2)
    snips = _ratio(earned, mass, np.nan)
    snips_limits = _around(snips, centre, np.sqrt(spread) / (mass + 4 * typical), low, high)

    centre = padded / (size + 4)
    spread = total((weight * reward) ** 2) + 2 * typical**2 * (low**2 + high**2)
    error = np.sqrt(np.maximum(spread / (size + 4) - centre**2, 0) / (size + 4))
    ips_limits = _around(earned / size, centre, error, low, high)

    wins = weight * (reward - low) / (high - low)
    failures = weight * (high - reward) / (high - low)
    floor, slack = (_guaranteed(part, total, log.stands_for) for part in (wins, failures))
    guaranteed = low + (high - low) * np.sort([floor, 1 - slack], axis=0)

    rewards = np.min([_ratio(total(z) ** 2, total(z**2), 0) for z in (wins, failures)], axis=0)
    # To see no reward where the log as a whole would have had many is to know a good deal.
    usual = (np.average(reward, weights=log.stands_for) - low) / (high - low)
    rewards = np.maximum(rewards, effective * min(usual, 1 - usual))
    thin = (effective < _FEWEST_DECISIONS) | (rewards < _FEWEST_REWARDS)
    # The sum of weights varies by about their squares; the typical one allows for those not drawn.
    noise = np.sqrt(np.maximum(squares - mass**2 / size, 0) + 4 * typical**2)
    uncovered = np.abs(mass - size) > _UNEVEN * noise

    sums = [_doubly_robust(log, policies, i, model, counts) for i in range(len(policies.names))]
    dr, covered, spread = np.transpose(sums)
    # Where the weights fall short and the log does not say why, this would be the model's guess.
    dr[~(np.abs(mass - covered) <= _UNEVEN * noise)] = np.nan
    centre = dr.clip(low, high)
    spread += 2 * typical**2 * ((low - centre) ** 2 + (high - centre) ** 2)
    centre = dr + 2 * typical * (low + high - 2 * centre) / (covered + 4)
    dr_limits = _around(dr, centre, np.sqrt(spread) / (covered + 4), low, high)

    columns = (
        policies.names,
        total(np.sign(weight)).astype(np.int64).tolist(),
        effective.tolist(),
        (mass / size).tolist(),
        (earned / size).tolist(),
        _ranges(ips_limits),
        snips.tolist(),
        _ranges(snips_limits),
        dr.tolist(),
        _ranges(dr_limits),
        _ranges(guaranteed),
        thin.tolist(),
        uncovered.tolist(),
    )
    return [Estimate(*row) for row in zip(*columns, strict=True)]


def _doubly_robust(
    log: Log, policies: Policies, index: int, model: RewardModel, counts: Floats | float
) -> tuple[float, float, float]:
    """One policy's value where its arms were on offer; how many decisions that is; and the sum of
    their squared deviations.

    A decision's score is the reward that the model expects of the policy, plus the weighted error
    of the model on the logged arm.
    """
    if policies.shares is None:  # a model that ignores the arm expects the same of any policy
        expected, covered = model.of_any_arm(), np.ones(len(log.arm))
        scores = expected + policies.chance / log.probability * (log.reward - expected)
    elif not (shares := policies.shares(index)):
        return np.nan, 0, 0
    else:
        scores, covered = np.zeros((2, len(log.arm)))
        for arm, offer, chance in shares:
            expected = model.of_arm(arm, offer)
            at = np.flatnonzero(log.arm[offer.decisions] == arm)
            drawn = offer.decisions[at]
            expected[at] += (log.reward[drawn] - expected[at]) / log.probability[drawn]
            scores[offer.decisions] += chance * expected
            covered[offer.decisions] += chance
    if not (size := float(np.sum(counts * covered))):
        return np.nan, 0, 0
    value = float(np.sum(counts * scores)) / size
    return value, size, float(np.sum((counts * (scores - value * covered)) ** 2))


def _guaranteed(values: Floats, total: Callable[[Floats], Floats], count: Floats | None) -> Floats:
    """In a thinned log the mean is a ratio, and the mean count below it is uncertain too."""
    if count is None:
        return _at_least(values, total, _MISS / 2)
    share = count / count.max()
    most = 1 - _at_least(1 - share, lambda parts: parts.sum(keepdims=True), _MISS / 3)
    return np.minimum(_at_least(values * share.mean(), total, _MISS / 3) / most, 1)


def _at_least(values: Floats, total: Callable[[Floats], Floats], miss: float) -> Floats:
    """A lower limit on the mean of values >= 0 that holds under any adaptive logging.

    For each stake c, the product of (1 + c value) / (1 + c mean) lies under a martingale, which
    Ville's inequality limits at all times.
    """
    price, size = np.log(len(_STAKES) / miss), len(values)
    lows = [np.expm1((total(np.log1p(c * values)) - price) / size) / c for c in _STAKES]
    limit: Floats = np.clip(np.max(lows, axis=0), 0, 1)
    return limit


def _around(value: Floats, centre: Floats, error: Floats, low: float, high: float) -> Floats:
    """A normal interval that holds `value`, cut to the reward range; all of that, with no data."""
    lower = np.fmax(np.minimum(centre - _Z * error, value), low)
    upper = np.fmin(np.maximum(centre + _Z * error, value), high)
    return np.clip([lower, upper], low, high)


def _ranges(limits: Floats) -> list[Range]:
    return [Range(*pair) for pair in (limits.T + 0.0).tolist()]  # with no -0


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    ratio: Floats = np.divide(
        above, below, out=np.full(len(above), float(otherwise)), where=below > 0
    )
    return ratio
