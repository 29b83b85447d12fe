from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.analysis.backtest import replay
from onlinesvc.errors import InvalidInput
from tests.analysis.backtest.panels import melted, walks

HEDGE = {"rule": "hedge", "params": {"eta": 1}}
RENAMED = {"unique_id": "store", "ds": "date", "cutoff": "made"}


def lessons(columns, **options):
    """How many outcomes each row's prediction had learned from."""
    count = len(next(iter(columns.values())))
    table = columns | {"a": [0.0] * count, "b": [1.0] * count, "y": [0.0] * count}
    return np.log(1 / replay(table, **HEDGE, **options).predictions - 1).round().tolist()


def days(*numbers, clock=""):
    return [f"2024-01-{number:02}{clock}" for number in numbers]


def test_a_forecast_does_not_learn_its_own_outcome_from_an_earlier_cutoff():
    def third(y):
        times = {"unique_id": ["s"] * 4, "ds": days(2, 3, 3, 4), "cutoff": days(1, 1, 2, 2)}
        return replay(times | {"y": [15, y, y, 15], "A": [10] * 4, "B": [20] * 4}).predictions[2]

    assert third(20) == third(10)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2), st.booleans())
def test_an_outcome_changes_no_prediction_issued_before_it_was_known_in_any_row_order(
    seed, horizon, step, lag, ragged
):
    random, frame = np.random.default_rng(seed), walks(3, 6, horizon, step, seed=seed)
    if ragged:
        frame.loc[frame.unique_id == "s1", ["ds", "cutoff"]] += timedelta(days=1)
        frame.loc[random.random(len(frame)) < 0.2, "Up"] = np.nan
        frame = frame.sample(frac=0.8, random_state=seed).reset_index(drop=True)
    before = replay(frame, delay=f"{lag}d").predictions
    shuffled = frame.sample(frac=1, random_state=seed)
    assert_array_equal(replay(shuffled, delay=f"{lag}d").predictions, before[shuffled.index])
    series, time = shuffled.iloc[0][["unique_id", "ds"]]
    shuffled.loc[(shuffled.unique_id == series) & (shuffled.ds == time), "y"] += 7
    blind = shuffled.cutoff < time + timedelta(days=lag)
    after = replay(shuffled, delay=f"{lag}d").predictions
    assert_array_equal(after[blind], before[shuffled.index][blind])


@pytest.mark.parametrize("options", [{}, {"round": "cutoff"}, {"round": "ds"}])
def test_nothing_beats_the_naive_forecast_of_random_walks(options):
    result = replay(walks(5, 150, 6), **options)
    assert result.mean_loss > 0.98 * result.expert_losses["Naive"]


def test_hourly_load_gains_only_what_a_day_old_outcome_can_give():
    """Each day's level is a surprise that the hour before would give away."""
    frame = walks(2, 60, 24, 24, "h")
    surprise = np.random.default_rng(0).normal(0, 30, 120).repeat(24)
    result = replay(frame.assign(y=frame.y + surprise))
    assert result.mean_loss > 0.9 * result.plain_mean_loss


NIXTLA = {"cutoff": days(1, 1, 2, 2, 3, 3, 4), "ds": days(2, 3, 3, 4, 4, 5, 5)}
HUB = {"reference_date": days(1, 2, 3), "target_end_date": days(2, 3, 4)}
NAMED = {"issued": "made", "at": "for"}


