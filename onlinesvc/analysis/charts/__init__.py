"""Plotly figures as plain dicts, the self-contained page that shows them, and tables as text.

It imports nothing else of this project, and of plotly just the script that the package ships.
"""

from onlinesvc.analysis.charts.distributions import coverage, fan
from onlinesvc.analysis.charts.figures import (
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
from onlinesvc.analysis.charts.pages import Facts, Grid, Section, page, script, stylesheet

__all__ = [
    "Facts",
    "Figure",
    "Grid",
    "Section",
    "bars",
    "coverage",
    "fan",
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
