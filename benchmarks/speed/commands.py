"""Whole commands, as a user types them, start-up included."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import Line, rate
from benchmarks.stage import forecasts
from onlinesvc.analysis.tables import write_table


def seconds(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return 1 / rate(partial(subprocess.run, command, check=True, capture_output=True), 1)


def lines() -> Iterator[Line]:
    yield Line("`onlinesvc --help`", seconds("-m", "onlinesvc", "--help"), "s")
    yield Line("Importing the client", seconds("-c", "import onlinesvc; onlinesvc.connect"), "s")
    run, random = partial(seconds, "-m", "onlinesvc"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "table.csv"
        for rows in (1_000, 10_000, 100_000):
            advice, outcomes = forecasts(rows)
            columns = {f"model{number}": column for number, column in enumerate(advice.T)}
            write_table(file, columns | {"outcome": outcomes})
            yield Line(f"`onlinesvc replay`, {rows:,} rows, 10 experts", run("replay", file), "s")
            if rows < 100_000:
                write_table(file, columns | {"outcome": np.where(outcomes > 0, "up", "down")})
                found = run("train", file, "--outcome", "outcome", "--rounds", 100)
                yield Line(f"`onlinesvc train`, gbm, 100 rounds, {rows:,} rows", found, "s")
            log = {"arm": random.choice(list("abcd"), rows), "probability": np.full(rows, 0.25)}
            write_table(file, log | {"reward": random.integers(2, size=rows)})
            yield Line(f"`onlinesvc evaluate`, {rows:,} decisions", run("evaluate", file), "s")
