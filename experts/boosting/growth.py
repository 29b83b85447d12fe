"""Growing an alternating decision tree.

Freund and Mason (1999), "The alternating decision tree learning algorithm". Their criterion Z
is a constant minus the gain used here: over both sides of a test, the sum of
(sqrt(W+) - sqrt(W-))^2, where W+ and W- are the weights of the two labels. With more than two
classes, each is boosted against the rest, and all share the tests.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from experts.boosting.rules import ANY, Gap, Rule, Rules, between
from experts.protocol import Floats

BINS = 256
SMOOTHING = 1.0  # added to every weight sum, in rows; keeps the value of a pure node finite

Rows = NDArray[np.intp]


@dataclass
class _Node:
    rows: Rows
    reach: float = np.inf  # no test here has a greater square root of gain


class _Tests:
    """Every test on offer. Each is a bin: a range of a number, one category, or the gaps."""

    def __init__(self, matrix: Floats, categorical: list[bool]) -> None:
        self.bins = np.empty(matrix.shape, np.int32)
        starts = [0]
        for feature, column in enumerate(matrix.T):
            edges = _edges(column[~np.isnan(column)], categorical[feature])
            self.bins[:, feature] = starts[-1] + np.searchsorted(edges, column)
            starts.append(starts[-1] + len(edges) + 1)  # NaN sorts last, into a bin of its own
        self.feature = np.repeat(np.arange(matrix.shape[1]), np.diff(starts))
        self.gap = np.array(starts[1:]) - 1
        self.equals = np.array(categorical)[self.feature]
        self.equals[self.gap] = True
        # A test says yes to the bins from `start` to its own, of those from `first` up to `last`.
        self.first, self.last = np.array(starts)[self.feature], self.gap[self.feature]
        self.last[self.gap] += 1
        self.start = np.where(self.equals, np.arange(starts[-1]), self.first)
        self._ones = np.ones(matrix.size)

    def best(self, rows: Rows, weights: Floats) -> tuple[float, int]:
        """The greatest gain among these rows, and its bin. Weights are (all rows, 2 * outputs)."""
        bins = self.bins.take(rows, axis=0).ravel()
        bounds = np.arange(0, len(bins) + 1, len(self.gap), dtype=np.int32)
        members = csc_array((self._ones[: len(bins)], bins, bounds), (len(self.feature), len(rows)))
        sums = members @ weights.take(rows, axis=0)
        tests = np.flatnonzero(sums @ np.ones(sums.shape[1]) > 0)
        if not len(tests):
            return 0.0, -1
        running = np.zeros((sums.shape[1], len(self.feature) + 1))
        np.cumsum(sums.T, axis=1, out=running[:, 1:])
        yes = running.take(tests + 1, axis=1) - running.take(self.start[tests], axis=1)
        known = running.take(self.last[tests], axis=1) - running.take(self.first[tests], axis=1)
        gains = _gain(yes) + _gain(known - yes)
        return float(gains.max()), int(tests[gains.argmax()])


def grow(
    matrix: Floats, categorical: list[bool], signs: Floats, given: Floats, rounds: int
) -> Rules:
    """Add the best rule `rounds` times. `signs` is (rows, outputs) of +1 and -1.

    `given` are the rows' first weights.
    """
    tests, outputs = _Tests(matrix, categorical), signs.shape[1]
    weights = np.hstack([signs > 0, signs < 0]) * given[:, None]

    def add_node(rows: Rows) -> Floats:
        """The value of a new node, which then reweights its rows."""
        odds = np.log(weights[rows].sum(axis=0) + SMOOTHING)
        value: Floats = (odds[:outputs] - odds[outputs:]) / 2
        weights[rows] *= np.exp(np.concatenate([-value, value]))
        return value

    nodes, rules = [_Node(np.arange(len(matrix)))], []
    root = add_node(nodes[0].rows)
    for _ in range(rounds):
        under, test = _search(nodes, tests, weights)
        if test < 0:
            break
        feature, equals = int(tests.feature[test]), bool(tests.equals[test])
        rows = nodes[under].rows
        bins, column = tests.bins[rows, feature], matrix[:, feature]
        known = bins != tests.gap[feature]
        passes = bins == test if equals else bins <= test
        yes, no = rows[known & passes], rows[known & ~passes]
        gap: Gap = "neither"
        if len(yes) and len(no):
            cut = column[yes[0]] if equals else between(column[yes].max(), column[no].min())
        else:
            yes, no, equals, cut, gap = rows[known], rows[~known], False, ANY, "no"

        before = np.sqrt(weights)
        rules.append([Rule(under, feature, equals, float(cut), gap, add_node(yes), add_node(no))])
        moved = ((np.sqrt(weights) - before) ** 2).sum(axis=1)
        for node in nodes:
            node.reach += np.sqrt(2 * moved[node.rows].sum())
        nodes += [_Node(yes), _Node(no)]
    return Rules(root, rules)


def _search(nodes: list[_Node], tests: _Tests, weights: Floats) -> tuple[int, int]:
    """The best node and test, without a look at nodes that cannot win.

    The root of a gain is a norm of the rows' root weights, so by the triangle inequality it moves
    at most sqrt(2) times as far as they do. Nor can a gain exceed its node's weight.
    """
    best, found, mass = 0.0, (0, -1), weights.sum(axis=1)
    for index, node in sorted(enumerate(nodes), key=lambda pair: -pair[1].reach):
        if node.reach <= best:
            break
        if np.sqrt(mass[node.rows].sum()) > best:
            gain, test = tests.best(node.rows, weights)
            node.reach = np.sqrt(gain)
            if node.reach > best:
                best, found = node.reach, (index, test)
    return found


def _gain(sums: Floats) -> Floats:
    roots = np.sqrt(sums + SMOOTHING)
    gain: Floats = ((roots[: len(sums) // 2] - roots[len(sums) // 2 :]) ** 2).sum(axis=0)
    return gain


def _edges(values: Floats, categorical: bool) -> Floats:
    """The top of each bin. Of many distinct numbers, the rare ones at both ends keep their own."""
    distinct = np.unique(values)
    if categorical or len(distinct) <= BINS:
        return distinct
    ranks = np.sin(np.linspace(0, np.pi / 2, BINS)) ** 2
    edges: Floats = distinct[np.unique(np.rint(ranks * (len(distinct) - 1)).astype(int))]
    return edges
