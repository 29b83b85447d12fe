import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.analysis.backtest.history import read_history
from onlinesvc.errors import InvalidInput

NAN = np.nan


def test_counters_dates_ids_and_text_are_left_out_by_name():
    outcome = np.linspace(1, 2, 12)
    labels = {
        "n": range(12),
        "when": [f"2024-01-{day:02}" for day in range(1, 13)],
        "order_id": [5, 3, 9] * 4,
        "month": [1, 2, 2] * 4,
        "branch": [4711, 815, 4711] * 4,
        "remark": ["fine"] * 12,
    }
    history = read_history({**labels, "a": outcome + 0.1, "whole": [1, 2] * 6, "outcome": outcome})
    assert history.experts == ["a", "whole"]
    assert set(history.left_out) == set(labels)


def test_an_expert_far_from_the_outcomes_stays_but_is_questioned():
    outcome = np.linspace(1, 2, 12)
    history = read_history({"a": outcome + 0.1, "b": outcome * 1001.1, "outcome": outcome})
    assert history.experts == ["a", "b"]
    assert history.notes == ['"b" is far from the outcomes. Is it an expert?']


def test_named_experts_are_taken_whatever_they_look_like():
    history = read_history({"n": range(6), "a": [1.5] * 6, "y": [1.0] * 6}, experts=["N"])
    assert history.experts == ["n"]


