"""A sum of nested yes-or-no rules: an alternating tree, or any list of small decision trees.

Node 0 is the root. Rule r hangs under an earlier node, and adds the nodes 2r + 1 (yes) and
2r + 2 (no). A row's score is the sum of the values of all the nodes that it reaches.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experts.protocol import Floats

CELLS = 1 << 17  # rules times rows in one step, which then stays in the processor's cache
ANY = float(np.finfo(float).max)  # the cut of a test that only tells a value from a gap

Gap = Literal["yes", "no", "neither"]  # where a missing value goes


class Rule(NamedTuple):
    under: int  # a node
    feature: int
    equals: bool  # the test is `x == cut`, or else `x <= cut`
    cut: float
    gap: Gap
    yes: Floats  # (outputs,)
    no: Floats


class Rules:
    """Rounds of rules, scored a whole level of depth at a time."""

    def __init__(self, root: Floats, rounds: Iterable[Sequence[Rule]]) -> None:
        self.root, self.by_round = root, list(rounds)
        self.rules = [rule for rules in self.by_round for rule in rules]
        self._plans: dict[tuple[int, int | None], _Plan] = {}

    @property
    def rounds(self) -> int:
        return len(self.by_round)

    @property
    def used(self) -> list[int]:
        """The features that some rule tests."""
        return sorted({rule.feature for rule in self.rules})

    def first(self, rounds: int) -> "Rules":
        return Rules(self.root, self.by_round[:rounds])

    def score(self, matrix: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """The sum (rows, outputs) of the rounds from `start` to `stop`. The root is in round 0."""
        plan = self._plan(start, stop)
        scores = np.zeros((len(matrix), len(self.root)))
        if len(plan.order):
            step = max(CELLS // len(plan.order), 32)
            for row in range(0, len(matrix), step):
                reached = plan.reached(matrix[row : row + step])
                scores[row : row + step] = reached.T.astype(np.float64) @ plan.values
        return scores if start else scores + self.root

    def reached(self, row: Floats) -> list[int]:
        """The nodes below the root that one row reaches."""
        plan = self._plan(0, None)
        nodes = 2 * plan.order[:, None] + [1, 2]
        return sorted(nodes.ravel()[plan.reached(row[None])[:, 0]].tolist())

    def _plan(self, start: int, stop: int | None) -> "_Plan":
        if (start, stop) not in self._plans:
            begin, end = (sum(map(len, self.by_round[:edge])) for edge in (start, stop))
            self._plans[start, stop] = _Plan(self.rules[:end], begin, len(self.root))
        return self._plans[start, stop]


class _Plan:
    """The rules from `begin` on, and those above them, as arrays in order of depth."""

    def __init__(self, rules: Sequence[Rule], begin: int, outputs: int) -> None:
        above = [(rule.under - 1) // 2 for rule in rules]  # -1 for the root
        depth, needed = np.zeros(len(rules) + 1, int), np.arange(len(rules) + 1) >= begin
        for index, parent in enumerate(above):
            depth[index] = depth[parent] + 1
        for index in reversed(range(len(rules))):
            needed[above[index]] |= needed[index]
        self.order = np.flatnonzero(needed[:-1])
        self.order = self.order[np.argsort(depth[self.order], kind="stable")]
        place = {index: place for place, index in enumerate(self.order.tolist())}
        rules = [rules[index] for index in place]

        self.feature = np.array([rule.feature for rule in rules], int)
        self.high = np.array([rule.cut for rule in rules])[:, None]
        self.equals = np.flatnonzero([rule.equals for rule in rules])
        gaps = [(rule.gap == "yes", rule.gap == "no") for rule in rules]
        self.gap = np.array(gaps, bool).reshape(-1, 2, 1)
        self.values = np.array([(rule.yes, rule.no) for rule in rules]).reshape(-1, outputs)
        self.values[np.repeat(self.order < begin, 2)] = 0
        parents = [2 * place.get((r.under - 1) // 2, 0) + (r.under - 1) % 2 for r in rules]
        edges = [*(np.flatnonzero(np.diff(depth[self.order])) + 1), len(rules)]
        self.levels = [(slice(a, b), np.array(parents[a:b])) for a, b in pairwise(edges)]

    def reached(self, matrix: Floats) -> NDArray[np.bool_]:
        """Whether each row reaches each node: (2 * rules, rows)."""
        tested = matrix.T[self.feature]
        sides = np.empty((len(tested), 2, len(matrix)), bool)
        np.less_equal(tested, self.high, out=sides[:, 0])
        np.greater(tested, self.high, out=sides[:, 1])
        if len(self.equals):
            below = tested[self.equals] < self.high[self.equals]
            sides[self.equals] ^= below[:, None]  # moves a lower code from yes to no
        if (gaps := np.isnan(tested)).any():
            sides |= gaps[:, None] & self.gap
        nodes = sides.reshape(-1, len(matrix))
        for level, parents in self.levels:
            sides[level] &= nodes[parents][:, None]
        return nodes


def between(low: float, high: float) -> float:
    """A short decimal near the middle of two values, which `<=` tells apart."""
    middle, slack = low / 2 + high / 2, high / 100 - low / 100
    for digits in range(17):
        cut = float(f"{middle:.{digits}e}")
        if low <= cut < high and abs(cut - middle) <= slack:
            return cut
    return float(low)
