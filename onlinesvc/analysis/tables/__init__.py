"""Tables as people save them: read from any common file, pipe or data frame, and written safely.

It imports polars, and of this project only `errors`.
"""

from onlinesvc.analysis.tables.cells import lookalikes, time_orders
from onlinesvc.analysis.tables.frames import as_table
from onlinesvc.analysis.tables.reading import read_pieces, read_table
from onlinesvc.analysis.tables.table import Kind, Table, folded
from onlinesvc.analysis.tables.writing import replacing, write_table

__all__ = [
    "Kind",
    "Table",
    "as_table",
    "folded",
    "lookalikes",
    "read_pieces",
    "read_table",
    "replacing",
    "time_orders",
    "write_table",
]