@pytest.mark.parametrize(
    ("columns", "options", "learned"),
    [
        (NIXTLA, {}, [0, 0, 1, 1, 3, 3, 5]),
        (NIXTLA, {"delay": 1}, [0, 0, 0, 0, 1, 1, 3]),
        (NIXTLA, {"delay": "1 day"}, [0, 0, 0, 0, 1, 1, 3]),
        (NIXTLA, {"delay": timedelta(hours=25)}, [0, 0, 0, 0, 0, 0, 1]),
        (NIXTLA, {"delay": np.timedelta64(2, "D")}, [0, 0, 0, 0, 0, 0, 1]),
        (NIXTLA, {"round": "cutoff:week"}, [0] * 7),
        ({"cutoff": [9, 9, 10, 11], "ds": [10, 11, 11, 12]}, {}, [0, 0, 1, 3]),
        (HUB, {}, [0, 0, 1]),
        ({"made": days(1, 2, 3), "for": days(2, 3, 4)}, NAMED, [0, 1, 2]),
        # A time that is still being forecast has no outcome yet.
        ({"made": days(1, 2, 3), "for": days(2, 2, 4)}, NAMED, [0, 0, 2]),
        # A day's total is not known on its morning.
        ({"made": days(1, 2, 3, clock=" 09:00"), "for": days(2, 3, 4)}, NAMED, [0, 0, 1]),
        (
            {"made": [f"2024-0{m}-15" for m in (1, 2, 3)], "for": ["2024M2", "2024M3", "2024M4"]},
            NAMED,
            [0, 0, 1],
        ),
        ({"t": days(1, 2, 3, 5)}, {"delay": "1d"}, [0, 0, 1, 3]),
        ({"t": days(3, 1, 2)}, {"at": "t"}, [2, 0, 1]),
        ({"t": days(6, 7, 8, 9, 15)}, {"round": "t:week"}, [0, 0, 2, 2, 4]),
        (
            {"t": ["2024-01-01T23:30+01:00", "2024-01-02T00:30+01:00", "2024-01-02T09:00+01:00"]},
            {"round": "t:day"},
            [0, 1, 1],
        ),
        ({"t": days(3, 2, 1)}, {}, [2, 1, 0]),
        ({"round": days(1, 1, 2)}, {}, [0, 0, 2]),
        ({"t": days(3, 2, 1)}, {"round": "row"}, [0, 1, 2]),
        ({"t": days(1, 2, 1, 2), "shop": list("xxzz")}, {}, [0, 2, 0, 2]),
        ({"t": days(1, 1, 2, 2), "shop": list("xzxz")}, {}, [0, 0, 2, 2]),
        (
            {"week": [51, 52, 1, 2] * 2, "place": list("xxxxzzzz")},
            {"round": "week"},
            [0, 2, 4, 6] * 2,
        ),
        (
            {"month": [*range(7, 13), *range(1, 7)] * 2, "shop": [*"x" * 12, *"z" * 12]},
            {"round": "month"},
            [*range(0, 24, 2)] * 2,
        ),
    ],
)
def test_an_outcome_is_learned_as_soon_as_it_was_known(columns, options, learned):
    assert lessons(columns, **options) == learned


@pytest.mark.parametrize(
    "written",
    [
        lambda t: t.dt.strftime("%Y-%m-%dT%H:%M:%S.000"),
        lambda t: t.dt.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00"),
        lambda t: t.dt.strftime("%m/%d/%y %I:%M %p"),
        lambda t: t.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns"),
        lambda t: t.astype("int64"),
        lambda t: t.dt.to_period("h"),
    ],
)
def test_times_give_one_result_however_they_are_written(written):
    frame = walks(2, 30, 3, freq="12h")
    other = frame.assign(ds=written(frame.ds), cutoff=written(frame.cutoff))
    assert_array_equal(replay(other).predictions, replay(frame).predictions)


def test_named_columns_an_index_and_polars_give_what_nixtlas_columns_do():
    frame = walks()
    expected = replay(frame).predictions
    named = replay(frame.rename(columns=RENAMED), issued="made", at="date", key="store")
    indexed = replay(frame.set_index("unique_id"))
    for result in (named, indexed, replay(pl.DataFrame(frame.to_dict("list")))):
        assert_array_equal(result.predictions, expected)
    assert named.notes[0] == (
        "An outcome is known to the forecasts whose made is at or after its date."
    )


def test_series_without_a_key_are_told_apart_and_pointed_out():
    frame = walks().rename(columns=RENAMED)
    result = replay(frame, issued="made", at="date")
    assert list(result.comparison.series) == ["s0", "s1", "s2"]
    assert "With --key store" in result.notes[1]
    backward = replay(frame[::-1], issued="made", at="date")
    assert_array_equal(backward.predictions[::-1], result.predictions)


