"""One value is one id, by whichever way it comes, and different ids stay different."""

import csv
import io
import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlinesvc.identity import canonical, spelled_as, text, texts

ZONES = [ZoneInfo(key) for key in ("UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kathmandu")]
DAYS = st.dates(date(1990, 1, 1), date(2036, 1, 1))
MIDNIGHTS = DAYS.map(lambda day: datetime(day.year, day.month, day.day))
TIMES = st.datetimes(datetime(1990, 1, 1), datetime(2036, 1, 1)) | MIDNIGHTS
INSTANTS = TIMES.map(lambda time: time.replace(tzinfo=UTC))
DURATIONS = st.timedeltas(timedelta(-900), timedelta(900)) | st.integers(-3, 3).map(timedelta)
WORDS = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=12)
KINDS = {
    "integers": st.integers(-(2**63), 2**63 - 1),
    "floats": st.floats(-(2.0**53), 2.0**53).filter(lambda x: not 0 < abs(x) < 1e-99),
    "whole floats": st.integers(-(10**15), 10**15).map(float),
    "small floats": st.builds("{}e-{}".format, st.integers(1, 20), st.integers(3, 12)).map(float),
    "booleans": st.booleans(),
    "words": WORDS,
    "days": DAYS,
    "times": TIMES,
    "times of day": st.times().map(lambda time: time.replace(fold=0)),
    **{zone.key: INSTANTS.map(lambda time, zone=zone: time.astimezone(zone)) for zone in ZONES},
}
SCALARS = st.one_of(
    *KINDS.values(),
    DURATIONS,
    st.uuids(),
    st.decimals(-100, 100, places=2),
    st.sampled_from([None, math.nan, pd.NA, pd.NaT, b"k", pd.Period("2024-01")]),
    st.integers(-100, 100).map(np.int16),
    st.floats(-1e6, 1e6, width=32).map(np.float32),
    st.booleans().map(np.bool_),
    WORDS.map(np.str_),
    st.builds(np.datetime64, TIMES, st.sampled_from(["M", "D", "h", "s", "ms", "us", "ns"])),
    (TIMES | KINDS["Europe/Berlin"]).map(pd.Timestamp),
    INSTANTS.map(lambda time: time.astimezone(timezone(timedelta(hours=-5)))),
    DURATIONS.map(pd.Timedelta),
)
VALUES = st.recursive(SCALARS, lambda items: st.lists(items, max_size=3).map(tuple), max_leaves=4)


def spelling(value):
    return canonical([text(value)])[0]


def first_column(written):
    return [row[0] for row in csv.reader(io.StringIO(written))][1:]


def ways_in(pandas, polars=None):
    yield texts(pandas)
    yield texts(pd.Index(pandas))
    yield texts(pandas.to_numpy())
    yield texts(pandas.astype("category"))
    yield [text(one) for one in pandas.to_numpy()]
    yield first_column(pandas.to_csv(index=False))
    yield first_column(pd.DataFrame({"y": 0}, index=pd.Index(pandas)).to_csv())
    if polars is not None:
        yield texts(polars)
        yield first_column(polars.to_frame("id").write_csv())


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_value_is_one_id_by_any_way_in(kind, data):
    values = data.draw(st.lists(KINDS[kind], min_size=1, max_size=4))
    for way in (texts(values), *ways_in(pd.Series(values), pl.Series(values))):
        assert canonical(way) == list(map(spelling, values))


@given(st.lists(DURATIONS, min_size=1, max_size=3))
def test_so_is_a_duration(values):
    for way in ways_in(pd.Series(values, dtype="m8[us]")):
        assert canonical(way) == list(map(spelling, values))


@given(st.lists(st.integers(-9999, 9999).map(lambda n: n / 100), min_size=1, max_size=3))
def test_so_is_a_float32(values):
    for way in ways_in(pd.Series(values, dtype="f4"), pl.Series(values, dtype=pl.Float32)):
        assert canonical(way) == list(map(spelling, values))


@given(st.integers(10**18, 2 * 10**18), st.sampled_from([None, "Europe/Berlin"]))
def test_times_a_nanosecond_apart_are_two_ids_by_any_way_in(start, zone):
    values = [pd.Timestamp(start + step, tz=zone) for step in (0, 1)]
    polars = pl.Series([start, start + 1]).cast(pl.Datetime("ns", zone))
    assert spelling(values[0]) != spelling(values[1])
    for way in ways_in(pd.Series(values), polars):
        assert canonical(way) == list(map(spelling, values))


