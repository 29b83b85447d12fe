"""Tables as people save them: read from any common file, pipe or data frame, and written safely.

It imports polars, and of this project only `errors`, `identity` and `words`.
"""

from onlinesvc.analysis.tables.cells import doubts_about_spelling, folded, lookalikes
from onlinesvc.analysis.tables.frames import as_table
from onlinesvc.analysis.tables.kinds import is_named_id
from onlinesvc.analysis.tables.matching import paired
from onlinesvc.analysis.tables.reading import read_pieces, read_table
from onlinesvc.analysis.tables.table import Table
from onlinesvc.analysis.tables.times import moments
from onlinesvc.analysis.tables.writing import replacing, write_table

__all__ = [
    "Table",
    "as_table",
    "doubts_about_spelling",
    "folded",
    "is_named_id",
    "lookalikes",
    "moments",
    "paired",
    "read_pieces",
    "read_table",
    "replacing",
    "write_table",
]
