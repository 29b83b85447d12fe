"""Sums over events, the first axis, that forget: each event multiplies the past by `keep`."""

from functools import lru_cache

import numpy as np

from onlinesvc.core.learner import Floats

TINY = 1e-300  # added to a divisor that may be zero


def total(start: Floats, terms: Floats, keep: Floats | None = None) -> Floats:
    """The sum after the last event. `keep` has one entry for each column, or each row of a bank."""
    if len(terms) == 1:
        return (start if keep is None else start * keep) + terms[0]  # type: ignore[no-any-return]
    if keep is None:
        return start + terms.sum(axis=0)  # type: ignore[no-any-return]
    powers = _powers(tuple(keep.flat), len(terms)).reshape(-1, *keep.shape)
    return start * powers[0] + np.einsum("e...,e...->...", powers[1:], terms)  # type: ignore[no-any-return]


def running(start: Floats, terms: Floats, keep: Floats | None = None) -> Floats:
    """The sum before each event and, in one more row, after the last."""
    sums = np.empty_like(terms, shape=(len(terms) + 1, *terms.shape[1:]))
    sums[0], sums[1:] = start, terms
    if keep is None:
        return accumulate(np.add, sums)
    reach = 1
    while reach < len(sums):  # each pass doubles how far back a row has summed
        sums[reach:] += sums[:-reach] * keep**reach
        reach *= 2
    return sums


def accumulate(combine: np.ufunc, rows: Floats) -> Floats:
    """In place. NumPy's own goes column by column, which is slow if the rows are few and long."""
    if len(rows) > 2 and rows[0].size < 256:
        return combine.accumulate(rows, out=rows)
    for row in range(1, len(rows)):
        combine(rows[row - 1], rows[row], out=rows[row])
    return rows


@lru_cache(maxsize=32)
def _powers(keep: tuple[float, ...], events: int) -> Floats:
    powers: Floats = np.array(keep)[:, None] ** np.arange(events, -1, -1)
    powers[powers < 1e-100] = 0  # arithmetic on subnormal numbers is slow
    return powers.T