@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        (["2024-01-02", "2024-01-03", "2024-01-01", "2024-01-02"], [2, 0, 3, 1]),
        (["13/01/2024", "02/02/2024", "12/01/2024", "13/01/2024"], [2, 0, 3, 1]),
        ([10, 11, 9, 10], [2, 0, 3, 1]),
        (["2024Q2", "2024Q1", "2023Q4"], [2, 1, 0]),
        (["03/01/2024", "02/01/2024", "01/01/2024"], [2, 1, 0]),
        (["2024-10-27T02:10+01:00", "2024-10-27T02:30+02:00"], [1, 0]),
        ([51, 52, 52, 1], [0, 1, 2, 3]),
        (["spring", "autumn", "spring", "autumn"], [0, 2, 1, 3]),
    ],
)
def test_rounds_are_put_in_order_of_time(labels, rows):
    numbers = np.arange(len(labels)) + 0.5
    history = read_history({"r": labels, "a": numbers, "outcome": -numbers}, round="r")
    assert history.rows.tolist() == rows
    assert_array_equal(history.advice[:, 0], -history.outcomes)
    assert_array_equal(history.outcomes, -numbers[rows])
    assert history.rounds[-1] == len(set(labels)) - 1


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["01/02/2024", "02/01/2024", "01/02/2024"], "day or the month first"),
        (["summer", "autumn", "summer", "winter"], 'unclear when round "winter" came'),
        ([1, None, 2], "row 1.*the round is missing"),
    ],
)
def test_rounds_whose_order_is_unknown_are_refused(labels, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_history({"r": labels, "a": [0.5] * len(labels), "y": [1] * len(labels)}, round="r")


@pytest.mark.parametrize(
    ("days", "doubt"), [([2, 1], "not in order of time"), ([1, 1], "learn from each other")]
)
def test_dates_that_speak_against_the_rows_order_are_noted(days, doubt):
    history = read_history({"d": [f"2024-01-0{d}" for d in days], "a": [0.5, 1], "y": [1, 2]})
    assert doubt in history.notes[0]


def test_a_row_without_advice_needs_no_round():
    history = read_history({"r": [None, 2, 1], "a": ["-", 0.5, 1], "y": ["-", 1, 2]}, round="r")
    assert history.rows.tolist() == [2, 1]


def test_masked_advice_is_asleep_and_outcomes_may_be_a_column_vector():
    history = read_history(np.ma.masked_greater([[1.0, 9.0]], 5), np.array([[2.0]]))
    assert_array_equal(np.c_[history.advice, history.outcomes], [[1, NAN, 2]])


def test_outcomes_may_be_in_a_file_of_their_own(tmp_path):
    (tmp_path / "advice.csv").write_text("day,a\n2024-01-01,1.5\n2024-01-02,2.5\n")
    outcomes = tmp_path / "outcomes.csv"
    outcomes.write_text('"","x"\n"1",3\n"2",4\n')
    assert read_history(tmp_path / "advice.csv", str(outcomes)).outcomes.tolist() == [3, 4]
    outcomes.write_text("x\n3\n")
    with pytest.raises(InvalidInput, match=r"has 1 rows and .* has 2"):
        read_history(tmp_path / "advice.csv", outcomes)
    outcomes.write_text("day,x\n2024-01-02,4\n2024-01-01,3\n")
    with pytest.raises(InvalidInput, match='line 2, column "day" differs'):
        read_history(tmp_path / "advice.csv", outcomes)


def test_probabilities_and_votes_mix_in_one_table():
    history = read_history(
        {
            "a:spam": [0.8, None],
            "b": ["Spam", "ham"],
            "note": ["x", "z"],
            "outcome": ["spam", "ham"],
        }
    )
    assert (history.experts, history.classes) == (["a", "b"], ["spam", "ham"])
    assert_allclose(history.advice, [[[0.8, 0.2], [1, 0]], [[NAN, NAN], [0, 1]]])
    assert history.outcomes.tolist() == [0, 1]


@pytest.mark.parametrize("outcomes", [[1.0, 0.0], ["TRUE", "false"], ["Yes", "No"], [1, -1]])
def test_a_lone_probability_is_that_of_the_positive_class(outcomes):
    history = read_history({"a": [0.75, 0.5], "outcome": outcomes}, of_classes=True)
    assert history.advice[0, 0, int(history.outcomes[0])] == 0.75


def test_numbers_can_be_votes():
    history = read_history({"a": [3, 1, 1], "y": [3, 1, 2]}, of_classes=True)
    assert (history.classes, history.advice[0, 0].tolist()) == (["1", "2", "3"], [0, 0, 1])


def test_a_colon_in_a_name_makes_no_class_of_numbers():
    history = read_history({"h:1": [1.5, 2, 3], "h:2": [2.5, 2, 3], "y": [1, 7, 9]})
    assert (history.experts, history.classes) == (["h:1", "h:2"], [])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ({"a": [1], "outcom": [1]}, {}, 'did you mean "outcom"'),
        ({"a": ["x"], "y": [1]}, {}, 'no column of advice; "a" is text'),
        ({"a": [], "y": []}, {}, "no rows"),
        ({"a": [1], "y": [1]}, {"experts": ["y"]}, "both an expert and the outcome"),
        ({"a": [1], "y": [1]}, {"key": "y"}, "both the outcome and a round or key"),
        ({"a": [0.5, 0.2], "y": ["x", "z"]}, {}, 'such as "a:x"'),
        (
            {"a": [63.5, 0.2], "y": ["no", "yes"]},
            {},
            'row 0, column "a": 63.5 is not a probability',
        ),
        ({"a:x": [1, 1], "a:z": [0, 0], "y": ["x", "zz"]}, {}, 'row 1.*did you mean "z"'),
        ({"a": range(2000), "y": range(2000)}, {"experts": "a", "of_classes": True}, "1,000 cl"),
        ({"a": ["x"], "a:x": [1], "a:z": [0], "y": ["x"]}, {}, '"a" advises twice'),
        ({"a": 1.0, "y": 1.0}, {}, "one value a row"),
        ([1.0, 2.0], {"outcome": [1, 2]}, r"shape \(2,\)"),
        ([[1.0, 2.0]], {}, "needs its outcomes"),
        ([[1.0, 2.0]], {"outcome": [1], "experts": ["a"]}, "2 experts"),
    ],
)
def test_a_table_that_is_no_history_is_refused(data, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_history(data, **options)
