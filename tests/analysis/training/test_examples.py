import numpy as np
import pytest

from onlinesvc.analysis.tables import as_table
from onlinesvc.analysis.training.examples import Roles, read_examples
from onlinesvc.errors import InvalidInput

ROWS = np.arange(40)
X, SORTED = np.sin(ROWS), np.repeat(["no", "yes"], 20)


def read(y=SORTED, options=None, **columns):
    columns = {
        name: np.resize(values, 40).tolist() for name, values in (columns | {"y": y}).items()
    }
    roles, table = dict(options or {}), as_table({"x": X, **columns}, "t.csv")
    classify = roles.pop("classify", None)
    return read_examples(table, "y", Roles(**roles), classify=classify)


@pytest.mark.parametrize(
    "column",
    [
        {"patient_id": ROWS * 7 % 40},
        {"n": ROWS},
        {"case": ROWS**2 + 1000},
        {"countdown": -3 * ROWS},
        {"name": [f"person {row}" for row in ROWS]},
        {"seen": ["2024-01-15", "2024-02-20"]},
        {"remark": [""]},
    ],
    ids=lambda column: next(iter(column)),
)
def test_columns_that_name_rows_are_left_out(column):
    examples = read(**column)
    assert list(examples.X) == ["x"]
    assert list(examples.left_out) == list(column)


def test_a_column_that_is_asked_for_is_used():
    examples = read(options={"features": ["n", "zip"]}, n=ROWS, zip=["01234", "99999"])
    assert examples.X.iloc[1].tolist() == [1.0, "99999"]
    assert examples.X["n"].dtype == np.float64
    assert (
        read(options={"categories": ["shop_id"]}, shop_id=[7, 3]).X["shop_id"].dtype == "category"
    )


def test_words_and_flags_are_categories():
    X = read(deck=["1st", "2nd"], city=["Oslo", "NA"], paid=["TRUE", "false"]).X
    assert X.iloc[0, 1:].tolist() == ["1st", "Oslo", True]
    assert X["city"].isna().sum() == 20


def test_a_stray_word_among_numbers_is_refused_by_its_place():
    with pytest.raises(InvalidInput, match=r'"doors": "many".*--categories'):
        read(doors=["2", "3", "4", "many"])


@pytest.mark.parametrize(
    ("y", "classify", "classes"),
    [
        (["1.0", "0", "1"], None, [0, 1]),
        ([0.5, 1.5], None, ["0.5", "1.5"]),
        (["true", "FALSE"], None, [False, True]),
        ([3, 1, 2], None, [1, 2, 3]),
        ([3, 1, 2], False, []),
        (ROWS % 12, None, []),
        (ROWS % 12, True, list(range(12))),
        (ROWS, None, []),
        (X, None, []),
    ],
)
def test_classes_are_told_from_numbers(y, classify, classes):
    assert read(y, {"classify": classify}).classes.tolist() == classes


def test_values_that_differ_only_in_spelling_are_pointed_out():
    assert read(["Yes", "no", "yes"], city=["Oslo", "Lima", "OSLO."]).notes == [
        '"y" has both "Yes" and "yes", which count as different values.',
        '"city" has both "OSLO." and "Oslo", which count as different values.',
    ]


def test_copied_rows_are_pointed_out_and_chance_repeats_are_not():
    assert read(x=X[:30], z=X[5:35], w=X[9:39]).notes[0].startswith("10 rows repeat")
    assert read(x=[1, 2], z=["a", "b", "c"]).notes == []


def test_rows_without_an_outcome_are_left_out():
    examples = read(["a", "b", "", "NA"])
    assert examples.X["x"].tolist() == X[ROWS % 4 < 2].tolist()
    assert examples.notes == ["Rows without an outcome were left out: 20."]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a"], {}, "nothing to learn"),
        ([""], {}, "0 rows"),
        (["a"] * 39 + ["b"], {}, '"b" occurs once'),
        (X, {"classify": True}, "--method gbm"),
        (SORTED, {"classify": False}, '"no" is not a finite number'),
        (SORTED, {"features": ["y"]}, "is the outcome"),
        (SORTED, {"ignore": ["x"]}, "no column to learn from"),
        (SORTED, {"ignore": ["z"]}, 'no column "z"'),
    ],
)
def test_what_cannot_be_learned_is_refused(y, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(y, options)
