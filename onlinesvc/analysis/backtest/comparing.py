"""The blend against what a user would do without it: overall, by horizon and by series."""

from typing import Any, NamedTuple

import numpy as np

from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.tables import times
from onlinesvc.core.losses import loss_values
from onlinesvc.core.types import Floats, Ints, Settings

MEAN, MEDIAN = "plain mean", "median"
HEADLINE_SHARE = 0.75  # of the events, which a rival must have forecast to be in the verdict
# The 97.5% points of Student's t, from one degree of freedom up. SciPy is slow to import.
_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201)
_CELLS = 1 << 16  # in a block, so that it fits the processor's cache


class MeanLosses(NamedTuple):
    """Of the blend and of what it is compared with, over the same events."""

    events: int
    blend: float
    other: float


class Comparison(NamedTuple):
    """On the events where both have a loss."""

    name: str
    total: MeanLosses
    interval: tuple[float, float] | None  # 95%, of the blend's loss over the other's
    horizons: dict[str, MeanLosses]
    series: dict[str, MeanLosses]

    @property
    def beyond_noise(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 1 <= self.interval[1]

    @property
    def series_ratio(self) -> float | None:
        """The geometric mean of the series' ratios of losses, in which all sizes count alike."""
        ratios = [p.blend / p.other for p in self.series.values() if p.blend > 0 < p.other]
        return float(np.exp(np.log(ratios).mean())) if ratios else None

    @property
    def series_worse(self) -> int:
        return sum(part.blend > part.other * (1 + 1e-9) for part in self.series.values())

    def to_dict(self) -> dict[str, Any]:
        return {
            "against": self.name,
            **self.total._asdict(),
            "ratio_interval": self.interval,
            "beyond_noise": self.beyond_noise,
            "series_ratio": self.series_ratio,
            "share_of_series_worse": self.series_worse / len(self.series) if self.series else None,
            "by_horizon": {name: part._asdict() for name, part in self.horizons.items()},
            "by_series": {name: part._asdict() for name, part in self.series.items()},
        }


def event_losses(settings: Settings, history: History, predictions: Floats) -> Floats:
    """Of predictions shaped (events,) or (events, options). Intervals are not scored."""
    shaped = predictions if history.options or predictions.ndim == 1 else predictions[:, 0]
    return loss_values(settings, shaped, history.outcomes)


def plain_mean(advice: Floats) -> Floats:
    means: Floats = np.einsum("en...->e...", advice) / advice.shape[1]
    gaps = np.isnan(means).reshape(len(means), -1).any(1)
    awake = ~np.isnan(some := advice[gaps])
    means[gaps] = some.sum(1, where=awake) / awake.sum(1)
    return means


def median(advice: Floats) -> Floats:
    """As `nanmedian` along the experts, several times as fast."""
    points = np.moveaxis(advice, 1, -1)
    medians, step = np.empty(points.shape[:-1]), 1 + _CELLS // advice[0].size
    for start in range(0, len(advice), step):
        block = np.sort(points[start : start + step].reshape(-1, advice.shape[1]))  # NaN goes last
        awake, rows = np.count_nonzero(block == block, axis=1), np.arange(len(block))
        low, high = block[rows, (awake - 1) // 2], block[rows, awake // 2]
        medians[start : start + step] = ((low + high) / 2).reshape(-1, *medians.shape[1:])
    return medians


def overall(ours: Floats, theirs: Floats) -> MeanLosses:
    both = ~np.isnan(ours + theirs)
    if not both.any():
        return MeanLosses(0, np.nan, np.nan)
    return MeanLosses(int(both.sum()), float(ours[both].mean()), float(theirs[both].mean()))


def compare(history: History, name: str, ours: Floats, theirs: Floats) -> Comparison:
    both = np.flatnonzero(~np.isnan(ours + theirs))

    def parts(codes: Ints | None, names: list[str]) -> dict[str, MeanLosses]:
        if codes is None or len(names) < 2:
            return {}
        events = both[codes[both] >= 0]
        counts, blend, other = (
            np.bincount(codes[events], weights, len(names)).tolist()
            for weights in (None, ours[events], theirs[events])
        )
        sums = zip(names, counts, blend, other, strict=True)
        return {name: MeanLosses(n, a / n, b / n) for name, n, a, b in sums if n}

    interval = _interval(history, both, ours[both], theirs[both])
    by_horizon, by_series = parts(*_horizons(history)), parts(history.series, history.series_names)
    return Comparison(name, overall(ours, theirs), interval, by_horizon, by_series)


def _interval(
    history: History, events: Ints, ours: Floats, theirs: Floats
) -> tuple[float, float] | None:
    """Student's t for the log of the ratio, from the sums over a few long blocks of rounds.

    Events of one round share their shocks, and so do rounds that wait for the same outcomes. So a
    block has whole rounds, and is about twice as long as the wait.
    """
    rounds = events if history.rounds is None else history.rounds[events]
    rounds = np.cumsum(np.diff(rounds, prepend=rounds[0]) > 0)
    waits = np.broadcast_to(history.waits, len(history.rows))[events]
    count = int(rounds[-1]) + 1
    blocks = min(count // (2 * int(np.quantile(waits, 0.95)) + 1), len(_STUDENT) + 1)
    if blocks < 2 or not theirs.any() or not ours.any():
        return None
    ratio = ours.sum() / theirs.sum()
    deviations = np.bincount(rounds * blocks // count, ours - ratio * theirs) / ours.sum()
    reach = _STUDENT[blocks - 2] * np.sqrt(deviations @ deviations * blocks / (blocks - 1))
    return float(ratio * np.exp(-reach)), float(ratio * np.exp(reach))


def _horizons(history: History) -> tuple[Ints | None, list[str]]:
    """By the time ahead; or by the step, where that time varies as months and working days do."""
    if history.calendar is None or (steps := history.steps) is None:
        return None, []
    lengths, codes = np.unique(history.calendar.ahead, return_inverse=True)
    if len(lengths) > steps.max() or np.isnan(lengths).any():
        distinct, codes = np.unique(steps, return_inverse=True)
        return codes, [f"step {step}" for step in distinct]
    if lengths.dtype.kind != "m":
        return codes, [f"{length:g}" for length in lengths]
    return codes, times.spans(lengths.tolist())
