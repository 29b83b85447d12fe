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
from onlinesvc.core.types import Bools, Floats

_Z = 1.96  # every interval is at 95%
_MISS = 0.05
_STAKES = 2.0 ** -np.arange(16)
_FEWEST_DECISIONS = 30  # effective ones
_FEWEST_REWARDS = 10  # effective ones, and as many failures
_UNEVEN = 4.0  # standard errors by which the mean weight may miss 1
_MOST_UNCHECKED = 0.2  # and the share by which it then may, for a doubly robust estimate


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
    dr: float  # doubly robust; NaN if it would rest on the model of the reward alone
    dr_interval: Range  # approximate
    guaranteed_interval: Range
    thin: bool  # too little data for the approximate intervals
    uncovered: bool  # the mean weight is far from 1


def estimate(log: Log, policies: Policies, model: RewardModel) -> list[Estimate]:
    weighted = _Weighted(log, policies)
    effective = _ratio(weighted.mass**2, weighted.squares, 0)
    columns = (
        policies.names,
        weighted.total(np.sign(weighted.weight)).astype(np.int64).tolist(),
        effective.tolist(),
        (weighted.mass / weighted.size).tolist(),
        *weighted.ips(),
        *weighted.snips(),
        *weighted.doubly_robust(model),
        weighted.guaranteed(),
        ((effective < _FEWEST_DECISIONS) | weighted.few_rewards(effective)).tolist(),
        weighted.misses(weighted.size).tolist(),
    )
    return [Estimate(*row) for row in zip(*columns, strict=True)]


class _Weighted:
    """A log under the importance weights of some policies. Each result has an entry for each.

    As Agresti and Coull do, an approximate interval adds two decisions of typical weight at each
    end of the reward range. Without them an arm that never paid would be known exactly.
    """

    def __init__(self, log: Log, policies: Policies) -> None:
        self.log, self.policies, self.size = log, policies, len(log.reward)
        self.low, self.high = low, high = log.reward_range
        self.counts = 1.0 if log.stands_for is None else log.stands_for / log.stands_for.mean()
        self.weight = weight = self.counts * policies.chance / log.probability
        self.mass, self.squares = self.total(weight), self.total(weight**2)
        self.typical = _ratio(self.squares, self.mass, np.nan)
        self.earned = self.total(weight * log.reward)
        self.padded = self.earned + 2 * self.typical * (low + high)
        self.wins = weight * (log.reward - low) / (high - low)
        self.failures = weight * (high - log.reward) / (high - low)

    def total(self, values: Floats) -> Floats:
        sums = np.bincount(self.policies.owner, values, len(self.policies.names))
        return sums.astype(np.float64, copy=False)

    def ips(self) -> tuple[list[float], list[Range]]:
        size = self.size + 4
        centre = self.padded / size
        squares = self.total((self.weight * self.log.reward) ** 2) + self._padding(0)
        error = np.sqrt(np.maximum(squares / size - centre**2, 0) / size)
        return self._around(self.earned / self.size, centre, error)

    def snips(self) -> tuple[list[float], list[Range]]:
        mass = self.mass + 4 * self.typical
        centre = self.padded / mass
        deviations = self.weight * (self.log.reward - centre[self.policies.owner])
        error = np.sqrt(self.total(deviations**2) + self._padding(centre)) / mass
        return self._around(_ratio(self.earned, self.mass, np.nan), centre, error)

    def doubly_robust(self, model: RewardModel) -> tuple[list[float], list[Range]]:
        indices = range(len(self.policies.names))
        sums = [_doubly_robust(self.log, self.policies, i, model, self.counts) for i in indices]
        value, covered, squares = np.transpose(sums)
        # The log cannot correct the model on choices that it almost never made. A few such may
        # have any reward, and with many the estimate would be the model's guess.
        unchecked = self.misses(covered) * abs(1 - _ratio(self.mass, covered, 1))
        value[(unchecked > _MOST_UNCHECKED) | (self.mass == 0)] = np.nan
        inside, size = value.clip(self.low, self.high), covered + 4
        towards_middle = (self.low + self.high) / 2 - inside
        centre = value + (4 * self.typical / size + unchecked) * towards_middle
        error = np.sqrt(squares + self._padding(inside)) / size
        # The true value is in the reward range, so clipping to that can only bring it nearer.
        return self._around(inside, centre, error + unchecked * (self.high - self.low) / 2 / _Z)

    def guaranteed(self) -> list[Range]:
        won, lost = (
            _guaranteed(z, self.total, self.log.stands_for) for z in (self.wins, self.failures)
        )
        return _ranges(self.low + (self.high - self.low) * np.sort([won, 1 - lost], axis=0))

    def few_rewards(self, effective: Floats) -> Bools:
        parts = (self.wins, self.failures)
        seen = np.min([_ratio(self.total(z) ** 2, self.total(z**2), 0) for z in parts], axis=0)
        # To see no reward where the log as a whole would have had many is to know a good deal.
        mean = np.average(self.log.reward, weights=self.log.stands_for)
        usual = (mean - self.low) / (self.high - self.low)
        return np.asarray(np.maximum(seen, effective * min(usual, 1 - usual)) < _FEWEST_REWARDS)

    def misses(self, decisions: Floats | int) -> Bools:
        """Whether the weights' sum is too far from the decisions that it should come to."""
        # It varies by about their squares; the typical one allows for those that were not drawn.
        variance = np.maximum(self.squares - self.mass**2 / self.size, 0) + 4 * self.typical**2
        return np.abs(self.mass - decisions) > _UNEVEN * np.sqrt(variance)

    def _padding(self, centre: Floats | float) -> Floats:
        """The squared deviations of the four added decisions."""
        return 2 * self.typical**2 * ((self.low - centre) ** 2 + (self.high - centre) ** 2)

    def _around(
        self, value: Floats, centre: Floats, error: Floats
    ) -> tuple[list[float], list[Range]]:
        """Also a normal interval that holds it, cut to the reward range; all of that, for NaN."""
        lower = np.fmax(np.minimum(centre - _Z * error, value), self.low)
        upper = np.fmin(np.maximum(centre + _Z * error, value), self.high)
        return value.tolist(), _ranges(np.clip([lower, upper], self.low, self.high))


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


def _ranges(limits: Floats) -> list[Range]:
    return [Range(*pair) for pair in (limits.T + 0.0).tolist()]  # with no -0


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    ratio: Floats = np.divide(
        above, below, out=np.full(len(above), float(otherwise)), where=below > 0
    )
    return ratio
