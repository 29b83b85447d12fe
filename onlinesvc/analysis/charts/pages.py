"""One HTML page that needs no network. Every string given to it is shown as text."""

import base64
import hashlib
from collections.abc import Collection, Mapping, Sequence
from html import escape
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import orjson

from onlinesvc.analysis.charts.figures import ACCENT, COLOURS, Figure


class Facts(NamedTuple):
    """Headline figures, each under its label."""

    values: Mapping[str, str]


class Grid(NamedTuple):
    """A table. All columns but the first are aligned as numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    bold: Collection[int] = ()  # rows


class Bars(NamedTuple):
    """Horizontal bars of values that are not negative, from the top down."""

    title: str
    names: Sequence[str]
    values: Sequence[float]
    texts: Sequence[str]  # the values, as they are shown
    bold: Collection[str] = ()


class Picture(NamedTuple):
    description: str
    svg: str


Part = str | Facts | Grid | Bars | Picture | Figure  # a string is a paragraph


class Section(NamedTuple):
    title: str
    parts: Sequence[Part]


_DRAW = """
for (const spec of document.querySelectorAll(".figure > script")) {
  draw(spec.parentNode, JSON.parse(spec.textContent));
}
"""


def script() -> str:
    """A JavaScript module that exports `draw(element, figure)`."""
    return _resource("charts.js")


def stylesheet() -> str:
    """The style of a page: `main`, `section`, `.facts`, `.grid` and `.figure`."""
    return _resource("page.css")


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def as_json(value: Any) -> bytes:
    """Of anything that may hold figures. What is not finite becomes null."""
    return orjson.dumps(value, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def page(title: str, sections: Sequence[Section], subtitle: str = "") -> str:
    """The whole page, with its script and style inside."""
    source = script() + _DRAW
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:"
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
            f'</main><script type="module">{source}</script></body></html>',
        ]
    )


def _section(section: Section) -> str:
    heading = f"<h2>{escape(section.title)}</h2>" if section.title else ""
    return f"<section>{heading}{''.join(map(_part, section.parts))}</section>"


def _part(part: Part) -> str:
    if isinstance(part, str):
        return f"<p>{escape(part)}</p>"
    if isinstance(part, Facts):
        pairs = (_each("dt", [label]) + _each("dd", [v]) for label, v in part.values.items())
        return f'<dl class="facts">{"".join(f"<div>{pair}</div>" for pair in pairs)}</dl>'
    if isinstance(part, Grid):
        return _grid(part)
    if isinstance(part, Bars):
        return _bars(part)
    if isinstance(part, Picture):
        source = f"data:image/svg+xml;base64,{base64.b64encode(part.svg.encode()).decode()}"
        return f'<div class="picture"><img alt="{escape(part.description)}" src="{source}"></div>'
    spec = as_json(part).decode().replace("<", "\\u003c")
    return f'<div class="figure"><script type="application/json">{spec}</script></div>'


def _grid(grid: Grid) -> str:
    rows = "".join(
        ('<tr class="bold">' if i in grid.bold else "<tr>") + _each("td", row) + "</tr>"
        for i, row in enumerate(grid.rows)
    )
    head = f"<thead><tr>{_each('th', grid.header)}</tr></thead>"
    return f'<div class="grid"><table>{head}<tbody>{rows}</tbody></table></div>'


def _bars(bars: Bars) -> str:
    longest = max(filter(np.isfinite, bars.values), default=0) or 1
    rows = "".join(
        f'<dt>{escape(name)}</dt><dd><i style="--share:{min(1, value / longest):.4f};'
        f'background:{ACCENT if name in bars.bold else COLOURS[0]}"></i>{escape(text)}</dd>'
        for name, value, text in zip(bars.names, bars.values, bars.texts, strict=True)
    )
    return f'<p class="caption">{escape(bars.title)}</p><dl class="bars">{rows}</dl>'


def _each(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
