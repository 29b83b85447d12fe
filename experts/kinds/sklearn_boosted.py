"""A pipeline that ends in LightGBM or XGBoost, whose last step is kept in its native format."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from experts import loading
from experts.notes import Notes, added
from experts.protocol import ModelError

BOOSTERS = ("lightgbm", "xgboost")
ROUNDING = 1e-3  # more than float32 arithmetic moves a prepared value, and less than a bin


class Boosted:
    def __init__(
        self, prepare: Pipeline, booster: bytes, classes: tuple[str, ...], notes: Notes
    ) -> None:
        self._kind = loading.recognise(booster)
        if self._kind not in BOOSTERS:
            raise ModelError("the pipeline's last step is neither LightGBM nor XGBoost")
        self._prepare = prepare
        self.last: Any = loading.load(
            added(self._kind, booster, notes) if notes else booster, classes
        )

    def __call__(self, table: Any) -> Any:
        rows = self._transform(table)
        # XGBoost cuts exactly at prepared training values, and sends those right. Their last bits
        # depend on which steps worked in float32, which nothing records: take the greater.
        if self._kind == "xgboost" and (single := _as_float32(table)) is not None:
            rows = _greater(self._transform(single), rows)
        if sparse.issparse(rows):
            return self.last.predict(rows)
        return self.last.advise(dict(zip(self.last.features, rows.T, strict=True)))

    def _transform(self, table: Any) -> Any:
        rows = self._prepare.transform(table)
        if sparse.issparse(rows):
            return sparse.csr_matrix(rows, dtype=np.float64)
        rows = np.asarray(rows)
        return rows if rows.dtype.kind in "OU" else rows.astype(np.float64)


def _as_float32(table: Any) -> Any:
    """The table with float32 wherever that is exact, if some column was plainly of that dtype."""
    framed = isinstance(table, pd.DataFrame)
    columns = {name: column.to_numpy() for name, column in table.items()} if framed else {0: table}
    exact, plainly = [], False
    for name, values in columns.items():
        if values.dtype == np.float64:
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            if np.array_equal(single, values, equal_nan=True):
                exact.append(name)
                # Fractions such as 0.10000000149 fill the last bits of a float32, and no more.
                plainly |= bool((single[single != single.round()].view(np.uint32) & 0xFF).any())
    if not plainly:
        return None
    return table.astype(dict.fromkeys(exact, np.float32) if framed else np.float32)


def _greater(rows: Any, others: Any) -> Any:
    """`rows`, raised to `others` where the two differ by rounding alone."""
    if sparse.issparse(rows):
        where = rows.tocoo()
        if rows.nnz:
            rows.data = _greater(rows.data, np.asarray(others[where.row, where.col]).ravel())
        return rows
    rows, differ = rows.copy(), (rows != others) & (rows == rows)
    ours, theirs = rows[differ].astype(np.float64), others[differ].astype(np.float64)
    close = np.isclose(ours, theirs, ROUNDING, ROUNDING)
    rows[differ] = np.where(close, np.maximum(ours, theirs), ours)
    return rows
