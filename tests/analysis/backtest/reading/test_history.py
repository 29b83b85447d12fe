import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc import identity
from onlinesvc.analysis.backtest.reading import read_history
from onlinesvc.errors import InvalidInput

NAN = np.nan
DAYS = pd.date_range("2024-01-01", periods=6, name="day")
INDEXES = [
    DAYS,
    DAYS.rename(None).tz_localize("Europe/Berlin"),
    pd.RangeIndex(6),
    pd.Index(list("pqrstu")),
    pd.MultiIndex.from_product([["x", "z"], DAYS[:3]], names=["shop", "day"]),
]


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
        ([51, 52, 1, 2] * 2, [0, 4, 1, 5, 2, 6, 3, 7]),
        ([2, 1, 52, 51], [3, 2, 1, 0]),
        ([1, 2, 51, 52] * 2, [0, 4, 1, 5, 2, 6, 3, 7]),
        ([3, 4, 1, 2, 3, 4], [2, 3, 0, 4, 1, 5]),
        (["2020 Feb", "2020 Jan", "2019 Dec"], [2, 1, 0]),
        (["February 2020", "January 2020", "December 2019"], [2, 1, 0]),
        (["2020M10", "2020M9", "2020M1"], [2, 1, 0]),
        (["Q1 2001", "Q4 2000", "Q1 2000"], [2, 1, 0]),
        (["2023-W10", "2023-W9", "2022-W52"], [2, 1, 0]),
        (["1/2021", "12/2020", "2/2020"], [2, 1, 0]),
        (["2/1/2024 1:00", "2/1/2024", "1/31/2024 23:00"], [2, 1, 0]),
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
        ([1, 52, 2, 51, 1, 51, 52, 2, 1], "whether 52 came before 1"),
        ([1, None, 2], "row 1.*the round is missing"),
    ],
)
def test_rounds_whose_order_is_unknown_are_refused(labels, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_history({"r": labels, "a": [0.5] * len(labels), "y": [1] * len(labels)}, round="r")


def test_rows_of_one_date_that_are_taken_from_the_top_are_noted():
    history = read_history(
        {"d": ["2024-01-01"] * 2 + ["2024-01-02"], "a": [0.5] * 3, "y": [1, 2, 3]}
    )
    assert history.rounds is None
    assert "learn from the rows above" in history.notes[0]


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


@given(st.sampled_from(INDEXES), st.lists(st.permutations(range(6)), min_size=4, max_size=4))
def test_pandas_objects_are_matched_by_their_index_whichever_argument_they_are(index, orders):
    a, b, y, key = (
        pd.Series(np.arange(6) + 0.5, index).iloc[list(order)] + shift
        for order, shift in zip(orders, [0, 10, 0.25, 0], strict=True)
    )
    for data in ({"a": a, "b": b}, pd.DataFrame({"a": a, "b": b})):
        history = read_history(data, y, key=key)
        assert_array_equal(history.advice, history.outcomes[:, None] + [-0.25, 9.75])
        assert_array_equal(np.array(history.key_names, float)[history.keys], history.advice[:, 0])
    history = read_history(np.ones((6, 2)), y, key=key)
    assert_array_equal(np.array(history.key_names, float)[history.keys] + 0.25, history.outcomes)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ["day", None])
def test_an_index_of_dates_is_matched_with_a_column_of_them(make, name):
    frame = make({"day": DAYS.strftime("%Y-%m-%d").tolist(), "a": np.arange(6) + 0.5})
    y = pd.Series(np.arange(6.0), DAYS.rename(name))
    assert_array_equal(read_history(frame, y[:0:-1]).outcomes, [NAN, 1, 2, 3, 4, 5])


def test_one_instant_matches_itself_in_another_zone():
    frame = pd.DataFrame({"a": np.arange(6) + 0.5}, INDEXES[1])
    y = pd.Series(np.arange(6.0), INDEXES[1].tz_convert("UTC"))
    assert read_history(frame, y[::-1]).outcomes.tolist() == y.tolist()