def test_a_column_of_dates_named_round_is_taken_as_the_round():
    frame = walks(1, 10, 4).drop(columns=["unique_id", "ds"]).rename(columns={"cutoff": "round"})
    assert_array_equal(replay(frame).predictions, replay(frame, round="round").predictions)


def test_the_ends_of_intervals_are_no_experts():
    frame = walks()
    ends = {"Naive-lo-95": -9, "Naive-hi-95": 9, "Up.lo.97.5": -9, "Up_upper": 9}
    result = replay(frame.assign(**{name: frame.Naive + shift for name, shift in ends.items()}))
    assert_allclose(result.predictions, replay(frame).predictions)
    assert result.history.left_out["Naive-lo-95"] == "a bound of Naive"


def named(frame):
    return frame.rename(columns=RENAMED)


@pytest.mark.parametrize(
    ("change", "options", "question"),
    [
        (named, {}, 'with "date" and "made", it is unclear.*--issued'),
        (named, {"round": "made"}, "Give --issued made --at date"),
        (named, {"issued": "made"}, "with --at"),
        (named, {"issued": "date", "at": "made"}, '"made" is before "date"'),
        (lambda f: f.drop(columns="cutoff"), {}, 'no column "cutoff"'),
        (lambda f: f.drop(columns="cutoff"), {"at": "ds"}, "several rows forecast one outcome"),
        (lambda f: named(f).drop(columns="made"), {}, "several rows forecast one outcome"),
        (lambda f: named(f).assign(horizon=f.index % 3).drop(columns="made"), {}, '"horizon"'),
        (lambda f: f.drop(columns=["ds", "cutoff"]).assign(t=f.index % 24), {}, "--round t"),
        (lambda f: f.drop(columns=["ds", "cutoff", "unique_id"]), {"delay": "2d"}, "needs dates"),
        (lambda f: pd.concat([f, f[:1]]), {}, "row 72 has the series and times of.*row 0"),
        (lambda f: f.assign(ds=f.ds.mask(f.index == 5)), {}, 'row 5, column "ds".*missing'),
        (lambda f: f.assign(ds=f.ds.astype(str).mask(f.index == 5, "soon")), {}, 'row 5.*"soon"'),
        (lambda f: f.assign(ds=f.ds.dt.tz_localize("UTC")), {}, "cannot be compared"),
        (lambda f: f.assign(ds=f.ds.dt.day, cutoff=f.cutoff.dt.day), {"delay": "1d"}, "no dates"),
        (lambda f: f.drop(columns="ds"), {}, 'no column "ds"'),
        (lambda f: f.drop(columns=["ds", "cutoff"]), {}, "nothing says when"),
        (
            lambda f: f.drop(columns="ds").assign(horizon=f.index % 3),
            {"round": "cutoff"},
            "--delay",
        ),
        (lambda f: melted(f, "algo", "fc"), {}, 'rows that differ in "algo"'),
        (lambda f: f, {"delay": "5m"}, "such as 90min"),
        (lambda f: f, {"round": "Up:day"}, "only dates have a day"),
    ],
)
def test_where_rows_cannot_be_placed_in_time_the_user_is_asked(change, options, question):
    with pytest.raises(InvalidInput, match=question):
        replay(change(walks()), **options)


@pytest.mark.parametrize(
    ("columns", "options", "question"),
    [
        ({"born": ["1980-05-17", "1951-01-02", "1999-12-30", "1980-05-19"]}, {}, "--round row"),
        (
            {"cutoff": ["01/02/2024", "02/01/2024"], "ds": ["03/03/2024", "04/04/2024"]},
            {},
            "day or the month first",
        ),
        ({"year": [2023] * 2 + [2024] * 2, "week": [1, 2] * 2}, {"round": "week"}, "several years"),
    ],
)
def test_times_that_may_mean_two_things_are_refused(columns, options, question):
    with pytest.raises(InvalidInput, match=question):
        lessons(columns, **options)
