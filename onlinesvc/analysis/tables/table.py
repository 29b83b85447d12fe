"""A table whose cells keep their text until a caller says what a column is for."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc import identity
from onlinesvc.analysis.tables import cells
from onlinesvc.analysis.tables.cells import DecimalMark, folded
from onlinesvc.analysis.tables.kinds import Kind, kind_of
from onlinesvc.analysis.tables.numbers import Locale, Parsed, parse, why_no_numbers
from onlinesvc.errors import InvalidInput, hint

T = TypeVar("T")

ROW_NAMES = "(row names)"  # the name given to a first column that has none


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
        mark: DecimalMark | None = None,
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

    def matches(self, names: Iterable[str]) -> list[str]:
        """Those of these columns that it has, as it names them."""
        return [found for name in names if (found := self.match(name))]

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
        """Cache an answer about the cells, which never change."""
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

    def distinct(self, name: str, *, keep_na: bool = False) -> tuple[NDArray[np.int64], list[str]]:
        """As `codes`, but texts that differ stay apart."""
        alike = _grouped(self.column(name))  # so that each is printed once
        codes, written = _coded(_as_texts(self.column(name)[alike.firsts], keep_na))
        return codes[alike.codes], written

    def groups(self, names: Sequence[str]) -> Groups:
        """The rows that are alike in all these columns."""
        return self.remembered(("groups", *names), lambda: self._groups(names))

    def count(self, names: Sequence[str]) -> int:
        """How many different rows these columns have."""
        return len(self.groups(names).firsts)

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
        codes, written = self.distinct(name, keep_na=keep_na)
        spellings = identity.canonical(written)
        if len(set(spellings)) == len(written):
            return codes, written
        merged = _coded(pl.Series(spellings))[0]
        firsts = np.unique(merged, return_index=True)[1]
        return np.append(merged, -1)[codes], [written[i] for i in firsts]

    def spellings(self, name: str) -> pl.Series:
        """The cells in the form in which ids and keys are compared."""
        codes, written = self.distinct(name, keep_na=True)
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
        for fault in self.faults(name, most=1).values():
            more = f" ({len(bad) - 1:,} more in this column)" if len(bad) > 1 else ""
            raise InvalidInput(fault + more)
        return values

    def readable_numbers(self, name: str) -> NDArray[np.float64]:
        """As `numbers`, but a bad cell is NaN too."""
        return self._parse(self.find(name)).values

    def faults(self, name: str, most: int | None = None) -> dict[int, str]:
        """A message for each row whose cell is neither a number nor absent."""
        name = self.find(name)
        if not len(rows := self._parse(name).bad[:most]):
            return {}
        texts = self.columns[name][rows].cast(pl.String).str.strip_chars()
        return {
            row: f'{self.where(row, name)}: "{text[:60]}" {why}'
            for row, text, why in zip(rows.tolist(), texts, why_no_numbers(texts), strict=True)
        }

    def kind(self, name: str) -> Kind:
        """What a column holds. Bad cells, up to half of all, leave it a column of numbers."""
        return self.remembered(("kind", name), lambda: self._kind(self.find(name)))

    def _kind(self, name: str) -> Kind:
        return kind_of(name, self.columns[name], lambda: self._parse(name).values)

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark that the table as a whole uses, if it shows."""
        return self._mark or cells.decimal_mark(self._sample)

    @cached_property
    def _sample(self) -> pl.Series:
        texts = [column for column in self.columns.values() if column.dtype == pl.String]
        return cells.tidy(cells.spread(pl.concat(texts or [pl.Series(dtype=pl.String)]), 10))

    def _texts(self, name: str, keep_na: bool) -> pl.Series:
        return _as_texts(self.column(name), keep_na)

    def _parse(self, name: str) -> Parsed:
        if name not in self._parsed:
            locale = Locale(lambda: self.decimal_mark, lambda: self._sample, self._semicolons)
            self._parsed[name] = parse(name, self.columns[name], locale, self.notes)
        return self._parsed[name]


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
