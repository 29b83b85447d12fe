"""A table whose cells keep their text until a caller says what a column is for."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables import cells
from onlinesvc.analysis.tables.cells import Mark
from onlinesvc.errors import InvalidInput, hint

Kind = Literal["number", "text", "date", "id", "empty"]

ROW_NAMES = "(row names)"  # the name given to a first column that has none

_SAMPLE = 500
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|index|idx|row|rownames|#|unnamed: \d+|\(row names\))"
    r"|.*[a-z]I[dD]"
)
_DATE_NAME = re.compile(r"(?i)(.*[ _.-])?(date|datetime|timestamp)")
_SHORTEST_COUNTER = 5  # fewer numbers run in steps of one by chance
_MOST_CODES = 20


class Parsed(NamedTuple):
    values: NDArray[np.float64]  # NaN for an absent cell, and for a bad one
    bad: NDArray[np.intp]  # the rows of the bad cells


class Table:
    """Named columns that know where they came from, so that an error can point at a cell."""

    def __init__(
        self,
        columns: Mapping[str, pl.Series],
        lines: NDArray[np.int64],
        source: str,
        *,
        unit: str = "line",
        usual_mark: Mark | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.names = list(columns)
        self.source = source
        self.notes = list(notes)  # for users: what the reader left out
        self._columns, self._lines, self._unit = columns, lines, unit
        self._usual_mark = usual_mark
        self._parsed: dict[str, Parsed] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def line(self, row: int) -> int:
        """The line of the file on which a row starts."""
        return int(self._lines[row])

    def where(self, row: int, name: str | None = None) -> str:
        """The start of a message: `sales.csv, line 7, column "gbm"`."""
        column = "" if name is None else f', column "{name}"'
        return f"{self.source}, {self._unit} {self.line(row)}{column}"

    def match(self, name: str) -> str | None:
        """The column of this name, or the only one that differs just in case or spacing."""
        if name in self._columns:
            return name
        alike = [known for known in self.names if folded(known) == folded(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str) -> str:
        """As `match`, but a missing column is an error."""
        found = self.match(name)
        if found is None:
            listed = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
            raise InvalidInput(
                f'{self.source} has no column "{name}"{hint(name, self.names)}; it has {listed}'
            )
        return found

    def texts(self, name: str, *, keep_na: bool = False) -> list[str | None]:
        """The cells as written, less outer spaces; None if absent.

        With `keep_na` only an empty cell is absent: as an id or a key, NA may be Namibia.
        """
        return self._texts(name, keep_na).to_list()

    def codes(self, name: str, *, keep_na: bool = False) -> tuple[NDArray[np.int64], list[str]]:
        """The distinct `texts` in order of appearance, and each row's index in them, or -1."""
        texts = self._texts(name, keep_na)
        distinct = texts.drop_nulls().unique(maintain_order=True)
        codes = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
        return codes.to_numpy(writable=True), distinct.to_list()

    def numbers(self, name: str) -> NDArray[np.float64]:
        """The column as finite numbers, with NaN where one is absent. The array is read-only."""
        values, bad = self._parse(self.find(name))
        if len(bad):
            more = f" ({len(bad) - 1:,} more in this column)" if len(bad) > 1 else ""
            raise InvalidInput(self._fault(int(bad[0]), self.find(name)) + more)
        return values

    def readable_numbers(self, name: str) -> tuple[NDArray[np.float64], dict[int, str]]:
        """For callers that go on past a bad cell: NaN in its place, and a message for its row."""
        name = self.find(name)
        values, bad = self._parse(name)
        return values, {row: self._fault(row, name) for row in bad.tolist()}

    def kind(self, name: str) -> Kind:
        """What a column holds. Bad cells, up to half of all, leave it a column of numbers."""
        name = self.find(name)
        column = self._columns[name]
        if column.dtype.is_temporal():
            return "date"
        sample = _spread(column.drop_nulls()).cast(pl.String)
        plain = sample.cast(pl.Float64, strict=False).is_finite().sum() == len(sample)
        if not plain:
            sample = cells.tidy(sample).drop_nulls()
        if sample.is_empty() and column.count():
            sample = cells.tidy(column.cast(pl.String)).drop_nulls()
        if sample.is_empty():
            return "empty"
        if _ID_NAME.fullmatch(name):
            return "id"
        if _DATE_NAME.fullmatch(name) or (not plain and _mostly(sample, cells.DATE)):
            return "date"
        if not plain and not _meant_as_numbers(sample):
            return "text"
        if not sample.str.contains(r"^\d+(\.0)?$").all():
            return "number"
        if sample.str.contains(r"^0\d").any():
            return "id"
        steps = np.diff(self._parse(name).values)
        return "id" if len(self) >= _SHORTEST_COUNTER and (steps == 1).all() else "number"

    @cached_property
    def decimal_mark(self) -> Mark | None:
        """The mark that the table as a whole uses, if it shows."""
        texts = [column for column in self._columns.values() if column.dtype == pl.String]
        proven = cells.decimal_mark(cells.tidy(_spread(pl.concat(texts), 10))) if texts else None
        return proven or self._usual_mark

    def _texts(self, name: str, keep_na: bool) -> pl.Series:
        column = self._columns[self.find(name)]
        if column.dtype.is_float():  # a frame holds whole numbers with gaps as floats
            column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        texts = column.cast(pl.String).str.strip_chars()
        return texts.set(texts.is_in([""] if keep_na else cells.NO_TEXT).fill_null(False), None)

    def _parse(self, name: str) -> Parsed:
        if name not in self._parsed:
            column = self._columns[name]
            if column.dtype.is_temporal():
                column = column.cast(pl.String)
            numbers = column.cast(pl.Float64, strict=False)
            bad = numbers.is_infinite()
            if column.dtype == pl.String and (
                numbers.null_count() > column.null_count() or self.decimal_mark == ","
            ):
                numbers, bad = self._parse_local(column)
            rows = bad.arg_true().to_numpy().astype(np.intp)
            values = (numbers.scatter(rows, None) if len(rows) else numbers).to_numpy()
            values.flags.writeable = False
            self._parsed[name] = Parsed(values, rows)
        return self._parsed[name]

    def _parse_local(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        mark = cells.decimal_mark(cells.tidy(_spread(column.drop_nulls()))) or self.decimal_mark
        # Most cells need no more than a cast, which is ten times quicker than the patterns.
        swapped = column.str.replace_many([".", ","], ["?", "."]) if mark == "," else column
        numbers = swapped.cast(pl.Float64, strict=False)
        rest = (numbers.is_null() & column.is_not_null()).arg_true()
        tidied = cells.tidy(column.gather(rest)).replace({"true": "1", "false": "0"})
        mark = mark or cells.decimal_mark(tidied)
        read = cells.to_numbers(tidied, mark or ".")
        if mark is None:
            read = read.set(tidied.str.contains(",", literal=True).fill_null(False), None)
        # Until they are reported, bad cells pass for infinities, which are bad too.
        numbers = numbers.scatter(rest, read.set(read.is_null() & tidied.is_not_null(), np.inf))
        return numbers, numbers.is_infinite()

    def _fault(self, row: int, name: str) -> str:
        cell = str(self._columns[name][row]).strip()
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
            cause = "may have a decimal comma or a thousands comma; save it with neither"
        else:
            cause = "is not a finite number; correct it, or leave the cell empty"
        return f'{self.where(row, name)}: "{cell[:60]}" {cause}'


def folded(name: str) -> str:
    """A name without its case, spacing and Unicode form."""
    return re.sub(r"[\s_#]+", "", unicodedata.normalize("NFKC", name).casefold())


def _spread(column: pl.Series, samples: int = 1) -> pl.Series:
    """Some cells from every part of a column."""
    size = samples * _SAMPLE
    if len(column) <= size:
        return column
    return column.gather(np.sort(np.random.default_rng(0).integers(len(column), size=size)))


def _mostly(sample: pl.Series, pattern: str) -> bool:
    return 2 * sample.str.contains(pattern).sum() >= len(sample)


def _meant_as_numbers(sample: pl.Series) -> bool:
    """Weights such as 12 kg are. A few codes that repeat, such as 1st and 2nd, are not."""
    number = f"^{cells.NUMBER}$|\\d %$|{cells.FORMULA_ERROR}"
    repeats = sample.n_unique() <= min(_MOST_CODES, len(sample) / 2)
    if repeats and not sample.str.contains(number).any():
        return False
    return _mostly(sample, f"{number}|{cells.QUANTITY}")
