"""Tables in a terminal."""

from collections.abc import Iterator

import click
from rich.cells import cell_len

from onlinesvc.analysis.charts.pages import Grid
from onlinesvc.analysis.words import printable


def aligned(grid: Grid, *, numbers: bool = True) -> Iterator[str]:
    """A line for each row, never folded. Without `numbers`, every column is set to the left."""
    rows = [[printable(cell) for cell in row] for row in [grid.header, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for i, row in enumerate(rows, -1):
        cells: list[str] = []
        for cell, width in zip(row, widths, strict=True):
            space = " " * (width - cell_len(cell))
            cells.append(space + cell if numbers and cells else cell + space)
        yield click.style("   ".join(cells).rstrip(), bold=i in grid.bold, dim=i < 0)
