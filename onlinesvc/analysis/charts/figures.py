"""Figures as data, which `charts.js` draws. A value that is not finite is a gap."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.floating]
Positions = NDArray[np.intp]

POINTS = 1000  # of one series; a screen shows no more
LEADERS = 9  # series with a colour of their own

# From Paul Tol's schemes, which colour-blind readers can tell apart.
COLOURS = [
    *("#4477aa", "#cc6677", "#44aa99", "#ddcc77", "#aa4499"),
    *("#88ccee", "#117733", "#882255", "#999933"),
]
ACCENT, GREY = "#e8590c", "#9aa3ad"


@dataclass
class Trace:
    """Each `area` lies on the one before. A `band` runs from `low` up to `y`."""

    name: str
    y: Values
    colour: str
    kind: Literal["line", "bold", "dashed", "area", "band", "points", "columns"] = "line"
    low: Values | None = None
    hidden: bool = False  # until it is clicked in the legend


@dataclass
class Axis:
    title: str = ""
    percent: bool = False
    log: bool = False
    from_zero: bool = False


@dataclass
class Figure:
    """Traces over one `x`, which rises unless the figure is `scattered`."""

    x: Values
    data: list[Trace]
    x_axis: Axis = field(default_factory=Axis)
    y_axis: Axis = field(default_factory=Axis)
    labels: Sequence[str] = ()  # such as dates: one for each x, shown in its place
    times: Sequence[float] = ()  # one for each x, in seconds since the epoch, shown beside it
    scattered: bool = False
    diagonal: bool = False  # draws the line on which y equals x
    rule_at: float | None = None  # draws a dotted line at this x
    height: int = 300


def thin(length: int, points: int = POINTS) -> Positions:
    """Evenly spaced positions in a series, with its first and its last."""
    return np.linspace(0, length - 1, min(length, points)).round().astype(np.intp)


def outline(series: Sequence[Values], points: int = 2 * POINTS) -> Positions:
    """About so many positions: both ends, and each series' least and greatest in every stretch."""
    length = len(series[0])
    if length <= points:
        return np.arange(length)
    size = -(-length * 2 * len(series) // points)
    starts, found = np.arange(0, length, size), [np.array([0, length - 1])]
    for values in series:
        stretches = np.pad(values, (0, -length % size), "edge").reshape(-1, size)
        known = np.isfinite(stretches)
        found.append(starts + np.where(known, stretches, np.inf).argmin(1))
        found.append(starts + np.where(known, stretches, -np.inf).argmax(1))
    return np.unique(np.concatenate(found))


def lines(
    x: ArrayLike,
    series: Mapping[str, ArrayLike],
    *,
    x_title: str = "",
    y_title: str = "",
    bold: Collection[str] = (),
    dashed: Collection[str] = (),
    order: Sequence[str] = (),
) -> Figure:
    """A line for each series. Figures that share an `order` of names share their colours.

    A dashed line is for reference, and starts switched off if it would flatten the rest.
    """
    arrays = {name: np.asarray(y, float) for name, y in series.items()}
    shown = outline(list(arrays.values()))
    colours = _colours([name for name in series if name not in {*bold, *dashed}], order)
    heights = {name: np.nan_to_num(abs(y[shown])).max(initial=0) for name, y in arrays.items()}
    reach = max((height for name, height in heights.items() if name not in dashed), default=0)
    traces = []
    for name, y in arrays.items():
        if name in bold:
            traces.append(Trace(name, y[shown], ACCENT, "bold"))
        elif name in dashed:
            hidden = bool(heights[name] > 20 * reach > 0)
            traces.append(Trace(name, y[shown], GREY, "dashed", hidden=hidden))
        else:
            traces.append(Trace(name, y[shown], colours[name]))
    return Figure(np.asarray(x, float)[shown], traces, Axis(x_title), Axis(y_title))


def leading(weights: Values) -> list[int]:
    """Experts, by the greater of their mean weight and their last."""
    sizes = abs(np.nan_to_num(weights))
    return list(np.argsort(-np.maximum(sizes.mean(0), sizes[-1]), stable=True).tolist())


def weights_over_time(
    x: ArrayLike,
    weights: ArrayLike,
    names: Sequence[str],
    *,
    x_title: str = "event",
    order: Sequence[str] = (),
) -> Figure:
    """Stacked weights, shaped (time, experts): the leaders, and the others as one.

    A long series is averaged between the points shown, so that no cycle in it is aliased.
    """
    x, weights = np.asarray(x, float), np.nan_to_num(np.asarray(weights, float))
    position = {name: i for i, name in enumerate(names)}
    leaders = [position[name] for name in order[:LEADERS]] or sorted(leading(weights)[:LEADERS])
    shown = thin(len(x))
    if len(shown) < len(x):
        weights = np.add.reduceat(weights, shown) / np.diff(shown, append=len(x))[:, None]
    bands = [(names[i], weights[:, i], COLOURS[n]) for n, i in enumerate(leaders)]
    if others := len(names) - len(leaders):
        bands.append((f"{others:,} more", np.delete(weights, leaders, 1).sum(1), GREY))
    stacked = (weights > -1e-9).all()
    traces = [
        Trace(name, y.astype(np.float32), colour, "area" if stacked else "line")
        for name, y, colour in bands
    ]
    return Figure(x[shown], traces, Axis(x_title), Axis("weight", percent=True))


def regret(
    x: ArrayLike,
    regrets: ArrayLike,
    names: Sequence[str],
    guarantee: ArrayLike | None = None,
    *,
    x_title: str = "event",
    order: Sequence[str] = (),
) -> Figure:
    """Cumulative regrets, shaped (time, experts), against the experts that are hardest to beat.

    The guarantee is a number or a series.
    """
    x, regrets = np.asarray(x), np.asarray(regrets, float)
    hardest = np.argsort(-np.nan_to_num(regrets[-1:], nan=-np.inf).sum(0), stable=True)[:LEADERS]
    series: dict[str, ArrayLike] = {names[i]: regrets[:, i] for i in sorted(hardest)}
    label = "guarantee" if "guarantee" not in series else "guarantee (of the rule)"
    if guarantee is not None:
        series[label] = np.broadcast_to(np.asarray(guarantee, float), x.shape)
    return lines(
        x, series, x_title=x_title, y_title="cumulative regret", dashed=[label], order=order
    )


def scatter(
    x: ArrayLike, y: ArrayLike, *, x_title: str = "", y_title: str = "", diagonal: bool = False
) -> Figure:
    """Of many points, an even sample and those that lie furthest out."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    shown = np.union1d(thin(len(x), 2 * POINTS), outline([x, y, y - x], POINTS // 2))
    traces = [Trace(y_title, y[shown], COLOURS[0], "points")]
    return Figure(x[shown], traces, Axis(x_title), Axis(y_title), scattered=True, diagonal=diagonal)


def histogram(values: ArrayLike, *, x_title: str = "", bins: int = 40) -> Figure:
    values = np.asarray(values, float)
    counts, edges = np.histogram(values[np.isfinite(values)], bins)
    traces = [Trace("count", counts.astype(float), COLOURS[0], "columns")]
    return Figure((edges[1:] + edges[:-1]) / 2, traces, Axis(x_title), Axis("count"))


def _colours(names: list[str], order: Sequence[str] = ()) -> dict[str, str]:
    """The leaders of `order` keep their colours, and other names take those that are spare."""
    kept = {name: colour for name, colour in zip(order, COLOURS, strict=False) if name in names}
    spare = (colour for colour in COLOURS if colour not in kept.values())
    return {name: kept.get(name) or next(spare, GREY) for name in names}
