import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from onlinesvc.analysis.tables import read_table, replacing, write_table
from onlinesvc.errors import InvalidInput

texts = st.text(alphabet="=+-@'\",;\nxé1", min_size=1, max_size=6).filter(
    lambda text: text == text.strip()
)


@given(
    st.lists(st.tuples(texts, st.floats(allow_infinity=False)), min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv", "csv.gz", "parquet"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, rows, ending):
    path = tmp_path_factory.getbasetemp() / f"written.{ending}"
    words, numbers = map(list, zip(*rows, strict=True))
    write_table(path, {"=text": words, "number": np.array(numbers), "one": [1] * len(rows)})
    table = read_table(path)
    assert table.texts("=text") == words
    assert_array_equal(table.numbers("number"), numbers)


def test_no_text_reaches_a_spreadsheet_as_a_formula(tmp_path):
    write_table(tmp_path / "t.csv", {"=A1": ["+A1", "-A1", "@A1", "\t=A1"], "n": [-1.5] * 4})
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=A1", "'+A1", "'-A1", "'@A1", "'\t=A1"]
    assert rows[1][1] == "-1.5"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")

    def fail_midway():
        with replacing(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("no/t.csv", "no folder"), ("t.xlsx", "end its name")])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, cause):
    with pytest.raises(InvalidInput, match=cause):
        write_table(tmp_path / name, {"a": [1]})
