"""Tables in a terminal."""

from collections.abc import Container, Iterator

import click
from rich.cells import cell_len

from onlinesvc.analysis.charts.pages import Grid
from onlinesvc.analysis.words import printable


def aligned(grid: Grid, left: Container[int] = (0,)) -> Iterator[str]:
    """A line for each row, never folded. The columns that are not `left` are set to the right."""
    rows = [[printable(cell) for cell in row] for row in [grid.header, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for i, row in enumerate(rows, -1):
        cells: list[str] = []
        for cell, width in zip(row, widths, strict=True):
            space = " " * (width - cell_len(cell))
            cells.append(cell + space if len(cells) in left else space + cell)
        yield click.style("   ".join(cells).rstrip(), bold=i in grid.bold, dim=i < 0)
