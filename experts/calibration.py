"""Turn detectors' scores, on any scale, into probabilities that improve with each label.

A score gives two inputs: how unusual it is, and how unusual the recent scores have been. Each is
the asinh of a running z-score. A logistic curve of the two is fitted by online Newton steps, so the
labels decide whether anomalies come alone or in spells.

The state has a row for each detector. Rows are independent: add or remove one with its detector.
"""

import numpy as np

from experts.protocol import Floats

INPUTS = 2  # for each score
SPAN = 50

# The state's columns.
_LARGEST = 0  # the largest size of a score so far
_SCORES = slice(1, 4)  # count, mean and summed squared deviation
_LEVEL = 4  # their exponential average
_LEVELS = slice(5, 8)  # its count, mean and summed squared deviation
_LABELS = 8  # how many were learned
_WEIGHTS = slice(9, 12)  # intercept and slopes
_PRECISION = slice(12, 21)  # 3 x 3
WIDTH = 21

_PRIOR = 10 * np.eye(3)
_LASTING = np.diag([3.0, 3, 20])  # what it fades to: neighbouring rows repeat the second input
_HUGE = 1e150  # its square is finite
_SEE_ROWS = 256  # over these, the product of decays cannot underflow
_LEARN_ROWS = 32  # in one Newton step


def start(detectors: int) -> Floats:
    """The state, (detectors, WIDTH), before any score."""
    state = np.zeros((detectors, WIDTH))
    state[:, _WEIGHTS] = -2, 0, 0
    state[:, _PRECISION] = _PRIOR.ravel()
    return state


def see(state: Floats, scores: Floats, span: float = SPAN) -> tuple[Floats, Floats, Floats]:
    """Take in scores, (rows, detectors), with NaN for asleep. `span` rows, 2 or more, are recent.

    Returns the new state, the inputs to keep for `learn`, (rows, detectors, INPUTS), and the
    probabilities of an anomaly, (rows, detectors). Both are NaN where the score is.
    """
    state = state.copy()
    inputs = np.empty((*scores.shape, INPUTS))
    decay = 1 - 2 / (max(span, 2) + 1)
    for first in range(0, len(scores), _SEE_ROWS):
        rows = slice(first, first + _SEE_ROWS)
        block = scores[rows].clip(-_HUGE, _HUGE)
        tame = _tame(state, block)
        level = _smooth(state, tame, decay)
        now = _standardise(state[:, _SCORES], block, tame)
        lately = _standardise(state[:, _LEVELS], level, level)
        inputs[rows, :, 0] = now
        inputs[rows, :, 1] = np.where(np.isnan(lately), 0 * now, lately)
    return state, inputs, probabilities(state, inputs)


def probabilities(state: Floats, inputs: Floats) -> Floats:
    """Of an anomaly, (rows, detectors). Inputs of 0 stand for an ordinary score."""
    weights = state[:, _WEIGHTS]
    return _sigmoid(weights[:, 0] + np.vecdot(inputs, weights[:, 1:]))


def learn(state: Floats, inputs: Floats, labels: Floats) -> Floats:
    """The state after `labels`, (rows,), 1 for an anomaly and else 0, on what `see` gave."""
    state = state.copy()
    weights, precision = state[:, _WEIGHTS], state[:, _PRECISION].reshape(-1, 3, 3)
    count = state[:, _LABELS]
    awake = ~np.isnan(inputs[..., 0].T)  # (detectors, rows)
    design = np.ones((*awake.shape, 3))
    design[..., 1:] = inputs.transpose(1, 0, 2)
    design[~awake] = 0
    for first in range(0, len(labels), _LEARN_ROWS):
        rows = slice(first, first + _LEARN_ROWS)
        x, y = design[:, rows], labels[rows]
        # Early curvature was measured far from the fit, and would slow it for good: let it fade.
        new = x[..., 0].sum(axis=1)
        count += new
        precision += (_LASTING - precision) * (new / (count + 1000))[:, None, None]
        p = _sigmoid(np.vecdot(x, weights[:, None]))
        # A confident mistake has almost no curvature, and would cause a wild step.
        curvature = np.maximum(p * (1 - p), np.abs(y - p) / 4)
        precision += (x.mT * curvature[:, None]) @ x
        weights += np.linalg.solve(precision, x.mT @ (y - p)[..., None])[..., 0]
    state[:, _PRECISION] = precision.reshape(-1, 9)
    return state


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-20, 20))))


def _tame(state: Floats, scores: Floats) -> Floats:
    """Scores cut to ten times the largest before, so that a wild one cannot ruin the variance.

    The first that is not zero has nothing to be held against, and becomes NaN.
    """
    while True:
        sizes = np.abs(scores)
        largest = np.fmax.accumulate(np.concatenate([state[None, :, _LARGEST], sizes]))
        before = largest[:-1]
        wild = (sizes > 10 * before) & (before > 0)
        if not wild.any():
            state[:, _LARGEST] = largest[-1]
            return np.where((before == 0) & (sizes > 0), np.nan, scores)
        scores = np.where(wild, np.copysign(10 * before, scores), scores)


def _standardise(moments: Floats, values: Floats, taken: Floats) -> Floats:
    """The asinh of each value's z-score among those before and itself. `moments` get `taken`."""
    count, mean, squares = moments.T
    present = ~np.isnan(taken)
    mean = _origin(mean, count, taken)
    steps = np.zeros((3, len(values) + 1, len(count)))
    steps[0, 0], steps[2, 0] = count, squares
    steps[0, 1:] = present
    np.subtract(taken, mean, out=steps[1, 1:], where=present)
    np.square(steps[1, 1:], out=steps[2, 1:])
    counts, sums, squared = steps.cumsum(axis=1)
    shifts = sums / np.maximum(counts, 1)
    squared = np.maximum(squared - sums * shifts, 0)

    gap = values - mean - shifts[:-1]
    moments.T[:] = counts[-1], mean + shifts[-1], squared[-1]
    size = counts[:-1] + 1
    own = gap * (counts[:-1] / size)  # from the mean that includes the value itself
    return np.asarray(np.arcsinh(own / (np.sqrt((squared[:-1] + own * gap) / size) + 1e-300)))


def _smooth(state: Floats, values: Floats, decay: float) -> Floats:
    """The exponential average up to each row, which stands still while a detector sleeps."""
    awake = ~np.isnan(values)
    origin = _origin(state[:, _LEVEL], state[:, _LEVELS.start], values)
    kept = np.where(awake, decay, 1.0).cumprod(axis=0)
    steps = np.where(awake, (values - origin) / kept, 0)
    level = origin + (1 - decay) * kept * steps.cumsum(axis=0)
    state[:, _LEVEL] = level[-1]
    return np.where(awake, level, np.nan)


def _origin(average: Floats, count: Floats, values: Floats) -> Floats:
    """The average so far, or else the first value: measured from it, a flat series is exactly 0."""
    if count.all():
        return average
    first = values[np.isnan(values).argmin(axis=0), np.arange(len(count))]
    return np.where(count > 0, average, np.nan_to_num(first))
