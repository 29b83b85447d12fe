"""Policies to judge. Each is reduced to the probability that it gives to every logged choice."""

import math
from typing import NamedTuple

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis.offpolicy.log import Floats, Ints, Log, refuse
from onlinesvc.errors import InvalidInput, hint

_SLACK = 0.011  # three thirds, typed as 0.33


class Policies(NamedTuple):
    """Policies that never share a decision, so that one pass over the log judges them all."""

    names: list[str]
    owner: Ints  # (decisions,): the one policy that might have made each
    chance: Floats  # (decisions,): the probability that it would have


def logged(log: Log) -> Policies:
    return _single("as logged", log.probability)


def each_arm(log: Log) -> Policies:
    return Policies([f"always {arm}" for arm in log.arms], log.arm, np.ones(len(log.arm)))


def fixed(log: Log, text: str) -> Policies:
    """One arm's name, or probabilities such as `short=0.7,long=0.3`."""
    if text in log.arms or "=" not in text:
        return _single(f"always {text}", (log.arm == _index(log, text)).astype(np.float64))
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
    by_arm = np.bincount(list(shares), list(shares.values()), len(log.arms)) / total
    return _single(text, by_arm[log.arm])


def from_arms(log: Log, column: str) -> Policies:
    """A column of the arms that the policy would have chosen."""
    column = log.table.find(column)
    codes, names = log.table.codes(column, keep_na=True)
    refuse(log.table, column, (codes < 0) & _used(log), "must name the policy's arm")
    index = {arm: position for position, arm in enumerate(log.arms)}
    names = identity.spelled_as(index, names)
    chosen = np.array([index.get(name, -1) for name in names])[codes[log.rows]]
    if (chosen < 0).all():
        raise InvalidInput(
            f'{log.table.source}: column "{column}" names none of the logged arms; '
            "for a column of probabilities use --policy-probability"
        )
    return _single(column, (chosen == log.arm).astype(np.float64))


def from_probabilities(log: Log, column: str) -> Policies:
    """A column of the probabilities that the policy gives to the logged arms."""
    column = log.table.find(column)
    chance = log.table.numbers(column)
    wrong = ~((chance >= 0) & (chance <= 1)) & _used(log)
    refuse(log.table, column, wrong, "must be the policy's probability of the arm, from 0 to 1")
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
