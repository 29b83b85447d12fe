"""A table whose cells keep their text until a caller says what a column is for."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc import identity
from onlinesvc.analysis.tables import cells
from onlinesvc.analysis.tables.cells import Mark
from onlinesvc.errors import InvalidInput, hint

Kind = Literal["number", "text", "date", "id", "empty"]
T = TypeVar("T")

ROW_NAMES = "(row names)"  # the name given to a first column that has none

_SAMPLE = 500
_ROW_NUMBERS = re.compile(
    r"(?i:index|idx|row|rownames|#|unnamed: \d+|\(row names\)|__index_level_\d__)"
)
_ID_NAME = re.compile(rf"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*)|.*[a-z]I[dD]|{_ROW_NUMBERS.pattern}")
_DATE_NAME = re.compile(r"(?i)(.*[ _.-])?(date|datetime|timestamp)")
_SHORTEST_COUNTER = 5  # fewer numbers run in steps of one by chance
_MOST_CODES = 20
_MISSING_CODES = (-99, -99.9, -99.99, -999, -999.9, -9999, -99999)
_MARK_NAMES: dict[Mark, str] = {".": "point", ",": "comma"}


class Parsed(NamedTuple):
    values: NDArray[np.float64]  # NaN for an absent cell, and for a bad one
    bad: NDArray[np.intp]  # the rows of the bad cells


class Groups(NamedTuple):
    codes: NDArray[np.int64]  # (rows,): the group of each, numbered in order of appearance
    firsts: NDArray[np.int64]  # (groups,): the first row of each


class Table:
    """Named columns that know where they came from, so that an error can point at a cell."""

    def __init__(
        self,
        columns: Mapping[str, pl.Series],
        lines: NDArray[np.int64],
        source: str,
        *,
        unit: str = "line",
        mark: Mark | None = None,
        semicolons: bool = False,
        index: "Table | None" = None,
    ) -> None:
        """`mark` is the decimal mark that earlier rows of the file have shown."""
        self.names = list(columns)
        self.source = source
        self.index = index  # of a pandas object
        self.notes: list[str] = []  # each guess, for users. Reading numbers may add one
        self.columns, self._lines, self._unit = columns, lines, unit
        self._mark, self._semicolons = mark, semicolons
        self._parsed: dict[str, Parsed] = {}
        self._remembered: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def line(self, row: int) -> int:
        """The line of the file on which a row starts."""
        return int(self._lines[row])

    def where(self, row: int, name: str | None = None) -> str:
        """The start of a message: `sales.csv, line 7, column "gbm"`."""
        column = "" if name is None else f', column "{name}"'
        return f"{self.source}, {self._unit} {self.line(row)}{column}"

    def refuse(self, name: str, wrong: NDArray[np.bool_], reason: str) -> None:
        """If any row is wrong, raise an error that names its cell, and the next few lines."""
        rows = np.flatnonzero(wrong).tolist()
        if not rows:
            return
        cell = self._texts(name, keep_na=True)[rows[0]]
        found = "is blank" if cell is None else f'is "{cell[:60]}"'
        others = ", ".join(str(self.line(row)) for row in rows[1:6]) + (", ..." if rows[6:] else "")
        more = f" ({len(rows) - 1:,} more: {others})" if others else ""
        raise InvalidInput(f"{self.where(rows[0], name)} {found}, but {reason}{more}")

    def match(self, name: str) -> str | None:
        """The column of this name, or the only one that differs just in case or spacing."""
        if name in self.columns:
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

    def column(self, name: str) -> pl.Series:
        """The cells as they came."""
        return self.columns[self.find(name)]

    def cell(self, row: int, name: str) -> str:
        """One cell as written, less outer spaces."""
        value = self.columns[name][int(row)]
        return "" if value is None else str(value).strip()

    def remembered(self, question: Hashable, answer: Callable[[], T]) -> T:
        """What was worked out from the cells before, which never change."""
        if question not in self._remembered:
            self._remembered[question] = answer()
        return self._remembered[question]  # type: ignore[no-any-return]

    def take(self, rows: NDArray[np.int64], names: Sequence[str] | None = None) -> "Table":
        """A table of these rows, with a blank one for -1, and of these columns or all."""
        places = pl.Series(rows).set(pl.Series(rows < 0), None)
        columns = {name: self.columns[name].gather(places) for name in names or self.names}
        return self._with(columns, self._lines[rows])

    def beside(self, columns: Mapping[str, NDArray[np.float64] | pl.Series]) -> "Table":
        """A table with more columns."""
        more = {name: pl.Series(values, nan_to_null=True) for name, values in columns.items()}
        return self.with_columns({**self.columns, **more})

    def with_columns(self, columns: Mapping[str, pl.Series]) -> "Table":
        """A table of the same rows, with these columns in place of its own."""
        return self._with(columns, self._lines)

    def _with(self, columns: Mapping[str, pl.Series], lines: NDArray[np.int64]) -> "Table":
        marks: dict[str, Any] = {"mark": self.decimal_mark, "semicolons": self._semicolons}
        return Table(columns, lines, self.source, unit=self._unit, **marks)

    def texts(self, name: str, *, keep_na: bool = False) -> list[str | None]:
        """The cells as written, less outer spaces; None if absent.

        With `keep_na` only an empty cell is absent: as an id or a key, NA may be Namibia.
        """
        return self._texts(name, keep_na).to_list()

    def codes(self, name: str, *, keep_na: bool = False) -> tuple[NDArray[np.int64], list[str]]:
        """The distinct values in order of appearance, and each row's index in them, or -1.

        Texts that a pool takes for one value, such as 7 and 7.0, are one, as it is first written.
        """
        return self.remembered(("codes", name, keep_na), lambda: self._codes(name, keep_na))

    def groups(self, names: Sequence[str]) -> Groups:
        """The rows that are alike in all these columns."""
        return self.remembered(("groups", *names), lambda: self._groups(names))

    def ranks(self, name: str) -> NDArray[np.int64]:
        """Each row's place among the sorted values, as numbers if all are. An absent one has 0."""
        codes, labels = self.codes(name, keep_na=True)
        texts = pl.Series(identity.canonical(labels), dtype=pl.String)
        numbers = texts.cast(pl.Float64, strict=False)
        order = texts.arg_sort().to_numpy()
        if not numbers.has_nulls():
            order = order[np.argsort(numbers.to_numpy()[order], stable=True)]
        return np.append(np.argsort(order) + 1, 0)[codes]

    def _groups(self, names: Sequence[str]) -> Groups:
        if not names:
            return Groups(np.zeros(len(self), np.int64), np.zeros(1, np.int64))
        codes, labels = self.codes(names[-1], keep_na=True)
        return _grouped(pl.Series(self.groups(names[:-1]).codes * (len(labels) + 1) + codes))

    def _codes(self, name: str, keep_na: bool) -> tuple[NDArray[np.int64], list[str]]:
        cells = _grouped(self.column(name))  # so that each is printed once
        codes, written = _coded(_as_texts(self.column(name)[cells.firsts], keep_na))
        codes = codes[cells.codes]
        spellings = identity.canonical(written)
        if len(set(spellings)) == len(written):
            return codes, written
        merged = _coded(pl.Series(spellings))[0]
        firsts = np.unique(merged, return_index=True)[1]
        return np.append(merged, -1)[codes], [written[i] for i in firsts]

    def spellings(self, name: str) -> pl.Series:
        """The cells in the form in which ids and keys are compared."""
        codes, written = _coded(self._texts(name, keep_na=True))
        return pl.Series([*identity.canonical(written), None], dtype=pl.String)[codes]

    def labels(self, names: Sequence[str]) -> list[str]:
        """Each row's id or key, "" if it has none. Several columns are a tuple, as in a client."""
        columns = [self._texts(name, keep_na=True).fill_null("").to_list() for name in names]
        if len(columns) == 1:
            return columns[0]
        rows = list(zip(*columns, strict=True))
        texts = {row: identity.text(row) if any(row) else "" for row in set(rows)}
        return [texts[row] for row in rows]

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
        return self.remembered(("kind", name), lambda: self._kind(self.find(name)))

    def _kind(self, name: str) -> Kind:
        column = self.columns[name]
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
        steps = np.diff(self._parse(name).values)
        return "id" if len(self) >= _SHORTEST_COUNTER and (steps == 1).all() else "number"

    def is_named_id(self, name: str) -> bool:
        """Whether its name says that a column holds ids, which outlast the file's row numbers."""
        return bool(_ID_NAME.fullmatch(name)) and not _ROW_NUMBERS.fullmatch(name)

    @cached_property
    def decimal_mark(self) -> Mark | None:
        """The mark that the table as a whole uses, if it shows."""
        return self._mark or cells.decimal_mark(self._sample)

    @cached_property
    def _sample(self) -> pl.Series:
        texts = [column for column in self.columns.values() if column.dtype == pl.String]
        return cells.tidy(_spread(pl.concat(texts or [pl.Series(dtype=pl.String)]), 10))

    def _texts(self, name: str, keep_na: bool) -> pl.Series:
        return _as_texts(self.column(name), keep_na)

    def _parse(self, name: str) -> Parsed:
        if name not in self._parsed:
            column = self.columns[name]
            if column.dtype.is_temporal():
                column = column.cast(pl.String)
            numbers = column.cast(pl.Float64, strict=False)
            if column.dtype == pl.String and (
                numbers.null_count() > column.null_count()
                or self._semicolons
                or self.decimal_mark == ","
            ):
                numbers = _local_numbers(column, self._mark_of(name, column))
            rows = numbers.is_infinite().arg_true().to_numpy().astype(np.intp)
            values = (numbers.scatter(rows, None) if len(rows) else numbers).to_numpy()
            values.flags.writeable = False
            self._parsed[name] = Parsed(values, rows)
            self.notes += _doubts_about_codes(name, values)
        return self._parsed[name]

    def _mark_of(self, name: str, column: pl.Series) -> Mark | None:
        """A column's decimal mark; None if it is in doubt. One that is guessed gets a note."""
        marked = cells.tidy(_spread(column.filter(column.str.contains(r"[.,]\d"))))
        if proven := cells.decimal_mark(marked):
            return proven
        doubtful = marked.filter(marked.str.contains(cells.EITHER_MARK))
        if doubtful.is_empty():
            return self.decimal_mark or "."
        written = _marks_in(doubtful)
        if mark := self.decimal_mark:
            if mark == "." and written == {"."}:
                return mark
            reason = f"other cells have decimal {_MARK_NAMES[mark]}s"
        elif not self._semicolons:
            return "." if written == {"."} else None
        else:
            written |= _marks_in(self._sample)
            # Beside 987, 1.234 is as likely to be a thousand.
            hundreds = column.str.contains(r"^\s*[-+]?\d{2,3}\s*$").any()
            if len(written) > 1 or (written == {"."} and hundreds):
                return None
            [mark], reason = written, "no cell shows otherwise"
        example = cells.to_numbers(doubtful.head(1), mark)[0]
        self.notes.append(f'In "{name}", {doubtful[0]} was read as {example:g}, since {reason}.')
        return mark

    def _fault(self, row: int, name: str) -> str:
        cell = self.cell(row, name)
        cause = "is not a finite number; correct it, or leave the cell empty"
        for mark in _marks_in(cells.tidy(pl.Series([cell]))):
            word = _MARK_NAMES[mark]
            cause = (
                f"may have a decimal {word} or a thousands {word}; "
                "save the file with no thousands marks, and with commas between the cells"
            )
        return f'{self.where(row, name)}: "{cell[:60]}" {cause}'