def test_a_default_index_beside_dates_is_a_position():
    frame = pd.DataFrame({"a": np.arange(6) + 0.5}, DAYS)
    assert read_history(frame, pd.Series(np.arange(6.0))).outcomes.tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        (DAYS[:3], DAYS[3:], "matches no labels"),
        (DAYS[:3], DAYS[[0, 0, 1]], 'has "2024-01-01" twice'),
        ([0, 2, 5], range(3), "number their rows differently"),
    ],
)
def test_indexes_that_cannot_be_matched_are_refused(ours, theirs, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_history(pd.DataFrame({"a": 0.5}, ours), pd.Series(1.0, theirs))


def test_index_levels_are_columns_but_no_experts():
    frame = pd.DataFrame({"day": DAYS[::-1], "lot": [1.5, 2.5] * 3, "a": 0.5, "y": 1.0})
    history = read_history(frame.set_index(["day", "lot"]), round="day")
    assert (history.rows.tolist(), history.experts) == ([5, 4, 3, 2, 1, 0], ["a"])
    assert read_history(frame.set_index("lot"), key="lot").key_names == ["1.5", "2.5"]


@pytest.mark.parametrize(("rows", "decimals"), [(4, 12), (300, 12), (300, 1)])
@pytest.mark.parametrize(
    "computed",
    [
        lambda y, p: abs(y - p),
        lambda y, p: y - p,
        lambda y, p: p - y,
        lambda y, p: (y - p) ** 2,
        lambda y, p: 100 * abs(y - p) / y,
    ],
)
def test_a_column_computed_from_the_outcome_is_left_out_and_named(computed, rows, decimals):
    y, noise, other = np.random.default_rng(0).normal([[9], [0], [0]], 2, (3, rows))
    columns = {"c": computed(y, y + noise), "y": y, "prediction": y + noise, "b": y + other}
    history = read_history({name: column.round(decimals) for name, column in columns.items()})
    assert history.experts == ["prediction", "b"]
    assert history.left_out == {"c": "computed from the outcome and prediction"}


def test_a_residual_nearer_to_the_outcome_than_its_forecast_is_known_by_its_name():
    y, forecast = np.random.default_rng(0).normal(0, [[1], [0.1]], (2, 50))
    assert read_history({"y": y, "residual": y - forecast, "a": forecast}).experts == ["a"]


def test_a_copy_of_the_outcome_and_a_column_of_hits_are_left_out():
    y, a = np.random.default_rng(0).random((2, 50))
    assert read_history({"outcome": y, "sold": y, "a": a}).experts == ["a"]
    hits = {"y": y.round(), "a": a, "right": 1.0 * (a.round() == y.round())}
    assert read_history(hits, of_classes=True).experts == ["a"]


@pytest.mark.parametrize(
    ("table", "of_classes"),
    [
        ({"a": range(0, 40, 2), "b": range(1, 41, 2), "y": range(0, 40, 2)}, False),
        ({"a": [1.0, 2, 4], "b": [-1.0, -2, -4], "y": [0] * 3}, False),
        ({"a": [1.0, 2, 4], "b": [1.0, 2, 4], "y": [2, 4, 8]}, False),
        ({"a": [*range(30)] * 2, "b": [7, 3] * 30, "y": [*range(30)] * 2}, True),
        ({"a": [0, 1] * 20, "b": [1, 0] * 20, "c": [1] * 40, "y": [0, 1] * 20}, True),
        ({"a": [1, 1, 0] * 10, "b": [0, 0, 1] * 10, "y": [1] * 29 + [0]}, True),
    ],
)
def test_an_expert_may_be_right_about_every_class_or_a_few_numbers(table, of_classes):
    assert read_history(table, of_classes=of_classes).left_out == {}


@given(st.integers(0, 1000), st.integers(5, 60), st.sampled_from([0, 1, 100]), st.integers(1, 3))
def test_honest_forecasts_are_never_taken_for_errors(seed, rows, level, decimals):
    random = np.random.default_rng(seed)
    y = random.normal(level, 3, rows)
    advice = {f"e{noise}": y + random.normal(0, noise, rows) for noise in (0.5, 1, 2, 5)}
    advice |= {"naive": np.roll(y, 1), "zero": 0 * y + 0.001, "half": y / 2}
    history = read_history({n: c.round(decimals) for n, c in (advice | {"y": y}).items()})
    assert not [why for why in history.left_out.values() if "computed" in why]


@pytest.mark.parametrize(
    ("keys", "shown"),
    [(["North", "NORTH"], "'North' and 'NORTH'"), (["\xe9", "e\u0301"], r"'\xe9' and 'e\u0301'")],
)
def test_keys_that_look_alike_are_pointed_out(keys, shown):
    history = read_history({"k": keys, "a": [0.5, 1], "y": [1, 2]}, key="k")
    assert history.notes == [f"{shown} count as two keys. If they are one, spell them alike."]


def test_a_key_of_several_columns_is_the_tuple_that_a_client_would_give():
    frame = pd.DataFrame({"shop": ["x", "x", "z"], "item": [1, 2, 1], "a": 0.5, "y": 1.0})
    for key in (["shop", "item"], frame[["shop", "item"]]):
        names = read_history(frame, key=key).key_names
        assert identity.canonical(names) == identity.texts([("x", 1), ("x", 2), ("z", 1)])


def test_an_index_of_ids_is_matched_with_a_column_of_them():
    frame = pd.DataFrame({"order": list("pqr"), "a": 0.5})
    history = read_history(frame, pd.Series({"r": 3.0, "p": 1.0}))
    assert_array_equal(history.outcomes, [1, NAN, 3])
    assert history.notes == ["Rows not in the index of the outcome: 1."]


def test_dates_that_match_no_column_of_dates_are_not_paired_by_position():
    with pytest.raises(InvalidInput, match="to_numpy"):
        read_history(pl.DataFrame({"day": DAYS.to_numpy(), "a": 0.5}), pd.Series(1.0, INDEXES[1]))
