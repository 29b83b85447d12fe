"""Reading files, and replaying them from the file to the scores."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import Line, rate
from onlinesvc.analysis.backtest import replay
from onlinesvc.analysis.tables import read_table

EXPERTS = 10


def _save(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    outcome = random.normal(50, 10, rows)
    columns = {f"e{i}": outcome + random.normal(0, 2 + i / 5, rows) for i in range(EXPERTS)}
    pl.DataFrame(columns | {"outcome": outcome}).write_csv(path, float_precision=5)


def _read(path: Path) -> None:
    table = read_table(path)
    for name in table.names:
        table.numbers(name)


def _read_by_polars(path: Path) -> None:
    pl.read_csv(path).to_numpy()


def lines() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.csv")
        for rows in (10_000, 100_000, 1_000_000):
            _save(path, rows)
            size = f"{rows:,} rows, {EXPERTS} experts"
            reading = rate(partial(_read, path), rows)
            polars = rate(partial(_read_by_polars, path), rows)
            yield Line(f"read a CSV file, {size}", reading, "rows/s", "polars, unchecked", polars)
            for rule, params in [("hedge at a fixed rate", {"eta": 0.01}), ("hedge", {})]:
                replaying = rate(partial(replay, path, rule="hedge", params=params), rows)
                what = f"read and replay it with {rule}, {size}"
                yield Line(what, replaying, "rows/s", "reading alone", reading)
