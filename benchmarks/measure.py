"""What every speed benchmark shares: a line of the table, and a way to time it."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Line(NamedTuple):
    """One measurement. A module of speed benchmarks yields these from `lines()`."""

    what: str
    ours: float
    unit: str  # a rate such as "rounds/s", where more is better, or "ms", "s" or "MB"
    peer: str = ""
    theirs: float | None = None


def rate(work: Callable[[], object], amount: int, repeats: int = 3) -> float:
    """The median of `amount` over the seconds that `work` takes."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return amount / statistics.median(seconds)
