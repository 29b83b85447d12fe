"""What `auto` for numbers learned in release 0.1.0, as parts of today's state.

Each array has a row for each state. The constants of both rules are spelled out here, since a
stored pool must convert the same way whatever becomes of the rule.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Parts = Mapping[str, Floats]

# The old last stage's prior. Its candidates: ML-Poly with a long memory and with a short one, the
# prior's blend, that without outliers, the first without wild advice, and the first plus a mean of
# its residuals over all events, 32, 4 and 1.
SHARES = np.array([3, 3, 4, 6, 4, 2, 2, 2, 2.0])
DOUBTS = np.array([1, 1, 0, 0.0])  # residuals of 0 that each of those means imagined
ABSOLUTE = 0.8  # a mean absolute error over the root mean square


def pool_parts(old: Parts, loss: str) -> dict[str, Floats]:
    """`loss` is the name of the pool's loss."""
    regret, short_regret = np.split(old["blend.bank.regret"], 2, axis=1)
    squares, short_squares = np.split(old["blend.bank.squares"], 2, axis=1)
    shares = _shares(SHARES * _poly(old["blend.top.regret"], old["blend.top.squares"], 3, 100))
    events = old["tally.pool"][:, :1]
    shifts = _shifts(old, "blend.trackers", DOUBTS)
    coverage = _shifts(old, "blend.coverage", 2) if "blend.coverage.sums" in old else 0 * events

    # The two longer means become the bias, and the last residual stays; the one between is split.
    slow, fast = shares[:, 5:] * [1, 1, 0.5, 0], shares[:, 5:] * [0, 0, 0.5, 1]
    bias, last = (_sum(_shares(part) * shifts) for part in (slow, fast))
    series = _series(old["gauge"], regret, squares, bias, last, old["blend.trackers.negatives"])
    keys, log_sizes = old["sizes"][:, :1], old["sizes"][:, 1:]
    usual = ABSOLUTE * np.exp(log_sizes / np.maximum(keys, 1))
    keyed = keys > old["gauge"][:, :1]
    scale = np.maximum(np.where(keyed, usual, series["errors.size"]), 1e-100)

    pooled, none = _sum(shares[:, [0, 4, 5, 6, 7, 8]]), 0 * events
    alone = [shares[:, 3:4], pooled, none, shares[:, 1:2], none, _sum(slow), _sum(fast), none]
    # A key weighed the pool's prediction, its own ML-Poly's, and the first with two corrections.
    trust = _trust(old["shared"], loss)
    # The pool's correction was the same for all keys, so it must stay small beside the largest.
    served = (old["tally.pool"][:, 1:] / np.maximum(events, 1)) ** (0.5 if loss == "square" else 1)
    offset = np.clip(_sum(shares[:, 5:] * shifts) / np.maximum(scale, ABSOLUTE * served), -2, 2)
    kept, own, with_keys = 1 - trust[:, 1:2], trust[:, 1:2], np.hstack(alone)
    with_keys[:, :4] = with_keys[:, :4] * kept + own * [0, 1, 1, 0]
    with_keys[:, 5:] = np.hstack((trust[:, 2:], offset * kept))
    coefficients = np.where(keyed, with_keys, np.hstack(alone))
    # As firmly as so many events would hold them, with features of a third of a scale.
    evidence = np.minimum(events, 500) / 9
    count = np.minimum(events, 16)
    # Scores whose sharp weights are those of the short ML-Poly.
    scores = -np.log(np.maximum(_shares(_poly(short_regret, short_squares)), 1e-9)) / 16
    scores = (scores - np.median(scores, axis=1, keepdims=True)) * count
    parts = {f"series.{name}": part for name, part in series.items()} | _regrets(regret, squares)
    parts |= {
        "series.scores.sums": scores,
        "series.scores.events": count,
        "scores.sums": scores,
        "scores.events": count,
        "ridge.coefficients": coefficients,
        "ridge.products": evidence * np.eye(8).ravel(),
        "ridge.targets": evidence * coefficients,
        "coverage": np.clip(coverage / scale, -2, 2),
        "events": events,
    }
    return {f"method.{name}": part for name, part in parts.items()}


def key_parts(old: Parts, loss: str) -> dict[str, Floats]:
    bias, last = np.split(_shifts(old, "trackers", 1), 2, axis=1)
    regret, squares = old["own.regret"], old["own.squares"]
    parts = _series(old["gauge"], regret, squares, bias, last, old["trackers.negatives"])
    # A key that did better with its own weights, or with its own bias, goes on that way.
    record = old["record"]
    parts["losses"] = np.hstack((record[:, 1:2], record[:, 2:4].min(axis=1, keepdims=True)))
    return {f"method.{name}": part for name, part in parts.items()}


def _series(
    sizes: Floats, regret: Floats, squares: Floats, bias: Floats, last: Floats, negatives: Floats
) -> dict[str, Floats]:
    """`sizes` are a count of events, and the mean and the peak of the squared error."""
    events, size, peak = sizes[:, :1], ABSOLUTE * np.sqrt(sizes[:, 1:2]), np.sqrt(sizes[:, 2:3])
    return _regrets(regret, squares) | {
        "errors.events": events,
        "errors.size": size,
        "errors.peaks": np.hstack((peak, peak)),
        "errors.bias": np.hstack((bias, np.minimum(events, 16))),
        "errors.last": last,
        "negative": np.sign(negatives),
    }


def _regrets(regret: Floats, squares: Floats) -> dict[str, Floats]:
    """The same weights, under today's lead of 1 and damping of 40."""
    return {"regrets.regret": (regret + 0.3) / 2 - 1, "regrets.squares": squares * 4}


def _poly(regret: Floats, squares: Floats, lead: float = 0.3, damping: float = 10) -> Floats:
    return np.maximum(regret + lead, 1e-100) / (squares + damping)


def _shifts(old: Parts, name: str, doubts: Floats | float) -> Floats:
    shifts = old[f"{name}.sums"] / (old[f"{name}.counts"] + doubts + 1e-300)
    return np.clip(shifts, -old[f"{name}.limit"], old[f"{name}.limit"])


def _trust(record: Floats, loss: str) -> Floats:
    """The average key's weights, from a count of events and each candidate's summed loss."""
    losses = record[:, 1:]
    least = losses.min(axis=1, keepdims=True)
    excess = (losses - least) / ((2 if loss == "square" else 1) * least + 1e-9)
    return _shares(np.exp(-np.minimum(record[:, :1], 30) * excess) * [4, 1, 1, 1])


def _shares(weights: Floats) -> Floats:
    return weights / (_sum(weights) + 1e-300)


def _sum(values: Floats) -> Floats:
    summed: Floats = values.sum(axis=1, keepdims=True)
    return summed
