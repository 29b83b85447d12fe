"""Figures for plotly.js: `{"data": [...], "layout": {...}}`, ready for `json.dumps`."""

import html
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Figure = dict[str, Any]

POINTS = 1000  # of one series; a screen shows no more
LEADERS = 9  # series with a colour of their own

# From Paul Tol's schemes, which colour-blind readers can tell apart.
_COLOURS = [
    *("#4477aa", "#cc6677", "#44aa99", "#ddcc77", "#aa4499"),
    *("#88ccee", "#117733", "#882255", "#999933"),
]
_ACCENT, _GREY = "#e8590c", "#9aa3ad"


def thin(length: int, points: int = POINTS) -> NDArray[np.intp]:
    """Evenly spaced positions in a series, with its first and its last."""
    return np.linspace(0, length - 1, min(length, points)).round().astype(np.intp)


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
    """A line for each series. Figures that share an `order` of names share their colours."""
    x = np.asarray(x)
    shown = thin(len(x))
    colours = _colours(list(series), order)
    traces = []
    for name, y in series.items():
        line: dict[str, Any] = {"color": colours[name], "width": 1.6}
        if name in bold:
            line = {"color": _ACCENT, "width": 2.6}
        elif name in dashed:
            line = {"color": _GREY, "width": 2, "dash": "dash"}
        mode = "lines" if len(x) > 1 else "markers"
        traces.append(trace_of(name, x[shown], np.asarray(y)[shown], mode=mode, line=line))
    return figure_of(traces, x_title, y_title, hovermode="x unified", showlegend=True)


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
    x, weights = np.asarray(x), np.nan_to_num(np.asarray(weights, float))
    shown = thin(len(x))
    if len(shown) < len(x):
        weights = np.add.reduceat(weights, shown) / np.diff(shown, append=len(x))[:, None]
    position = {name: i for i, name in enumerate(names)}
    ranked = [position[name] for name in order] or np.argsort(-abs(weights).sum(0), stable=True)
    leaders = list(ranked[:LEADERS]) if order else sorted(ranked[:LEADERS])
    bands = [(names[i], weights[:, i], _COLOURS[n]) for n, i in enumerate(leaders)]
    if others := len(names) - len(leaders):
        bands.append((f"{others:,} more", np.delete(weights, leaders, 1).sum(1), _GREY))
    # Negative weights cannot be stacked.
    stack = {"stackgroup": "all"} if (weights > -1e-9).all() else {}
    traces = [
        trace_of(
            name,
            x[shown],
            y,
            mode="lines",
            line={"color": colour, "width": 0 if stack else 1.6},
            fillcolor=colour,
            **stack,
        )
        for name, y, colour in bands
    ]
    figure = figure_of(traces, x_title, "weight", hovermode="x unified", showlegend=True)
    figure["layout"]["yaxis"] |= {"tickformat": ".0%", "hoverformat": ".1%"}
    return figure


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

    The guarantee is a number or a series. One that would flatten the rest starts switched off.
    """
    x, regrets = np.asarray(x), np.asarray(regrets, float)
    hardest = np.argsort(-np.nan_to_num(regrets[-1:], nan=-np.inf).sum(0), stable=True)[:LEADERS]
    series: dict[str, ArrayLike] = {names[i]: regrets[:, i] for i in sorted(hardest)}
    label = "guarantee" if "guarantee" not in series else "guarantee (of the rule)"
    if guarantee is not None:
        series[label] = np.broadcast_to(np.asarray(guarantee, float), x.shape)
    figure = lines(
        x, series, x_title=x_title, y_title="cumulative regret", dashed=[label], order=order
    )
    if guarantee is not None:
        reach = np.nan_to_num(abs(regrets[:, hardest])).max(initial=0)
        if np.nan_to_num(np.asarray(guarantee, float)).max(initial=0) > 20 * reach > 0:
            figure["data"][-1]["visible"] = "legendonly"
    return figure


def bars(
    names: Sequence[str], values: ArrayLike, *, x_title: str = "", bold: Collection[str] = ()
) -> Figure:
    """Horizontal bars, from the top down in the order given."""
    rows = list(range(len(names)))  # names that look like numbers or dates must not be read so
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": json_values(values),
        "y": rows,
        "hovertext": [_label(name, 200) for name in names],
        "hoverinfo": "x+text",
        "texttemplate": "%{x:,.4~r}",
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [_ACCENT if name in bold else _COLOURS[0] for name in names]},
    }
    figure = figure_of([trace], x_title, "", height=90 + 28 * len(names))
    figure["layout"]["margin"]["r"] = 70
    figure["layout"]["yaxis"] |= {
        "tickvals": rows,
        "ticktext": [_label(name) for name in names],
        "autorange": "reversed",
        "showgrid": False,
        "zeroline": False,
        "ticklabelstandoff": 8,
    }
    return figure


def scatter(
    x: ArrayLike, y: ArrayLike, *, x_title: str = "", y_title: str = "", diagonal: bool = False
) -> Figure:
    """Points, and perhaps the line on which y equals x."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    shown = thin(len(x), 3 * POINTS)
    x, y = x[shown], y[shown]
    few = len(x) < 200
    marker = {"color": _COLOURS[0], "size": 8 if few else 5, "opacity": 0.85 if few else 0.5}
    traces = [trace_of("", x, y, mode="markers", marker=marker, hoverinfo="x+y")]
    if diagonal and len(finite := x[np.isfinite(x)]):
        ends, line = [finite.min(), finite.max()], {"color": _GREY, "dash": "dash", "width": 1.5}
        traces.append(trace_of("", ends, ends, mode="lines", line=line, hoverinfo="skip"))
    return figure_of(traces, x_title, y_title, showlegend=False)