@given(INSTANTS, DAYS)
def test_an_instant_is_one_id_in_any_zone_and_a_day_is_its_midnight(instant, day):
    local = [instant.astimezone(zone) for zone in ZONES]
    printed = [instant.isoformat().replace("+00:00", "Z"), *map(datetime.isoformat, local)]
    assert len({spelling(one) for one in [*local, *printed]}) == 1
    assert spelling(instant) != spelling(instant.replace(tzinfo=None))
    assert spelling(day) == spelling(pd.Timestamp(day)) == spelling(np.datetime64(day, "ns"))


@settings(max_examples=300)
@given(st.lists(SCALARS, min_size=1, max_size=3))
def test_an_item_of_a_tuple_counts_as_it_would_alone(items):
    assert spelling(tuple(items)) == spelling(tuple(map(text, items)))


@given(WORDS, st.integers(0, 99), DAYS)
def test_a_row_of_an_index_is_the_tuple_of_its_values(word, number, day):
    index = pd.MultiIndex.from_arrays([[word], [float(number)], pd.to_datetime([day])])
    assert canonical(texts(index)) == [spelling(index[0])] == [spelling((word, number, day))]


def text_in_0_1_0(value):
    if isinstance(value, np.generic):
        array = np.asarray(value)
        value = (array.astype("M8[us]") if array.dtype == "M8[ns]" else array).tolist()
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


@settings(max_examples=300)
@given(VALUES)
def test_what_0_1_0_stored_is_found_again(value):
    stored = text_in_0_1_0(value)
    assert canonical([stored]) == canonical([text(value)])
    assert text(value) == stored  # or creating a pool again would give it other classes or arms


PIECES = [*"0179.:-+eTZ(),' \\\n\0", "2024-01-02", "00:00", ":00", ".000", "true", ", ", " days "]
NEAR_MISSES = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=300)
@given(st.lists(NEAR_MISSES | NEAR_MISSES.map("({},)".format) | VALUES.map(str), max_size=5))
def test_a_spelling_is_final_and_does_not_depend_on_its_neighbours(given):
    spelled = canonical(given)
    assert canonical(spelled) is spelled
    assert spelled == [canonical([one])[0] for one in given]
    assert spelled == canonical([*given, "a.b"])[:-1]


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"words"}))
@given(data=st.data())
def test_different_values_are_different_ids(kind, data):
    values = data.draw(st.lists(KINDS[kind], unique_by=text, max_size=20))
    assert len(set(canonical(texts(values)))) == len(values)


def test_texts_that_people_mean_as_different_are_left_alone():
    ids = [
        *("1.10", "1.1", "007", "7", "7.00", "07.0", "+7", "1e5", "100000", "1.0.0", "\u0667.0"),
        *("0.1", "0.10000000000000000001", "1048576.125", "1048576.1", "9007199254740993.0"),
        *("North", "NORTH", "TRUE", "a ", "a", "", "x\n7.0", "1:02:03", "01:02:03", "20240102"),
        *("2024-01-02 09:00-12:00", "2024-01-02 10:00-11:00", "2024-02-30 10:00:00+01:00"),
        *("2024-01-02 10:00:00-02", "2024-01-02 11:00:00-01", "2024-01-02 10:00:00-0001"),
        *("2024-01-02 10:00:00.1", "2024-01-02 10:00:00.10", "a 2024-01-02T00:00:00"),
        *("(1.10, 2)", "(1.1, 2)", "(1,2)", "(1, 2)", "(1)", "(1,)", "(a, b)", "('a', 'b')"),
        *("(print(1), 2)", "(" * 400 + ")" * 400, "0001-01-01 00:00:00+01:00"),
    ]
    assert canonical(ids) is ids
    assert text(Decimal("1.10")) == "1.10"


def test_a_class_is_found_in_the_spelling_of_its_pool():
    assert spelled_as(["1.0", "true"], ["1", "True", "2"]) == ["1.0", "true", "2"]
    assert spelled_as(["1.0", "1"], ["1", "1.0"]) == ["1", "1.0"]
