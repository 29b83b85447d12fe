"""Expected rewards for the doubly robust estimate, each from earlier decisions alone.

Under adaptive logging a later choice depends on this reward, so folds that mix past and future
would leak it. The log is cut into growing blocks, and each gets a model of those before it: a ridge
regression for all arms, plus one for each arm on what that leaves.
"""

from itertools import pairwise

import numpy as np

from onlinesvc.analysis.offpolicy.features import encode
from onlinesvc.analysis.offpolicy.log import Log, Offer
from onlinesvc.core.types import Floats

_FIRST_BLOCK, _GROWTH = 8, 1.3
# Pairs of penalties, on the slopes and on an arm's own level. The one that has predicted best so
# far is used, so that useless features cost little.
_PENALTIES = ((3, 1), (30, 1), (300, 3), (3000, 10), (1e12, 1), (1e12, 300))
_EFFORT = 5e6  # arms times the cube of the width
_WIDEST = 128
_LARGEST_BLOCK = 1 << 16


class RewardModel:
    def __init__(self, log: Log) -> None:
        size, width = len(log.arm), int(min(np.cbrt(_EFFORT / len(log.arms)), _WIDEST))
        self._range = log.reward_range
        self._actions = np.zeros((1, 0), np.float32)
        if log.actions is not None:
            self._actions = encode(log.actions, np.arange(len(log.actions)), width // 2)
        self._shared = encode(log.context, log.rows, width - self._actions.shape[1])
        self._edges = [0]
        while (edge := self._edges[-1]) < size:
            self._edges.append(min(max(int(edge * _GROWTH), edge + _FIRST_BLOCK), size))
        self._pooled, self._by_arm = self._fit(log)

    def of_arm(self, arm: int, offer: Offer) -> Floats:
        return self._predict(self._by_arm[:, arm], offer)

    def of_any_arm(self) -> Floats:
        """For every decision, what to expect without knowing the arm."""
        return self._predict(self._pooled, Offer(np.arange(len(self._shared)), None))

    def _predict(self, by_block: Floats, offer: Offer) -> Floats:
        expected, shared = np.empty(len(offer.decisions)), 1 + self._shared.shape[1]
        edges = pairwise(offer.decisions.searchsorted(self._edges))
        for slopes, (start, stop) in zip(by_block, edges, strict=True):
            block = self._shared.take(offer.decisions[start:stop], 0)
            expected[start:stop] = slopes[0] + np.einsum("df,f", block, slopes[1:shared])
            if offer.actions is not None:
                expected[start:stop] += self._actions[offer.actions[start:stop]] @ slopes[shared:]
        return expected.clip(*self._range)

    def _fit(self, log: Log) -> tuple[Floats, Floats]:
        """The coefficients for each block: of all arms (blocks, width), and of each."""
        arms, width = len(log.arms), 1 + self._shared.shape[1] + self._actions.shape[1]
        gram, moments = np.zeros((arms, width, width)), np.zeros((arms, width))
        errors, chosen = np.zeros(len(_PENALTIES)), log.chosen_actions()
        pooled, by_arm = [], []
        for start, stop in pairwise(self._edges):
            common, own = zip(*(_ridge(gram, moments, *pair) for pair in _PENALTIES), strict=True)
            pooled.append(common[best := int(errors.argmin())])
            by_arm.append(own[best])
            if stop == len(log.arm):
                break
            # A longer block would teach little more than a sample of it does.
            rows = np.arange(start, stop, 1 + (stop - start) // _LARGEST_BLOCK)
            rows = rows[np.argsort(log.arm[rows], stable=True)]
            x = np.column_stack(
                [np.ones(len(rows)), self._shared[rows], self._actions[chosen[rows]]]
            )
            weighted = x if log.stands_for is None else x * log.stands_for[rows, None]
            y, candidates = log.reward[rows], np.stack(own, -1)
            present, firsts = np.unique(log.arm[rows], return_index=True)
            for arm, ends in zip(present, pairwise([*firsts, len(rows)]), strict=True):
                run = slice(*ends)
                predicted = (x[run] @ candidates[arm]).clip(*self._range)
                errors += weighted[run, 0] @ (predicted - y[run, None]) ** 2
                gram[arm] += weighted[run].T @ x[run]
                moments[arm] += y[run] @ weighted[run]
        return np.array(pooled), np.array(by_arm)


def _ridge(
    gram: Floats, moments: Floats, on_slopes: float, on_level: float
) -> tuple[Floats, Floats]:
    """The coefficients of all arms together, and each arm's, which are shrunk towards them."""
    slopes = [on_slopes] * (moments.shape[1] - 1)
    common = np.linalg.solve(gram.sum(0) + np.diag([1e-9, *slopes]), moments.sum(0))
    left = (moments - gram @ common)[..., None]
    return common, common + np.linalg.solve(gram + np.diag([on_level, *slopes]), left)[..., 0]
