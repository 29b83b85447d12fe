"""What `auto` for numbers learned in release 0.1.0, as parts of today's state.

Each array has a row for each state. The constants of both rules are spelled out here, since a
stored pool must convert the same way whatever becomes of the rule.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Parts = Mapping[str, Floats]

# The old rule mixed nine candidates, with these prior weights:
#   0, 1    ML-Poly with a long memory, and with a short one
#   2, 3    the blend by the experts' prior, and that without outliers
#   4       candidate 0 without wild advice
#   5 to 8  candidate 0 plus a mean of its residuals: of all, and of the last 32, 4 and 1
PRIOR = np.array([3, 3, 4, 6, 4, 2, 2, 2, 2.0])
ZEROS = np.array([1, 1, 0, 0.0])  # how many residuals of 0 each of those means started with
SLOW = np.array([1, 1, 0.5, 0])  # how much of each goes on as a bias, and not as the last residual
ABSOLUTE = 0.8  # a mean absolute error over the root mean square
TINY = 1e-100


def pool_parts(old: Parts, loss: str) -> dict[str, Floats]:
    """`loss` is the name of the pool's loss."""
    regret, short_regret = np.split(old["blend.bank.regret"], 2, axis=1)
    squares, short_squares = np.split(old["blend.bank.squares"], 2, axis=1)
    shares = _shares(PRIOR * _poly(old["blend.top.regret"], old["blend.top.squares"], 3, 100))
    slow, fast = shares[:, 5:] * SLOW, shares[:, 5:] * (1 - SLOW)
    shifts = _shifts(old, "blend.trackers", ZEROS)
    bias, last = _sum(_shares(slow) * shifts), _sum(_shares(fast) * shifts)
    series = _series(old["gauge"], regret, squares, bias, last, old["blend.trackers.negatives"])

    # Today's scores, chosen so that they give the weights of the short ML-Poly.
    events, summed_loss = np.split(old["tally.pool"], 2, axis=1)
    scores = -np.log(np.maximum(_shares(_poly(short_regret, short_squares)), 1e-9)) / 16
    recent = np.minimum(events, 8)
    scores = (scores - np.median(scores, axis=1, keepdims=True)) * recent
    learned = _regrets(regret, squares) | {"scores.sums": scores, "scores.events": recent}

    # In the order of today's features: four blends, then drift, bias, last residual and constant.
    pooled, none = _sum(shares[:, [0, 4, 5, 6, 7, 8]]), np.zeros_like(events)
    blends = np.hstack((shares[:, 3:4], pooled, none, shares[:, 1:2]))
    plain = np.hstack((blends, none, _sum(slow), _sum(fast), none))
    # Keys added their own weights and corrections to that. The pool's correction goes on as drift.
    _, own, key_bias, key_last = np.split(_trust(old["shared"], loss), 4, axis=1)
    drift = _sum(slow) * (1 - key_bias - key_last)
    key_last = key_last + _sum(fast) * (1 - key_bias - key_last)
    with_keys = np.hstack(
        (blends * (1 - own) + own * [0, 1, 1, 0], drift, key_bias, key_last, none)
    )
    keyed_events, log_sizes = np.split(old["sizes"], 2, axis=1)
    keyed = keyed_events > old["gauge"][:, :1]
    coefficients = np.where(keyed, with_keys, plain)

    # A correction was the same for all keys, and now grows with each one's scale: take a large one.
    typical = (summed_loss / np.maximum(events, 1)) ** (0.5 if loss == "square" else 1)
    usual = ABSOLUTE * np.maximum(np.exp(log_sizes / np.maximum(keyed_events, 1)), typical)
    scale = np.where(keyed, usual, series["errors.size"]) + TINY
    shift = _sum(shares[:, 5:] * shifts) / np.where(keyed, drift + TINY, 1)
    coverage = _shifts(old, "blend.coverage", 2) if "blend.coverage.sums" in old else none
    evidence = np.minimum(events, 500) / 40  # kept weak: the old candidates were other features
    parts = {f"series.{name}": part for name, part in (series | learned).items()} | learned
    parts |= {
        "ridge.coefficients": coefficients,
        "ridge.products": evidence * np.eye(8).ravel(),
        "ridge.targets": evidence * coefficients,
        "coverage": np.clip(coverage / scale, -2, 2),
        "drift": np.hstack((np.clip(shift / scale, -2, 2), np.minimum(events, 500))),
        "events": events,
    }
    return {f"method.{name}": part for name, part in parts.items()}


def key_parts(old: Parts, loss: str) -> dict[str, Floats]:
    bias, last = np.split(_shifts(old, "trackers", 1), 2, axis=1)
    regret, squares = old["own.regret"], old["own.squares"]
    parts = _series(old["gauge"], regret, squares, bias, last, old["trackers.negatives"])

    # Each expert's score, from its loss beside the key's over the same events.
    ratio = old["tally.losses"] / (old["tally.charged"] + TINY)
    scores = np.log1p(np.minimum(ratio / (4 if loss == "square" else 2), 100))
    scores -= np.log1p(1 / (4 if loss == "square" else 2))
    events = old["tally.pool"][:, :1]
    kept = np.minimum(events, 1024) / np.maximum(events, 1)
    parts["scores.sums"], parts["scores.events"] = (
        scores * old["tally.counts"] * kept,
        events * kept,
    )

    # A key that did better than the pool goes on alone, with as much correction as it used.
    record, trust = old["record"], _trust(old["record"], loss)
    count, least = record[:, :1], record[:, 2:].min(axis=1, keepdims=True)
    least = least + 0.1 * record[:, 1:2]  # the old rule needed a larger gain than today's to do so
    parts["fitted_loss"] = np.hstack((record[:, 1:2] / (count + TINY), count))
    parts["own_loss"] = np.hstack((least / (count + TINY), count))
    parts["errors.bias"][:, :1] = _sum(_shares(trust[:, 1:])[:, 1:] * np.hstack((bias, last)))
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
    """The same weights under today's lead of 1 and damping of 40. Regrets are half as large now."""
    return {"regrets.regret": (regret + 0.3) / 2 - 1, "regrets.squares": squares * 4}


def _poly(regret: Floats, squares: Floats, lead: float = 0.3, damping: float = 10) -> Floats:
    return np.maximum(regret + lead, TINY) / (squares + damping)


def _shifts(old: Parts, name: str, zeros: Floats | float) -> Floats:
    shifts = old[f"{name}.sums"] / (old[f"{name}.counts"] + zeros + TINY)
    return np.clip(shifts, -old[f"{name}.limit"], old[f"{name}.limit"])


def _trust(record: Floats, loss: str) -> Floats:
    """A key's weights, from a count of events and each candidate's summed loss."""
    losses = record[:, 1:]
    least = losses.min(axis=1, keepdims=True)
    excess = (losses - least) / ((2 if loss == "square" else 1) * least + 1e-9)
    return _shares(np.exp(-np.minimum(record[:, :1], 30) * excess) * [4, 1, 1, 1])


def _shares(weights: Floats) -> Floats:
    return weights / (_sum(weights) + 1e-300)


def _sum(values: Floats) -> Floats:
    summed: Floats = values.sum(axis=1, keepdims=True)
    return summed
