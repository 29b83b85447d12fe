"""Policies to judge: the probability that each gives to the logged arms, and to the others."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis.offpolicy.log import Log, Offer
from onlinesvc.core.types import Floats, Ints
from onlinesvc.errors import InvalidInput, hint

_SLACK = 0.011  # three thirds, typed as 0.33
_MOST_PAIRS = 200_000_000  # of a decision and a fixed arm, for which a reward is predicted


class Share(NamedTuple):
    """Where a policy may choose one arm, and with what probability."""

    arm: int
    offer: Offer
    chance: Floats | float


class Policies(NamedTuple):
    """Policies that never share a decision, so that one pass over the log judges them all."""

    names: list[str]
    owner: Ints  # (decisions,): the one policy that might have made each
    chance: Floats  # (decisions,): the probability that it would have
    shares: Callable[[int], list[Share]] | None = None  # of each, unless only `chance` is known
    notes: Sequence[str] = ()


def logged(log: Log) -> Policies:
    return _single("as logged", log.probability)


def each_arm(log: Log) -> Policies:
    commonest = np.argsort(-np.bincount(log.arm, minlength=len(log.arms)), stable=True)
    most = max(_MOST_PAIRS // len(log.arm), 1)
    modelled, notes = set(commonest[:most].tolist()), []
    if most < len(log.arms):
        notes.append(f"Only the {most:,} commonest arms get a doubly robust estimate unasked.")

    def shares(arm: int) -> list[Share]:
        return [Share(arm, log.offer(arm), 1.0)] if arm in modelled else []

    names = [f"always {arm}" for arm in log.arms]
    return Policies(names, log.arm, np.ones(len(log.arm)), shares, notes)


def from_shares(log: Log, name: str, shares: list[Share]) -> Policies:
    chance = np.zeros(len(log.arm))
    for share in shares:
        decisions = share.offer.decisions
        chance[decisions] += share.chance * (log.arm[decisions] == share.arm)
    return _single(name, chance)._replace(shares=lambda _: shares)


def fixed(log: Log, text: str) -> Policies:
    """One arm's name, or probabilities such as `short=0.7,long=0.3`."""
    if text in log.arms or "=" not in text:
        arm = _index(log, text)
        return from_shares(log, f"always {text}", [Share(arm, log.offer(arm), 1.0)])
    shares: dict[int, float] = {}
    for part in text.split(","):
        name, _, number = part.rpartition("=")
        try:
            share = float(number)
        except ValueError:
            share = math.nan
        if not name or not 0 <= share <= 1:
            raise InvalidInput(f'policy "{text}": "{part}" must be ARM=P, with P from 0 to 1')
        if (arm := _index(log, name.strip())) in shares:
            raise InvalidInput(f'policy "{text}" names the arm "{log.arms[arm]}" twice')
        shares[arm] = share
    total = sum(shares.values())
    if abs(total - 1) > _SLACK:
        raise InvalidInput(f'policy "{text}": the probabilities must sum to 1, not {total:g}')
    return from_shares(log, text, [Share(a, log.offer(a), p / total) for a, p in shares.items()])


def from_arms(log: Log, column: str) -> Policies:
    """A column of the arms that the policy would have chosen."""
    column = log.table.find(column)
    codes, names = log.table.codes(column, keep_na=True)
    log.table.refuse(column, (codes < 0) & _used(log), "must name the policy's arm")
    index = {arm: position for position, arm in enumerate(log.arms)}
    names = identity.spelled_as(index, names)
    chosen = np.array([index.get(name, -1) for name in names])[codes[log.rows]]
    if (chosen < 0).all():
        raise InvalidInput(
            f'{log.table.source}: column "{column}" names none of the logged arms; '
            "for a column of probabilities use --policy-probability"
        )
    offers = {arm: log.offer(arm) for arm in np.unique(chosen[chosen >= 0]).tolist()}
    shares = [Share(a, one.take(chosen[one.decisions] == a), 1.0) for a, one in offers.items()]
    return from_shares(log, column, shares)


def from_probabilities(log: Log, column: str) -> Policies:
    """A column of the probabilities that the policy gives to the logged arms."""
    column = log.table.find(column)
    chance = log.table.numbers(column)
    wrong = ~((chance >= 0) & (chance <= 1)) & _used(log)
    log.table.refuse(column, wrong, "must be the policy's probability of the arm, from 0 to 1")
    return _single(column, chance[log.rows])


def _single(name: str, chance: Floats) -> Policies:
    return Policies([name], np.zeros(len(chance), np.int64), chance)


def _used(log: Log) -> np.typing.NDArray[np.bool_]:
    used = np.zeros(len(log.table), np.bool_)
    used[log.rows] = True
    return used


def _index(log: Log, arm: str) -> int:
    [arm] = identity.spelled_as(log.arms, [arm])
    if arm not in log.arms:
        raise InvalidInput(
            f'{log.table.source} never chose the arm "{arm}"{hint(arm, log.arms)}, '
            "so it cannot judge a policy that does"
        )
    return log.arms.index(arm)