def _doubts_about_codes(name: str, values: NDArray[np.float64]) -> list[str]:
    least = np.fmin.reduce(values, initial=0)
    if least not in _MISSING_CODES or ((values < least / 10) & (values > least)).any():
        return []
    return [f'"{name}" has {least:g}, far below the rest. If it means "missing", blank it.']


def _marks_in(tidied: pl.Series) -> set[Mark]:
    """The marks in cells such as 1,234 and 1.234."""
    doubtful = tidied.filter(tidied.str.contains(cells.EITHER_MARK))
    return {mark for mark in _MARK_NAMES if doubtful.str.contains(mark, literal=True).any()}


def _local_numbers(column: pl.Series, mark: Mark | None) -> pl.Series:
    """Until they are reported, bad cells pass for infinities, which are bad too."""
    # Most cells need no more than a cast, which is ten times quicker than the patterns.
    swapped = column.str.replace_many([".", ","], ["?", "."]) if mark == "," else column
    numbers = swapped.cast(pl.Float64, strict=False)
    rest = (numbers.is_null() & column.is_not_null()).arg_true()
    tidied = cells.tidy(column.gather(rest)).replace({"true": "1", "false": "0"})
    read = cells.to_numbers(tidied, mark or ".")
    numbers = numbers.scatter(rest, read.set(read.is_null() & tidied.is_not_null(), np.inf))
    return numbers if mark else numbers.set(column.str.contains(r"[.,]\d").fill_null(False), np.inf)


def _as_texts(column: pl.Series, keep_na: bool) -> pl.Series:
    if column.dtype.is_float():  # a frame holds whole numbers with gaps as floats
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif column.dtype.is_temporal():
        distinct = column.drop_nulls().unique()
        printed = pl.Series(identity.texts(distinct), dtype=pl.String)
        column = column.replace_strict(distinct, printed, default=None)
    texts = column.cast(pl.String).str.strip_chars()
    return texts.set(texts.is_in([""] if keep_na else cells.NO_TEXT).fill_null(False), None)


def _grouped(values: pl.Series) -> Groups:
    rows = pl.DataFrame({"value": values}).with_row_index("row")
    first_of_row = rows.select(pl.col("row").first().over("value")).to_series().to_numpy()
    is_first = first_of_row == np.arange(len(values))
    return Groups((np.cumsum(is_first) - 1)[first_of_row], np.flatnonzero(is_first))


def _coded(texts: pl.Series) -> tuple[NDArray[np.int64], list[str]]:
    distinct = texts.drop_nulls().unique(maintain_order=True)
    codes = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
    return codes.to_numpy(writable=True), distinct.to_list()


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
