"""What the text of a cell means: a number in some locale, a date, or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

DecimalMark = Literal[".", ","]

_SAMPLE = 500  # cells

# "None" and "-" stand for no number, but are common names of a category.
NO_TEXT = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"]
NO_NUMBER = [
    *{text.lower() for text in NO_TEXT},
    *("none", "-nan", "n.a.", "#nv", "\\n", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
]

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?i)^(\d{4}[-/]\d\d?([-/T ].*)?|\d{4}\.\d\d?\.\d\d?( .*)?"
    r"|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})([T ].*)?|\d\d?/\d{4}|\d\d?:\d\d.*"
    rf"|\d{{4}}[- ]?[QWM]\d\d?|[QW]\d\d?[-/ ]\d{{4}}|\d{{4}}[- ]{_MONTH}"
    rf"|(\d\d?[- ])?{_MONTH}[- ]\d.*)$"
)
NUMBER = r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%?"
EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}( ?%)?$"  # a decimal, or thousands
# These two are refused by their line, where a word would make its column one of text.
FORMULA_ERROR = r"^#[a-z/0]+[!?]$"
QUANTITY = r"^[-+]?\d[\d.,]*( ?[^\d\s]{1,5})?$"

# Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
_FORMULA = r"('*[=+\-@\t\r])"


def defuse(texts: pl.Series) -> pl.Series:
    """Text that a spreadsheet shows and does not run."""
    harmless = texts.str.contains(r"^-[0-9]+(\.[0-9]+)?$").fill_null(True)
    return texts.zip_with(harmless, texts.str.replace(f"^{_FORMULA}", "'$1"))


def restore(texts: pl.Series) -> pl.Series:
    """The inverse of `defuse`."""
    return texts.str.replace(f"^'{_FORMULA}", "$1")


def tidy(cells: pl.Series) -> pl.Series:
    """Would-be numbers with a plain sign, no currency and no spaces; null where there is none."""
    cells = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return (
        cells.set(cells.is_in(NO_NUMBER).fill_null(False), None)
        .str.replace_all("\N{MINUS SIGN}", "-", literal=True)
        .str.replace_all(r" ?\p{Sc} ?", "")
        .str.replace(r"^\((\d.*)\)$|^(\d[\d., ]*)-$", "-$1$2")
        .str.replace_all("[ '\N{RIGHT SINGLE QUOTATION MARK}](\\d{3})\\b", "$1")
    )


def _written_with(mark: DecimalMark) -> str:
    group = "," if mark == "." else r"\."
    whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d\d\d)+|[1-9]\d?({group}\d\d)+{group}\d\d\d)"
    return rf"^[-+]?{whole}([{mark}]\d*)?(e[-+]?\d+)?( ?%)?$"


def decimal_mark(tidied: pl.Series) -> DecimalMark | None:
    """The mark that most cells prove. 1,234 and 1.234 prove nothing: either may be a thousand."""
    point, comma = (tidied.str.contains(_written_with(mark)) for mark in (".", ","))
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if not points and not commas:
        return None
    return "," if commas > points else "."


def to_numbers(tidied: pl.Series, mark: DecimalMark) -> pl.Series:
    """Null for a cell that is no number under this decimal mark."""
    plain = (
        tidied.set(~tidied.str.contains(_written_with(mark)).fill_null(False), None)
        .str.replace_all("," if mark == "." else ".", "", literal=True)
        .str.replace(",", ".", literal=True)
        .str.replace(" ?%$", "e-2")
    )
    return plain.cast(pl.Float64, strict=False)


def folded(name: str) -> str:
    """A name without its case, spacing and Unicode form."""
    return re.sub(r"[\s_#]+", "", unicodedata.normalize("NFKC", name).casefold())


def spread(column: pl.Series, samples: int = 1) -> pl.Series:
    """Some cells from every part of a column."""
    size = samples * _SAMPLE
    if len(column) <= size:
        return column
    return column.gather(np.sort(np.random.default_rng(0).integers(len(column), size=size)))


def lookalikes(texts: Iterable[str]) -> tuple[str, str] | None:
    """The first two texts that differ only in case, Unicode form or a last full stop."""
    seen: dict[str, str] = {}
    for text in texts:
        first = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        if first != text:
            return first, text
    return None


def doubts_about_spelling(texts: Iterable[str], plural: str) -> list[str]:
    """A note, if two keys or arms may be meant as one."""
    if not (pair := lookalikes(texts)):
        return []
    same = unicodedata.normalize("NFC", pair[0]) == unicodedata.normalize("NFC", pair[1])
    first, second = map(ascii if same else repr, pair)
    return [f"{first} and {second} count as two {plural}. If they are one, spell them alike."]
