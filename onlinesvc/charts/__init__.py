"""Plotly figures as plain dicts, and the self-contained page that shows them.

It imports NumPy only: of the plotly package it uses just the script that the package ships.
"""

from onlinesvc.charts.figures import (
    Figure,
    bars,
    histogram,
    lines,
    regret,
    scatter,
    thin,
    weights_over_time,
    with_ticks,
)
from onlinesvc.charts.pages import Facts, Grid, Section, page, script, stylesheet

__all__ = [
    "Facts",
    "Figure",
    "Grid",
    "Section",
    "bars",
    "histogram",
    "lines",
    "page",
    "regret",
    "scatter",
    "script",
    "stylesheet",
    "thin",
    "weights_over_time",
    "with_ticks",
]
