"""What was known before each decision: its columns in a log, and a matrix for regression."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from onlinesvc.analysis.tables import Table

PREFIX = "feature:"  # as an export names them

_FEATURE_NAME = re.compile(rf"(?is){PREFIX}(.+)|user_feature_\d+")  # the second as Open Bandit does
_CUTS = np.arange(1, 6) / 6  # the quantiles at which a number's effect may step
_COMMON = 5  # rows that a category needs
_MOST_CATEGORIES = 100
_SAMPLE = 20_000  # rows that set the scales
_CELLS = 1 << 22  # that are encoded at once

Matrix = NDArray[np.float32]


def in_columns(table: Table, given: Sequence[str] = ()) -> Table:
    """Other columns are not taken unasked: one that follows from the choice would bias a model."""
    columns = {
        found[1] or name: name for name in table.names if (found := _FEATURE_NAME.fullmatch(name))
    }
    for name in given:
        column = table.match(PREFIX + name) or table.find(name)
        if column not in columns.values():
            columns[column] = column
    return table.with_columns({name: table.column(column) for name, column in columns.items()})


def encode(table: Table, rows: NDArray[np.int64], width: int) -> Matrix:
    """These rows as at most `width` centred columns. No reward has a say in them.

    Numbers are standardised, and get steps too if there is room. Categories and gaps are one-hot.
    If that is too wide, the directions of most variance are kept.
    """
    random = np.random.default_rng(0)
    sample = rows if len(rows) <= _SAMPLE else random.choice(rows, _SAMPLE, replace=False)
    columns = [_Column(table, name, sample) for name in table.names]
    stepped = sum(column.width + len(column.cuts) for column in columns) <= width
    wide = sum(column.width + stepped * len(column.cuts) for column in columns)

    def encoded(some: NDArray[np.int64]) -> Matrix:
        parts = [part for column in columns for part in column.parts(some, stepped)]
        return np.array(parts, np.float32).reshape(wide, len(some)).T

    step = _CELLS // (wide + 1)
    centre = (seen := encoded(random.permutation(sample)[: 4 * step])).mean(0)
    basis = _principal(seen - centre, width) if wide > width else None
    matrix = np.empty((len(rows), min(wide, width)), np.float32)
    for start in range(0, len(rows), step):
        block = encoded(rows[start : start + step]) - centre
        matrix[start : start + step] = block if basis is None else block @ basis
    return matrix


class _Column:
    def __init__(self, table: Table, name: str, sample: NDArray[np.int64]) -> None:
        self.numbers, self.cuts = None, np.zeros(0)
        if table.kind(name) == "number":
            self.numbers = np.clip(table.readable_numbers(name), -1e100, 1e100)
            self.codes = np.isnan(self.numbers) - 1  # a gap is its one category
            known = np.append(self.numbers[sample][self.codes[sample] < 0], [])
            known = known if len(known) else np.zeros(1)
            self.low, self.high = np.quantile(known, [0.001, 0.999], method="nearest")
            known = known.clip(self.low, self.high)
            self.mean, self.spread = known.mean(), known.std() or 1.0
            cuts = np.unique(np.quantile(known, _CUTS, method="lower"))
            self.cuts = cuts[cuts < self.high]
        else:
            self.codes = table.codes(name, keep_na=True)[0]
        counts = np.bincount(self.codes[sample] + 1)[1:]
        commonest = np.argsort(-counts, stable=True)[:_MOST_CATEGORIES]
        self.categories = commonest[counts[commonest] >= _COMMON]
        self.width = len(self.categories) + (self.numbers is not None)

    def parts(self, rows: NDArray[np.int64], stepped: bool) -> Iterator[NDArray[np.generic]]:
        if len(self.categories):
            yield from self.codes[rows] == self.categories[:, None]
        if self.numbers is not None:
            values = self.numbers[rows].clip(self.low, self.high)
            yield np.where(np.isnan(values), 0, (values - self.mean) / self.spread)
            yield from values > self.cuts[:, None] if stepped else ()


def _principal(centred: Matrix, width: int) -> Matrix:
    """An orthonormal basis near the leading principal components, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], width), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0].astype(np.float32)
    return basis
