"""Dates, periods and durations as people write them."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onlinesvc.analysis.tables.cells import DATE
from onlinesvc.analysis.tables.table import Table
from onlinesvc.analysis.words import counted
from onlinesvc.errors import InvalidInput

EACH_ROW = "row"  # names the order of the rows as their time, if no column has this name

_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%B %d, %Y", "%B %d %Y"),
    *(
        day + year
        for day in ("%d.%m.", "%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d-%B-")
        for year in ("%y", "%Y")
    ),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"]
_ZONE = r"(:\d\d(?:\.\d+)?) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_ISO = r"[12]\d{3}-\d\d-\d\d([T ])[\d:.]+(Z?)"
_CLOCK = r" \d\d?:\d\d.*"
# Each period is rewritten as its first day, and read in the format beside it.
_PERIODS = [
    (r"^(\d{4})(?:[-/]|[- ]?M)(\d\d?)$", "$1 $2 1", "%Y %m %d"),
    (r"^(\d\d?)[-/](\d{4})$", "$2 $1 1", "%Y %m %d"),
    (r"^(\d{4})[- ]([A-Z]{3})[A-Z]*\.?$", "$1 $2 1", "%Y %b %d"),
    (r"^([A-Z]{3})[A-Z]*\.?[- ](\d{4})$", "$2 $1 1", "%Y %b %d"),
    (r"^([A-Z]{3})-(\d\d)$", "$2 $1 1", "%y %b %d"),
    (r"^(\d{4})[- ]?W(\d\d?)$", "$1 $2 1", "%G %V %u"),
    (r"^W(\d\d?)[- ](\d{4})$", "$2 $1 1", "%G %V %u"),
    (r"^(\d{4})[- ]?(Q\d)$", "$1 $2 1", "%Y %m %d"),
    (r"^(Q\d)[-/ ](\d{4})$", "$2 $1 1", "%Y %m %d"),
    (r"^(\d{4})-(\d\d)-(\d\d)/\d{4}-\d\d-\d\d$", "$1 $2 $3", "%Y %m %d"),  # a week in pandas
]
_QUARTERS = {"Q1": "1", "Q2": "4", "Q3": "7", "Q4": "10"}

# As polars names them.
UNITS = {
    "year": "y",
    "quarter": "q",
    "month": "mo",
    "week": "w",
    "day": "d",
    "hour": "h",
    "minute": "m",
    "second": "s",
}
_SHORT = {short: unit for unit, short in UNITS.items() if short != "m"}  # a month or a minute
_SHORT |= {"min": "minute", "sec": "second", "hr": "hour"}
_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class Times(NamedTuple):
    """One way to read a column as times."""

    instants: NDArray[np.datetime64]  # in UTC, if they have a zone; NaT where absent
    local: NDArray[np.datetime64]  # as a clock there showed them
    zoned: bool = False


class Duration(NamedTuple):
    text: str
    offset: str  # as polars writes it

    def after(self, times: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
        return pl.Series(times).dt.offset_by(self.offset).to_numpy()


def duration(given: object) -> Duration:
    """From a timedelta, or from text such as "36h", "2 days" or "1mo"."""
    if isinstance(given, np.timedelta64):
        given = given.astype("m8[us]").item()
    if isinstance(given, timedelta) and given >= timedelta(0):
        return Duration(spans([given])[0], f"{given // timedelta(microseconds=1)}us")
    if match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+?)s?", str(given).strip().lower()):
        amount, unit = float(match[1]), _SHORT.get(match[2], match[2])
        if unit in _SECONDS:
            return duration(timedelta(seconds=amount * _SECONDS[unit]))
        if unit in UNITS and amount.is_integer() and amount < 1000:
            return Duration(counted(int(amount), unit), f"{amount:.0f}{UNITS[unit]}")
    raise InvalidInput(
        "the delay is a whole number of rounds, 0 or more, or a duration such as 90min, 36h, 2d, "
        f"1w or 1mo, and not {given!r}"
    )


def spans(lengths: Sequence[timedelta]) -> list[str]:
    """Lengths of time, in the largest unit that counts them all."""
    for unit, size in _SECONDS.items():
        if not any(length % timedelta(seconds=size) for length in lengths):
            return [counted(length // timedelta(seconds=size), unit) for length in lengths]
    return [f"{length.total_seconds():g} seconds" for length in lengths]


def start_of(times: NDArray[np.datetime64], unit: str) -> NDArray[np.datetime64]:
    """When the day, week or other unit of each time began. A week begins on Monday."""
    return pl.Series(times).dt.truncate(f"1{UNITS[unit]}").to_numpy()


def read_times(table: Table, name: str) -> dict[str, Times]:
    """Every way to read a whole column as times, by its format: 01/02/2024 has two."""
    return table.remembered(("times", name), lambda: _read_times(table, name))


def moments(table: Table, name: str) -> NDArray[np.int64] | NDArray[np.float64]:
    """A number for each row that rises with a column of times or of numbers."""
    readings = [one.instants for one in read_times(table, name).values()]
    if not readings:
        values = table.readable_numbers(name)
        table.refuse(name, np.isnan(values), "the column must hold times of one form, or numbers")
        return values
    table.refuse(name, np.isnat(readings[0]), "must be a time")
    if len(readings) > 1:
        ranks = [np.unique(one, return_inverse=True)[1] for one in readings]
        if not all(np.array_equal(one, ranks[0]) for one in ranks):
            raise day_or_month(table, name, 0)
    return readings[0].view(np.int64)


def day_or_month(table: Table, name: str, row: int) -> InvalidInput:
    return InvalidInput(
        f'{table.source}, column "{name}": dates such as "{table.cell(row, name)}" may have the '
        "day or the month first; write them as 2024-01-31"
    )


def _read_times(table: Table, name: str) -> dict[str, Times]:
    column = table.column(name)
    if column.dtype == pl.String and (iso := re.fullmatch(_ISO, str(column.first()))):
        # Machines write this form, with a new time in each row. This is five times as fast.
        gap, zone = iso.groups()
        form = f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}"
        read = column.str.to_datetime(form, time_unit="us", strict=False)
        if read.null_count() == column.null_count():
            column = read.dt.replace_time_zone("UTC" if zone else None)
    if column.dtype in (pl.Date, pl.Datetime):
        zoned = bool(getattr(column.dtype, "time_zone", None))
        local = column.dt.replace_time_zone(None) if zoned else column
        instants, clocks = (one.to_numpy().astype("M8[us]") for one in (column, local))
        return {"": Times(instants, clocks, zoned)}
    codes, labels = table.distinct(name)
    absent = np.datetime64("NaT", "us")
    return {
        form: Times(np.append(instants, absent)[codes], np.append(local, absent)[codes], zoned)
        for form, (instants, local, zoned) in _readings(labels).items()
    }


def is_time(label: str) -> bool:
    return bool(_readings([label]))


def _readings(labels: Sequence[str]) -> dict[str, Times]:
    if not labels or not re.match(rf"{DATE}|^(19|20)\d{{6}}$", labels[0]):
        return {}
    texts = pl.Series(labels, dtype=pl.String).str.to_uppercase()
    for pattern, first_day, form in _PERIODS:
        if re.match(pattern, texts[0]) and texts.str.contains(pattern).all():
            days = texts.str.replace(pattern, first_day).str.replace_many(_QUARTERS)
            starts = _parsed(days, [form])
            return {} if starts is None else {"": Times(starts, starts)}
    texts = texts.str.replace(r"(\d)(?:T|, )(\d\d?:)", "$1 $2")
    zones = texts.str.extract(_ZONE, 2)
    if 0 < zones.count() < len(zones):
        return {}
    texts = texts.str.replace(_ZONE, "$1") if zones.count() else texts
    day, found = texts[:1].str.replace(_CLOCK, ""), {}
    for form in _DAYS:
        fits = _parsed(day, [form]) is not None
        if fits and (local := _parsed(texts, [form + clock for clock in _CLOCKS])) is not None:
            found[form] = Times(local - _offsets(zones), local, bool(zones.count()))
    return found if len(found) != 1 else {"": found.popitem()[1]}


def _parsed(texts: pl.Series, forms: list[str]) -> NDArray[np.datetime64] | None:
    """Each text in the first form that fits it: a spreadsheet writes no clock at midnight."""
    times = np.full(len(texts), np.datetime64("NaT", "us"))
    for form in forms:
        rest = np.flatnonzero(np.isnat(times))
        times[rest] = texts[rest].str.to_datetime(form, time_unit="us", strict=False).to_numpy()
        if (times >= np.datetime64("1000")).all():  # or else 24 was read as a year
            return times
    return None


def _offsets(zones: pl.Series) -> NDArray[np.timedelta64]:
    digits = zones.str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64, strict=False)
    clocks = digits.fill_null(0).to_numpy()
    return np.asarray(np.sign(clocks) * (abs(clocks) // 100 * 60 + abs(clocks) % 100), "m8[m]")
