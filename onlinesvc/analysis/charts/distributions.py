"""Figures of quantiles and intervals: a fan chart, and coverage against its nominal level."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from onlinesvc.analysis.charts.figures import ACCENT, COLOURS, Axis, Figure, Trace, scatter

_WIDTHS = (0.95, 0.8, 0.5)  # of many bands, those nearest to these are drawn


def fan(
    x: ArrayLike,
    served: ArrayLike,
    outcomes: ArrayLike,
    *,
    quantiles: Sequence[float] = (),
    intervals: Sequence[float] = (),
    x_title: str = "",
) -> Figure:
    """Nested bands, with the outcomes as points.

    `x` holds numbers, or the labels of times in their order. A row of `served` has the `quantiles`,
    or a prediction and the two ends of each of `intervals`.
    """
    x, columns = np.asarray(x), np.asarray(served, float).T
    line = {0: "prediction"}
    bands = [(share, _percent(share), 2 * i + 1, 2 * i + 2) for i, share in enumerate(intervals)]
    if quantiles:
        middle, pairs = _paired(quantiles)
        line = {i: f"{_percent(quantiles[i])} quantile" for i in middle}
        for low, high in pairs:
            ends = quantiles[low], quantiles[high]
            bands.append((ends[1] - ends[0], " to ".join(map(_percent, ends)), low, high))
    if len(bands) > len(_WIDTHS):
        bands = [min(bands, key=lambda band: abs(band[0] - width)) for width in _WIDTHS]
    traces = [
        Trace(name, columns[high], f"{COLOURS[0]}{46 + 26 * depth:x}", "band", columns[low])
        for depth, (_, name, low, high) in enumerate(sorted(set(bands), reverse=True))
    ]
    traces += [Trace(name, columns[column], COLOURS[0]) for column, name in line.items()]
    traces.append(Trace("outcome", np.asarray(outcomes, float), ACCENT, "points"))
    if x.dtype.kind == "U":
        return Figure(np.arange(len(x), dtype=float), traces, Axis(x_title), labels=x.tolist())
    return Figure(x.astype(float), traces, Axis(x_title))


def coverage(levels: ArrayLike, shares: ArrayLike, *, of_quantiles: bool = False) -> Figure:
    """The share of outcomes inside each interval, or at or below each quantile."""
    titles = ("level", "outcomes at or below") if of_quantiles else ("nominal", "outcomes inside")
    figure = scatter(levels, shares, x_title=titles[0], y_title=titles[1], diagonal=True)
    figure.x_axis.percent = figure.y_axis.percent = True
    return figure


def _paired(levels: Sequence[float]) -> tuple[list[int], list[tuple[int, int]]]:
    """The level to draw as a line, if any, and pairs of levels from the outside in."""
    middle = [i for i, level in enumerate(levels) if level == 0.5]
    others = [i for i in range(len(levels)) if i not in middle]
    half = len(others) // 2
    pairs = list(zip(others[:half], others[::-1], strict=False))
    return middle + others[half : len(others) - half], pairs


def _percent(share: float) -> str:
    return f"{100 * share:.6g}%"
