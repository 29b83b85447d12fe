import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.analysis.backtest import replay
from onlinesvc.core.catalog import rule_names
from onlinesvc.errors import InvalidInput

HEDGE = {"rule": "hedge", "params": {"eta": 1}}


def forecasts(events=40, seed=0):
    random = np.random.default_rng(seed)
    outcome = random.normal(10, 2, events)
    return {"a": outcome + random.normal(0, 1, events), "b": outcome + 1, "outcome": outcome}


def test_the_scores_are_those_worked_out_by_hand():
    result = replay([[0, 1], [0, 1]], [0, 0], experts=["a", "b"], **HEDGE)
    second = 1 / (1 + np.e)
    assert_allclose(result.predictions, [0.5, second])
    assert_allclose(result.mean_loss, (0.25 + second**2) / 2)
    assert_allclose(result.weights["a"], 1 / (1 + np.exp(-2)))
    assert result.expert_losses == {"a": 0, "b": 1}
    assert (result.plain_mean_loss, result.best_mix_loss) == (0.25, 0)


def test_arrays_dicts_and_frames_give_one_result():
    columns = forecasts()
    expected = replay(np.c_[columns["a"], columns["b"]], columns["outcome"]).predictions
    for data in (columns, pd.DataFrame(columns), pl.DataFrame(columns)):
        assert_array_equal(replay(data).predictions, expected)


def test_an_array_of_probabilities_takes_its_outcomes_by_name():
    advice = [[[0.9, 0.1], [0.5, 0.5]]] * 2
    result = replay(advice, ["up", "up"], classes=["up", "down"], rule="bayes")
    assert_allclose(result.mean_loss, -np.log((0.81 + 0.25) / 2) / 2)


@given(st.integers(0, 23), st.integers(1, 4), st.integers(0, 3), st.booleans())
def test_no_prediction_sees_an_outcome_before_its_time(row, size, delay, keyed):
    columns, rounds = forecasts(24), np.arange(24) // size
    options = {"round": rounds, "delay": delay, "key": np.arange(24) % 2 if keyed else None}
    before = replay(columns, rule="ml-poly", **options).predictions
    columns["outcome"][row] += 3
    after = replay(columns, rule="ml-poly", **options).predictions
    blind = rounds <= rounds[row] + delay
    assert_allclose(after[blind], before[blind], rtol=1e-12)


def test_an_outcome_counts_as_soon_as_its_delay_is_over():
    predictions = replay([[0, 1]] * 4, [0] * 4, delay=2, **HEDGE).predictions
    assert_allclose(predictions, [0.5, 0.5, 0.5, 1 / (1 + np.e)])


def test_a_table_sorted_by_series_gives_what_one_sorted_by_time_does():
    frame = pd.DataFrame(forecasts()).assign(day=np.arange(40) // 2, shop=["x", "z"] * 20)
    by_series = frame.sort_values(["shop", "day"])
    expected = replay(frame, round="day", key="shop").predictions[by_series.index]
    assert_allclose(replay(by_series, round="day", key="shop").predictions, expected)


def test_each_key_learns_its_own_weights():
    options = {"outcome": [0, 1] * 100, "rule": "ml-poly"}
    result = replay([[0.0, 1.0]] * 200, key=["x", "z"] * 100, **options)
    assert_allclose(result.predictions[-2:], [0, 1], atol=0.1)


def test_rows_without_advice_or_outcome_keep_their_place():
    result = replay({"y": [1, 5, None], "a": [None, None, 2], "b": [3, None, 4]}, **HEDGE)
    assert (result.events, result.scored, result.mean_loss) == (2, 1, 4)
    assert_array_equal(np.isnan(result.predictions), [False, True, False])
    assert "the first at the data, row 1" in result.notes[0]


def test_an_expert_that_never_woke_is_asleep_and_has_no_weight():
    found = json.loads(
        json.dumps(replay(forecasts() | {"c": [None] * 40}).to_dict(), allow_nan=False)
    )
    assert (found["expert_losses"]["c"], found["weights"]["c"], found["best_mix"]["c"]) == (
        None,
        0,
        0,
    )


def test_all_rules_are_compared_under_one_loss():
    result = replay(forecasts(), rule="all", loss="absolute")
    assert list(result.rules) == rule_names("regression")
    assert result.rules["boa"] == replay(forecasts(), rule="boa", loss="absolute").mean_loss
    votes = replay({"a": ["x", "z"], "b": ["x", "x"], "y": ["x", "z"]}, rule="all", loss="zero-one")
    assert "halving" in votes.rules
    assert "bayes" in votes.notes[0]


def test_progress_rises_to_the_last_event():
    calls = []
    replay(forecasts(100), progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == ("auto", 100, 100)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ({"a": [1, 2], "y": [None, 0]}, {"loss": "percentage"}, "row 1: the outcome is 0"),
        ({"a": [1, 1e200], "y": [1, 1]}, {}, 'row 1, expert "a"'),
        ({"a": [1, 2], "y": [None, None]}, {}, "no row with both"),
        ({"a": [1], "y": [1]}, {"delay": -1}, "0 or more"),
        ({"a": [1], "y": [1]}, {"rule": "all", "params": {"eta": 1}}, "one rule"),
        ({"a": [1], "y": [1]}, {"rule": "hegde"}, 'did you mean "hedge"'),
    ],
)
def test_what_cannot_be_replayed_is_refused(data, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        replay(data, **options)
