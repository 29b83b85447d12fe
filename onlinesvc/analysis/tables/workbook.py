"""Excel and OpenDocument workbooks."""

import io
from functools import partial

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from onlinesvc.analysis.tables import body, header
from onlinesvc.analysis.tables.table import Table
from onlinesvc.errors import InvalidInput


def read_workbook(data: bytes, source: str) -> Table:
    """The first visible sheet with two rows and two columns, or else the first."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        tables = (sheet for sheet in map(load, names) if min(sheet.height, sheet.width) > 1)
        sheet = next(tables, None) or load(book.sheet_names[0])
    except CalamineError as error:
        raise InvalidInput(f"{source} cannot be read as a workbook: {error}") from None
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(preserve_errors=True)]
    found = header.find_header(rows[: header.HEAD], source)
    lines = 1 + (sheet.start or (0, 0))[0] + np.arange(len(rows))
    cells = body.grid(rows[found.end :], len(found.names))
    below = body.Body(found.names, source)
    table = below.table(cells, lines[found.end :])
    table.notes[:0] = found.notes(lines.tolist()) + below.closing_notes()
    if len(names) > 1:
        table.notes.insert(0, f'Of {len(names)} sheets, "{sheet.name}" was read.')
    return table


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value  # such as #DIV/0!, which then reads as it does in CSV
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
