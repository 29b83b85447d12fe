"""One HTML page that needs no network. Every string given to it is shown as text."""

import base64
import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

from onlinesvc.analysis.charts.figures import Figure


class Facts(NamedTuple):
    """Headline figures, each under its label."""

    values: Mapping[str, str]


class Grid(NamedTuple):
    """A table. All columns but the first are aligned as numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    bold: Collection[int] = ()  # rows


class Section(NamedTuple):
    title: str
    parts: Sequence[str | Facts | Grid | Figure]  # a string is a paragraph


_DRAW = """
for (const spec of document.querySelectorAll(".figure > script")) {
  const {data, layout} = JSON.parse(spec.textContent);
  Plotly.newPlot(spec.parentNode, data, layout, {
    responsive: true, displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  });
}
"""


def script() -> str:
    """The source of plotly.js."""
    return resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")


def stylesheet() -> str:
    """The style of a page: `main`, `section`, `.facts`, `.grid` and `.figure`."""
    return resources.files("onlinesvc.analysis.charts").joinpath("page.css").read_text("utf-8")


def page(title: str, sections: Sequence[Section], subtitle: str = "") -> str:
    """The whole page, with its script and style inside."""
    scripts = [script(), _DRAW]
    hashes = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in hashes)
    policy = (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data: blob:"
    )
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<title>{escape(title)}</title><link rel="icon" href="data:,">',
            f"<style>{stylesheet()}</style></head><body><main>",
            f"<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p></header>",
            *map(_section, sections),
            "</main>",
            *(f"<script>{source}</script>" for source in scripts),
            "</body></html>",
        ]
    )


def _section(section: Section) -> str:
    heading = f"<h2>{escape(section.title)}</h2>" if section.title else ""
    return f"<section>{heading}{''.join(map(_part, section.parts))}</section>"


def _part(part: str | Facts | Grid | Figure) -> str:
    if isinstance(part, str):
        return f"<p>{escape(part)}</p>"
    if isinstance(part, Facts):
        pairs = (_each("dt", [label]) + _each("dd", [v]) for label, v in part.values.items())
        return f'<dl class="facts">{"".join(f"<div>{pair}</div>" for pair in pairs)}</dl>'
    if isinstance(part, Grid):
        rows = "".join(
            ('<tr class="bold">' if i in part.bold else "<tr>") + _each("td", row) + "</tr>"
            for i, row in enumerate(part.rows)
        )
        head = f"<thead><tr>{_each('th', part.header)}</tr></thead>"
        return f'<div class="grid"><table>{head}<tbody>{rows}</tbody></table></div>'
    spec = json.dumps(part, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    return f'<div class="figure"><script type="application/json">{spec}</script></div>'


def _each(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