def histogram(series: Mapping[str, ArrayLike], *, x_title: str = "", bins: int = 40) -> Figure:
    """Overlaid counts on shared bins."""
    arrays = [np.asarray(values, float) for values in series.values()]
    arrays = [values[np.isfinite(values)] for values in arrays]
    edges = np.histogram_bin_edges(np.concatenate(arrays), bins)
    traces = [
        trace_of(
            name,
            (edges[1:] + edges[:-1]) / 2,
            np.histogram(values, edges)[0],
            type="bar",
            marker={"color": _colours(list(series))[name], "opacity": 0.7},
        )
        for name, values in zip(series, arrays, strict=True)
    ]
    return figure_of(traces, x_title, "count", barmode="overlay", bargap=0.04)


def with_ticks(figure: Figure, labels: Mapping[int, str]) -> Figure:
    """The figure with labels, such as dates, in place of the numbers on its x axis."""
    ticks = {"tickvals": list(labels), "ticktext": [_label(text) for text in labels.values()]}
    layout = figure["layout"]
    return figure | {"layout": layout | {"xaxis": layout["xaxis"] | ticks}}


def _label(text: str, longest: int = 40) -> str:
    """Plotly reads tags and entities in a label, and `%{...}` as a template."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return html.escape(text, quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


def _colours(names: list[str], order: Sequence[str] = ()) -> dict[str, str]:
    """The leaders of `order` keep their colours, and other names take those that are spare."""
    kept = {name: colour for name, colour in zip(order, _COLOURS, strict=False) if name in names}
    spare = (colour for colour in _COLOURS if colour not in kept.values())
    return {name: kept.get(name) or next(spare, _GREY) for name in names}


def json_values(values: ArrayLike) -> list[Any]:
    """JSON has no NaN, and null makes a gap in a line."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()  # type: ignore[no-any-return]
    return list(array.tolist()) if array.dtype.kind in "iub" else [_label(str(v)) for v in array]


def trace_of(name: str, x: ArrayLike, y: ArrayLike, **style: Any) -> dict[str, Any]:
    return {
        "type": "scatter",
        "name": _label(name),
        "x": json_values(x),
        "y": json_values(y),
        **style,
    }


def figure_of(traces: list[dict[str, Any]], x_title: str, y_title: str, **layout: Any) -> Figure:
    def axis(title: str) -> dict[str, Any]:
        return {
            "title": {"text": _label(title, 80), "standoff": 10},
            "automargin": True,
            "gridcolor": "rgba(128,138,150,0.18)",
            "zerolinecolor": "rgba(128,138,150,0.6)",
            "exponentformat": "SI",
        }

    # The greys suit a light page and a dark one.
    shared = {
        "xaxis": axis(x_title),
        "yaxis": axis(y_title) | {"hoverformat": ",.5~r"},
        "height": 360,
        "margin": {"l": 10, "r": 30, "t": 24, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#737d89"},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hoverlabel": {"bgcolor": "#fff", "font": {"color": "#1c2430"}, "namelength": -1},
        "modebar": {
            "orientation": "v",
            "bgcolor": "rgba(0,0,0,0)",
            "color": _GREY,
            "activecolor": _ACCENT,
        },
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    }
    return {"data": traces, "layout": shared | layout}
