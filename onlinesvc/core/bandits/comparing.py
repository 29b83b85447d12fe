"""Comparing arms in pairs, in a way that holds while they all drift together.

For arms a and b, drawn with probabilities p and q, a decision adds (reward - baseline) q / (p + q)
to a's side if a was drawn, and likewise for b. The difference between the sides has the mean
pq / (p + q) times that between the arms at that moment, whatever the baseline. So it is a
martingale if they are equal. A bet of a share c on each step z multiplies one's wealth by 1 + cz,
whose log is at least cz - (cz)^2 / 2 for a gain, and cz - (-c - ln(1 - c)) z^2 for a loss (Fan,
Grama and Liu, 2015). By Ville's inequality, such wealth seldom grows large at any time.
"""

from typing import NamedTuple

import numpy as np

from onlinesvc.core.bandits.intervals import MISS
from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Bools, Floats

MOST_ARMS = 64  # the state grows with their square
_SPAN = 200.0  # rewards in the baseline
_BETS = 0.6 / 3.0 ** np.arange(8)[:, None]
_STAKES = 0.3 * 0.7 ** np.arange(8)[:, None]  # of each bet; they sum to under 1


class Pairs(NamedTuple):
    """All but the last are (arms, arms), flat, with a row for the arm that was drawn."""

    weights: Floats
    gains: Floats
    rises: Floats  # squares of the gains above 0
    falls: Floats
    baseline: Floats  # (2,): a fading mean reward, and how many it has seen

    @classmethod
    def start(cls, arms: int) -> "Pairs":
        weights, gains, rises, falls = np.zeros((4, arms * arms * (arms <= MOST_ARMS)))
        return cls(weights, gains, rises, falls, np.zeros(2))


@jitable
def count(pairs: Pairs, arm: int, shares: Floats, reward: float) -> None:
    """A share is NaN for an arm that had not joined, and for all in a ticket of release 0.1.0."""
    surplus = reward - pairs.baseline[0]
    squares = pairs.rises if surplus > 0 else pairs.falls
    for other in range(len(shares) if len(pairs.weights) else 0):
        if shares[other] > 0:
            weight, at = shares[other] / (shares[arm] + shares[other]), arm * len(shares) + other
            pairs.weights[at] += weight
            pairs.gains[at] += weight * surplus
            squares[at] += (weight * surplus) ** 2
    pairs.baseline[1] = min(pairs.baseline[1] + 1, _SPAN)
    pairs.baseline[0] += surplus / pairs.baseline[1]


@jitable
def restart(pairs: Pairs) -> None:
    for at in range(len(pairs.weights)):
        pairs.weights[at] = pairs.gains[at] = pairs.rises[at] = pairs.falls[at] = 0.0


def leader_of(arms: Floats, advantages: Floats | None = None) -> int:
    """The arm that a summary's `advantages` are over; else the most drawn, then the best paid."""
    if advantages is not None:
        return int((advantages == 0).all(axis=1).argmax())
    return int(np.lexsort((-np.nan_to_num(arms[:, 2], nan=-np.inf), -arms[:, 0]))[0])


def advantages(pairs: Pairs, arms: Floats, offered: Bools) -> Floats:
    """(arms, 3): each one's mean reward less the leader's, low and high. NaN if they never met.

    Shares need not follow rewards, as in an even split. So an arm leads in place of one that it has
    beaten.
    """
    found = _against(pairs, leader_of(np.where(offered[:, None], arms, -1)), len(arms))
    for _ in range(len(arms)):
        ahead = offered & (found[:, 1] > 0)
        if not ahead.any():
            break
        found = _against(pairs, int(np.where(ahead, found[:, 0], 0).argmax()), len(arms))
    return found


def _against(pairs: Pairs, leader: int, arms: int) -> Floats:
    found = np.full((arms, 3), np.nan)
    found[leader] = 0.0
    if len(pairs.weights):
        weights, gains, rises, falls = (part.reshape(arms, arms) for part in pairs[:4])
        # Both sides estimate the summed pq / (p + q). The arm drawn more often does so better.
        pulls, led = weights.diagonal(), weights[leader, leader]
        met = (weights[:, leader] * pulls + weights[leader] * led) / np.maximum(pulls + led, 0.5)
        ups, downs = rises[:, leader] + falls[leader], falls[:, leader] + rises[leader]
        ahead = gains[:, leader] - gains[leader]
        low, high = ahead - _radius(ups, downs, arms), ahead + _radius(downs, ups, arms)
        ends = np.column_stack((ahead, low, high))
        rivals = (met > 0) & (np.arange(arms) != leader)
        found[rivals] = np.clip(ends[rivals] / met[rivals, None], -1, 1)
    return found


def _radius(gains: Floats, losses: Floats, arms: int) -> Floats:
    """How far chance can carry a sum, from the summed squares of its steps in either direction."""
    costs = _BETS**2 / 2 * gains - (_BETS + np.log1p(-_BETS)) * losses
    reach: Floats = ((np.log(arms / MISS / _STAKES) + costs) / _BETS).min(axis=0)
    return reach
