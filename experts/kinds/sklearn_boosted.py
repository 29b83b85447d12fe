"""A pipeline that ends in LightGBM or XGBoost, whose last step is kept in its native format."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from experts import loading
from experts.notes import Notes, added
from experts.protocol import ModelError

BOOSTERS = ("lightgbm", "xgboost")


class Boosted:
    def __init__(
        self, prepare: Pipeline, booster: bytes, classes: tuple[str, ...], notes: Notes
    ) -> None:
        kind = loading.recognise(booster)
        if kind not in BOOSTERS:
            raise ModelError("the pipeline's last step is neither LightGBM nor XGBoost")
        self._prepare = prepare
        self.last: Any = loading.load(added(kind, booster, notes) if notes else booster, classes)

    def __call__(self, table: Any) -> Any:
        rows = self._transform(table)
        if sparse.issparse(rows):
            return self.last.predict(rows)
        return self.last.advise(dict(zip(self.last.features, rows.T, strict=True)))

    def _transform(self, table: Any) -> Any:
        rows = self._prepare.transform(table)
        if sparse.issparse(rows):
            return sparse.csr_matrix(rows, dtype=np.float64)
        rows = np.asarray(rows)
        return rows if rows.dtype.kind in "OU" else rows.astype(np.float64)
