"""Reading a column as numbers, under the decimal mark that it or its table shows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables import cells
from onlinesvc.analysis.tables.cells import DecimalMark

_MISSING_CODES = (-99, -99.9, -99.99, -999, -999.9, -9999, -99999)
_MARK_NAMES: dict[DecimalMark, str] = {".": "point", ",": "comma"}


class Locale(NamedTuple):
    """What the rest of a table says of its numbers. It is looked at only if need be."""

    mark: Callable[[], DecimalMark | None]
    sample: Callable[[], pl.Series]  # of tidied cells
    semicolons: bool  # between the cells


class Parsed(NamedTuple):
    values: NDArray[np.float64]  # NaN for an absent cell, and for a bad one
    bad: NDArray[np.intp]  # the rows of the bad cells


def parse(name: str, column: pl.Series, locale: Locale, notes: list[str]) -> Parsed:
    if column.dtype.is_temporal():
        column = column.cast(pl.String)
    numbers = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and (
        numbers.null_count() > column.null_count() or locale.semicolons or locale.mark() == ","
    ):
        numbers = _local_numbers(column, _mark_of(name, column, locale, notes))
    rows = numbers.is_infinite().arg_true().to_numpy().astype(np.intp)
    values = (numbers.scatter(rows, None) if len(rows) else numbers).to_numpy()
    values.flags.writeable = False
    notes += _doubts_about_codes(name, values)
    return Parsed(values, rows)


def why_no_numbers(bad: pl.Series) -> list[str]:
    """What is wrong with each of these cells."""
    causes = {
        mark: f"may have a decimal {word} or a thousands {word}; "
        "save the file with no thousands marks, and with commas between the cells"
        for mark, word in _MARK_NAMES.items()
    }
    otherwise = "is not a finite number; correct it, or leave the cell empty"
    marks = cells.tidy(bad).str.extract(cells.EITHER_MARK, 0).str.extract("([.,])")
    return [causes.get(mark, otherwise) for mark in marks]


def _mark_of(name: str, column: pl.Series, locale: Locale, notes: list[str]) -> DecimalMark | None:
    """A column's decimal mark; None if it is in doubt. One that is guessed gets a note."""
    with_marks = cells.tidy(cells.spread(column.filter(column.str.contains(r"[.,]\d"))))
    if proven := cells.decimal_mark(with_marks):
        return proven
    doubtful = with_marks.filter(with_marks.str.contains(cells.EITHER_MARK))
    if doubtful.is_empty():
        return locale.mark() or "."
    written = _marks_in(doubtful)
    if mark := locale.mark():
        if mark == "." and written == {"."}:
            return mark
        reason = f"other cells have decimal {_MARK_NAMES[mark]}s"
    elif not locale.semicolons:
        return "." if written == {"."} else None
    else:
        written |= _marks_in(locale.sample())
        # Beside 987, 1.234 is as likely to be a thousand.
        hundreds = column.str.contains(r"^\s*[-+]?\d{2,3}\s*$").any()
        if len(written) > 1 or (written == {"."} and hundreds):
            return None
        [mark], reason = written, "no cell shows otherwise"
    example = cells.to_numbers(doubtful.head(1), mark)[0]
    notes.append(f'In "{name}", {doubtful[0]} was read as {example:g}, since {reason}.')
    return mark


def _doubts_about_codes(name: str, values: NDArray[np.float64]) -> list[str]:
    least = np.fmin.reduce(values, initial=0)
    if least not in _MISSING_CODES or ((values < least / 10) & (values > least)).any():
        return []
    return [f'"{name}" has {least:g}, far below the rest. If it means "missing", blank it.']


def _marks_in(tidied: pl.Series) -> set[DecimalMark]:
    """The marks in cells such as 1,234 and 1.234."""
    doubtful = tidied.filter(tidied.str.contains(cells.EITHER_MARK))
    return {mark for mark in _MARK_NAMES if doubtful.str.contains(mark, literal=True).any()}


def _local_numbers(column: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """A bad cell becomes infinite, so that `parse` finds it along with the true infinities."""
    # Most cells need no more than a cast, which is ten times quicker than the patterns.
    swapped = column.str.replace_many([".", ","], ["?", "."]) if mark == "," else column
    numbers = swapped.cast(pl.Float64, strict=False)
    rest = (numbers.is_null() & column.is_not_null()).arg_true()
    tidied = cells.tidy(column.gather(rest)).replace({"true": "1", "false": "0"})
    read = cells.to_numbers(tidied, mark or ".")
    numbers = numbers.scatter(rest, read.set(read.is_null() & tidied.is_not_null(), np.inf))
    return numbers if mark else numbers.set(column.str.contains(r"[.,]\d").fill_null(False), np.inf)
