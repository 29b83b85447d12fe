"""What a column holds, judged by its name and a sample of its cells."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables import cells

Kind = Literal["number", "text", "date", "id", "empty"]

_ROW_NUMBERS = re.compile(
    r"(?i:index|idx|row|rownames|#|unnamed: \d+|\(row names\)|__index_level_\d__)"
)
_ID_NAME = re.compile(rf"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*)|.*[a-z]I[dD]|{_ROW_NUMBERS.pattern}")
_DATE_NAME = re.compile(r"(?i)(.*[ _.-])?(date|datetime|timestamp)")
_SHORTEST_COUNTER = 5  # fewer numbers run in steps of one by chance
_MOST_CODES = 20


def kind_of(name: str, column: pl.Series, numbers: Callable[[], NDArray[np.float64]]) -> Kind:
    if column.dtype.is_temporal():
        return "date"
    sample = cells.spread(column.drop_nulls()).cast(pl.String)
    plain = sample.cast(pl.Float64, strict=False).is_finite().sum() == len(sample)
    if not plain:
        sample = cells.tidy(sample).drop_nulls()
    if sample.is_empty() and column.count():
        sample = cells.tidy(column.cast(pl.String)).drop_nulls()
    if sample.is_empty():
        return "empty"
    dated = _DATE_NAME.fullmatch(name) or (not plain and _mostly(sample, cells.DATE))
    if _ID_NAME.fullmatch(name) and not (dated and _ROW_NUMBERS.fullmatch(name)):
        return "id"
    if dated:
        return "date"
    if not plain and not _meant_as_numbers(sample):
        return "text"
    if not sample.str.contains(r"^\d+(\.0)?$").all():
        return "number"
    if sample.str.contains(r"^0\d").any():
        return "id"
    steps = np.diff(numbers())
    return "id" if len(column) >= _SHORTEST_COUNTER and (steps == 1).all() else "number"


def is_named_id(name: str) -> bool:
    """Whether a name says that its column holds ids, which outlast the file's row numbers."""
    return bool(_ID_NAME.fullmatch(name)) and not _ROW_NUMBERS.fullmatch(name)


def _mostly(sample: pl.Series, pattern: str) -> bool:
    return 2 * sample.str.contains(pattern).sum() >= len(sample)


def _meant_as_numbers(sample: pl.Series) -> bool:
    """Weights such as 12 kg are. A few codes that repeat, such as 1st and 2nd, are not."""
    number = f"^{cells.NUMBER}$|\\d %$|{cells.FORMULA_ERROR}"
    repeats = sample.n_unique() <= min(_MOST_CODES, len(sample) / 2)
    if repeats and not sample.str.contains(number).any():
        return False
    return _mostly(sample, f"{number}|{cells.QUANTITY}")
