"""Figures of quantiles and intervals: a fan chart, and coverage against its nominal level."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from onlinesvc.analysis.charts.figures import Figure, figure_of, json_values, scatter, trace_of

_WIDTHS = (0.95, 0.8, 0.5)  # of many bands, those nearest to these are drawn
_BLUE = "rgba(68,119,170,{:.2f})"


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

    A row of `served` has the `quantiles`, or a prediction and the two ends of each of `intervals`.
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
    traces = []
    for depth, (_, name, low, high) in enumerate(sorted(set(bands), reverse=True)):
        known = ~np.isnan(columns[low])  # Plotly would fill a gap with a wedge
        colour = _BLUE.format(0.18 + 0.1 * depth)
        mode = "lines" if known.sum() > 1 else "markers"
        style = {"mode": mode, "line": {"width": 0, "color": colour}, "legendgroup": name}
        filled = {"fill": "tonexty", "fillcolor": colour}
        traces += [
            trace_of(name, x[known], columns[low, known], showlegend=False, **style),
            trace_of(name, x[known], columns[high, known], **filled, **style),
        ]
    for column, name in line.items():
        mode, colour = "lines" if len(x) > 1 else "markers", _BLUE.format(1)
        traces.append(trace_of(name, x, columns[column], mode=mode, line={"color": colour}))
    marker = {"color": "#e8590c", "size": 5}
    traces.append(trace_of("outcome", x, outcomes, mode="markers", marker=marker))
    figure = figure_of(traces, x_title, "", hovermode="x unified", showlegend=True)
    if x.dtype.kind == "U":  # times that Plotly cannot read still keep their order
        figure["layout"]["xaxis"] |= {"categoryarray": json_values(x), "nticks": 8}
    return figure


def coverage(levels: ArrayLike, shares: ArrayLike, *, of_quantiles: bool = False) -> Figure:
    """The share of outcomes inside each interval, or at or below each quantile."""
    titles = ("level", "outcomes at or below") if of_quantiles else ("nominal", "outcomes inside")
    figure = scatter(levels, shares, x_title=titles[0], y_title=titles[1], diagonal=True)
    figure["data"][-1] |= {"x": [0, 1], "y": [0, 1]}
    for axis in ("xaxis", "yaxis"):
        figure["layout"][axis] |= {"tickformat": ".0%", "hoverformat": ".1%"}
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
