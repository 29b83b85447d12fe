import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from onlinesvc import identity
from onlinesvc.analysis.tables import as_table, read_table
from onlinesvc.errors import InvalidInput


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("a", ["1.5", "oops", "2"], "number"),
        ("a", ["12 kg", "13 kg"], "number"),
        ("a", ["1st", "2nd"] * 2, "text"),
        ("a", ["4wd", "4wd", "4wd", "fwd"], "text"),
        ("a", ["5 %", "10 %"] * 2, "number"),
        ("a", ["#DIV/0!", "#REF!", "#NAME?", "1.5"], "number"),
        ("a", ["1,5", "NA"], "number"),
        ("a", ["3", "4"], "number"),
        ("a", [None] * 3000 + ["1.5"], "number"),
        ("a", ["NA"] * 3000 + ["1.5"], "number"),
        ("a", ["7", "8", "9", "10", "11"], "id"),
        ("a", ["007", "12"], "id"),
        ("store_id", ["5", "2"], "id"),
        ("storeId", ["5", "2"], "id"),
        ("hybrid", ["5", "2"], "number"),
        ("Unnamed: 0", ["5", "2"], "id"),
        ("a", ["31/01/2024", "1.2.2024"], "date"),
        ("a", ["2024-01", "2024Q1", "31 Jan 2024"], "date"),
        ("Date", ["45322", "45329"], "date"),
        ("a", ["north", "south", "3"], "text"),
        ("a", ["", "NA", None], "empty"),
    ],
)
def test_a_column_shows_its_kind(name, cells, kind):
    assert as_table({name: cells}).kind(name) == kind


@pytest.mark.parametrize("cell", ["about 3", "#DIV/0!", "inf", "1e999", "3 kg", "1,2,3", "2,5"])
def test_a_bad_cell_is_named(cell):
    table = as_table({"a": ["1.5", "2.25", cell]})
    with pytest.raises(InvalidInput, match=f'row 2, column "a": "{cell}"'):
        table.numbers("a")
    assert_array_equal(table.readable_numbers("a"), [1.5, 2.25, np.nan])
    assert list(table.faults("a")) == [2]


def test_each_of_many_bad_cells_has_its_own_cause():
    table = as_table({"a": ["1,234", "7", "soon"] * 20_000})
    faults = table.faults("a")
    assert len(faults) == 40_000
    assert 'row 59997, column "a": "1,234" may have a decimal comma' in faults[59_997]
    assert '"soon" is not a finite number' in faults[59_999]
    assert list(table.faults("a", most=1)) == [0]


def test_an_ambiguous_comma_is_settled_by_other_cells_or_refused():
    assert as_table({"a": ["1,234"], "b": ["0.5"]}).numbers("a") == [1234]
    assert as_table({"a": ["1,234"], "b": ["0,5"]}).numbers("a") == [1.234]
    assert as_table({"a": ["1.234"], "b": ["0,5"]}).numbers("a") == [1234]
    with pytest.raises(InvalidInput, match="decimal comma or a thousands comma"):
        as_table({"a": ["1,234"], "b": ["5"]}).numbers("a")


def test_a_name_is_found_in_any_case_and_a_wrong_one_gets_a_hint():
    table = as_table({"Morning Consult": [1], "gbm": [2]})
    assert table.find("morning_consult") == "Morning Consult"
    with pytest.raises(InvalidInput, match=r'no column "gmb" \(did you mean "gbm"'):
        table.find("gmb")


def test_na_is_absent_unless_it_is_a_key():
    table = as_table({"country": ["NA", "DE", "", "NA"]})
    assert table.texts("country") == [None, "DE", None, None]
    codes, names = table.codes("country", keep_na=True)
    assert (codes.tolist(), names) == ([0, 1, -1, 0], ["NA", "DE"])


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, pl.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes()]
)
def test_frames_of_every_library_agree(make):
    table = as_table(make({"a": [1.5, None], "key": [7, None], "label": ["x", None]}))
    assert_array_equal(table.numbers("a"), [1.5, np.nan])
    assert (table.texts("key"), table.texts("label")) == (["7", None], ["x", None])


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(InvalidInput, match='"a" has 1 and "b" has 2'):
        as_table({"a": [1], "b": [1, 2]})


def test_a_question_mark_is_a_gap_among_words_as_among_numbers():
    table = as_table({"job": ["clerk", "?"], "age": ["39", "?"]})
    assert table.texts("job") == ["clerk", None]
    assert_array_equal(table.numbers("age"), [39, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        pd.date_range("2024-03-30", periods=3),
        pd.date_range("2024-03-31", periods=3, freq="h", tz="Europe/Berlin"),
        pd.date_range("2024-03-30", periods=3, freq="1ns"),
        pd.to_timedelta([1, 24, 49], unit="h"),
        pd.period_range("2024-01", periods=3, freq="M"),
        [7.0, 0.5, 12.0],
        [True, False, True],
        [("x", 1), ("z", 2), ("x", 3)],
    ],
    ids=lambda values: str(values[1]),
)
def test_a_value_has_one_spelling_from_a_frame_a_file_and_a_client(tmp_path, values):
    frame = pd.DataFrame({"id": values, "y": 1.5})
    frame.to_csv(tmp_path / "t.csv", index=False)
    expected = identity.canonical(identity.texts(frame["id"]))
    for table in (as_table(frame), read_table(tmp_path / "t.csv")):
        assert table.spellings("id").to_list() == expected


def test_two_spellings_of_one_value_are_one_code():
    codes, names = as_table({"key": ["7", "8", "7.0", None, "007"]}).codes("key")
    assert (codes.tolist(), names) == ([0, 1, 0, -1, 2], ["7", "8", "007"])


def test_a_code_for_a_missing_number_is_pointed_out():
    table = as_table({"a": [12.5, -999, -3], "b": [-999, -870, 5]})
    assert [table.numbers(name).min() for name in table.names] == [-999, -999]
    assert table.notes == ['"a" has -999, far below the rest. If it means "missing", blank it.']
