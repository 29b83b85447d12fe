import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.analysis.backtest import replay
from onlinesvc.analysis.backtest.reading.long import read_long
from onlinesvc.analysis.tables import as_table
from onlinesvc.errors import InvalidInput
from tests.analysis.backtest.panels import hub, melted, walks

WEEKLY = walks(freq="W-SAT")


def test_a_row_for_each_model_gives_what_a_column_for_each_does():
    wide = walks()
    wide.loc[::4, "Up"] = np.nan
    long = melted(wide).dropna()
    long = long.assign(
        row_id=range(len(long)), version=long.model + "-1", error=long.y - long.value
    )
    result, expected = replay(long.sample(frac=1, random_state=0)), replay(wide)
    assert result.expert_losses == pytest.approx(expected.expert_losses)
    assert_allclose(result.served, expected.served)
    assert list(result.columns())[:5] == ["unique_id", "ds", "cutoff", "outcome", "prediction"]


def test_a_hubs_table_is_read_as_models_and_quantiles():
    long = read_long(as_table(hub(WEEKLY)), [], "observation")
    assert (long.models, long.levels.tolist()) == (["Down", "Naive", "Up"], [0.1, 0.5, 0.9])
    assert_allclose(long.quantiles[:, 1], WEEKLY.Naive.to_numpy()[:, None] + [-4, 0, 4])


def test_a_hubs_medians_are_replayed_by_its_calendar(tmp_path):
    table = hub(WEEKLY)
    trend = {"output_type": "pmf", "output_type_id": "increase", "value": 0.2}
    pd.concat([table, table[:9].assign(**trend)]).to_csv(tmp_path / "hub.csv")
    result = replay(tmp_path / "hub.csv", loss="square")
    assert_allclose(result.predictions, replay(WEEKLY).predictions)
    assert "Of 3 quantile levels, only the median is replayed." in result.notes
    assert "Rows of other output types were skipped: 9." in result.notes
    assert list(result.comparison.horizons) == ["0 weeks", "1 week", "2 weeks"]
    assert result.history.key_names == ["s0", "s1", "s2"]


def test_a_pinball_loss_replays_its_own_level():
    result = replay(hub(WEEKLY), loss="pinball:0.9", experts=["Naive"])
    assert_allclose(result.predictions[:3], WEEKLY.Naive[:3] + 4, rtol=0.02)
    assert_allclose(np.sort(result.history.advice[:, 0]), np.sort(WEEKLY.Naive + 4))


def test_a_loss_whose_level_is_missing_is_refused():
    with pytest.raises(InvalidInput, match=r"no quantile at level 0.2, only at 0.1, 0.5, 0.9"):
        replay(hub(WEEKLY), loss="pinball:0.2")


def test_a_model_that_is_spelled_two_ways_is_pointed_out():
    table = hub(WEEKLY)
    table.loc[0, "model_id"] = "Naive."
    assert any("'Naive.'" in note for note in replay(table).notes)


def test_each_target_of_a_location_is_a_series():
    table = hub(WEEKLY)
    both = pd.concat([table, table.assign(target="deaths", observation=table.observation / 9)])
    assert replay(both).history.roles["key"] == ["location", "target"]


def test_a_column_that_names_a_kind_of_car_makes_no_long_table():
    cars = {"day": ["2024-01-01"] * 6, "model": ["golf", "polo"] * 3, "prediction": [1.5, 2] * 3}
    assert replay(cars | {"y": range(6)}).experts == ["prediction"]


def test_outcomes_given_apart_follow_the_rows_of_the_long_table():
    long = melted(walks())
    assert_array_equal(replay(long.drop(columns="y"), long.y[::-1]).served, replay(long).served)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: pd.concat([t, t[:1]]), '"Naive" has another forecast'),
        (lambda t: t.assign(observation=t.observation + (t.index == 0)), "row 0.* differs from"),
        (lambda t: t.assign(output_type_id=t.output_type_id * 100), "from 0 to 1"),
        (lambda t: t.assign(model_id=t.model_id.mask(t.index == 3)), "row 3.*model is missing"),
        (lambda t: t.drop(columns="observation"), 'no column "outcome"'),
        (lambda t: t.assign(output_type="sample"), "neither quantiles nor point"),
    ],
)
def test_a_long_table_in_doubt_is_refused(change, cause):
    with pytest.raises(InvalidInput, match=cause):
        replay(change(hub(WEEKLY)))
