"""Figures as data, the self-contained page that shows them, and tables as text.

Of this project it imports only `words`.
"""

from onlinesvc.analysis.charts.distributions import coverage, fan
from onlinesvc.analysis.charts.figures import (
    Figure,
    histogram,
    leading,
    lines,
    regret,
    scatter,
    weights_over_time,
)
from onlinesvc.analysis.charts.pages import (
    Bars,
    Facts,
    Grid,
    Part,
    Picture,
    Section,
    as_json,
    page,
    script,
    stylesheet,
)

__all__ = [
    "Bars",
    "Facts",
    "Figure",
    "Grid",
    "Part",
    "Picture",
    "Section",
    "as_json",
    "coverage",
    "fan",
    "histogram",
    "leading",
    "lines",
    "page",
    "regret",
    "scatter",
    "script",
    "stylesheet",
    "weights_over_time",
]
