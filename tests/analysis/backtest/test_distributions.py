"""Replays of quantiles, and of numbers with intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import onlinesvc
from onlinesvc.analysis.backtest import replay
from onlinesvc.analysis.backtest.loading import load
from onlinesvc.analysis.backtest.report import report
from onlinesvc.analysis.tables import write_table
from onlinesvc.cli.main import main
from onlinesvc.errors import InvalidInput
from tests.analysis.backtest.panels import hub, walks

EXPERTS, LEVELS = ["Naive", "Up", "Down"], [0.1, 0.5, 0.9]
WEEKLY = walks(freq="W-SAT")
HUB = hub(WEEKLY)


def with_bounds(frame, models=EXPERTS):
    ends = {"lo": -4, "hi": 4}
    return frame.assign(**{f"{m}-{end}-80": frame[m] + ends[end] for m in models for end in ends})


def wis(quantiles, outcomes):
    misses = np.asarray(outcomes)[:, None] - quantiles
    return 2 * np.maximum(misses * LEVELS, misses * (np.array(LEVELS) - 1)).mean()


def target_data():
    actuals = WEEKLY.drop_duplicates(["unique_id", "ds"]).sample(frac=1, random_state=0)
    dates = actuals.ds.dt.strftime("%Y-%m-%d")
    return pd.DataFrame({"date": dates, "location": actuals.unique_id, "value": actuals.y})


def test_everything_in_a_hubs_table_is_scored_by_wis():
    result, spread = replay(HUB, benchmark="Up"), np.array([-4, 0, 4])
    naive, y = WEEKLY[["Naive"]].to_numpy() + spread, WEEKLY.y
    assert result.mean_loss == pytest.approx(wis(result.predictions, y))
    assert result.expert_losses["Naive"] == pytest.approx(wis(naive, y))
    assert result.benchmarks["Up"] == pytest.approx(wis(naive + 2, y))
    assert [result.plain_mean_loss, result.median_loss] == pytest.approx([wis(naive - 1.5, y)] * 2)
    assert result.best_mix_loss <= result.expert_losses["Naive"] * (1 + 1e-9)
    inside = y.between(result.quantiles[0.1], result.quantiles[0.9]).mean()
    assert result.to_dict()["coverage"] == {"0.8": pytest.approx(inside)}


def test_the_layouts_agree_and_each_is_written_as_it_was_read(tmp_path):
    long, wide = replay(HUB), replay(with_bounds(WEEKLY), experts=sorted(EXPERTS))
    assert_allclose(long.predictions, wide.predictions)
    assert list(wide.columns()) == [*WEEKLY.columns[:4], "blend-lo-80", "blend", "blend-hi-80"]
    assert list(long.columns()) == list(HUB.columns)
    for result in (long, wide):
        write_table(tmp_path / "out.csv", result.columns())
        assert replay(tmp_path / "out.csv").expert_losses == {
            "blend": pytest.approx(result.mean_loss)
        }


@pytest.mark.parametrize("asked", [{"loss": "square"}, {"rule": "boa"}, {"intervals": [0.9]}])
def test_a_loss_a_rule_or_intervals_ask_for_the_point_forecasts(asked):
    expected = replay(WEEKLY, **asked).predictions
    assert_array_equal(replay(with_bounds(WEEKLY), **asked).predictions, expected)
    assert_allclose(replay(HUB, **asked).predictions, expected)


def test_a_model_without_bounds_is_left_out_only_if_quantiles_are_asked_for():
    table = with_bounds(WEEKLY, ["Naive", "Up"])
    assert replay(table).mean_loss == replay(WEEKLY).mean_loss
    result = replay(table, loss="wis")
    assert (result.experts, result.history.left_out) == (["Naive", "Up"], {"Down": "no quantiles"})
    with pytest.raises(InvalidInput, match='no quantiles of "Down"'):
        replay(table, loss="wis", benchmark="Down")


def test_a_column_named_median_is_the_median():
    table = with_bounds(WEEKLY)
    other = table.assign(**{"Up-median": table.Up, "Up": 0.0})
    assert_array_equal(replay(other).served, replay(table).served)


def test_columns_named_by_level_are_quantiles_only_if_asked():
    table = {"ridge:0.1": [1.5, 2.5], "ridge:0.9": [3.5, 4.5], "y": [2.0, 3.0]}
    assert replay(table).experts == ["ridge:0.1", "ridge:0.9"]
    assert replay(table, loss="wis").history.levels == [0.1, 0.9]


def test_a_forecast_that_lacks_a_level_sleeps_and_a_rare_level_is_passed_over():
    is_up = HUB.model_id == "Up"
    extra = HUB[(HUB.model_id == "Naive") & (HUB.output_type_id == 0.9)].assign(output_type_id=0.99)
    table = pd.concat([HUB[~is_up | (HUB.output_type_id != 0.1)], extra])
    result = replay(table)
    assert np.isnan(result.expert_losses["Up"])
    assert "Levels that most forecasts lack were passed over: 0.99." in result.notes
    assert any("asleep: 72 of Up. All have --quantiles 0.5,0.9." in note for note in result.notes)
    assert replay(table, quantiles=[0.5, 0.9]).summary.counts.tolist() == [72] * 3
    with pytest.raises(InvalidInput, match='benchmark "Up" lacks some levels'):
        replay(table, benchmark="Up")
    with pytest.raises(InvalidInput, match=r"give --quantiles some of 0.1,0.5,0.9,0.99"):
        replay(table, quantiles=[0.25])


def test_other_targets_and_output_types_change_nothing(tmp_path):
    some = HUB[HUB.output_type_id == 0.5]
    others = [
        some.assign(target="trend", output_type="pmf", output_type_id="up", observation=1),
        some.assign(output_type="sample", output_type_id="s17"),
        some.assign(output_type="mean", output_type_id=None, value=0),
        HUB[HUB.horizon == 0].assign(target="peak", horizon=None, target_end_date=pd.NaT),
    ]
    pd.concat([*others, HUB]).to_csv(tmp_path / "hub.csv", index=False, na_rep="NA")
    result = replay(tmp_path / "hub.csv")
    assert_allclose(result.served, replay(HUB).served)
    assert result.history.key_names == ["s0", "s1", "s2"]


def as_time_series(actuals):
    newest = actuals.rename(columns={"value": "observation"}).assign(target="wk inc hosp")
    old, other = newest.assign(observation=0), newest.assign(target="deaths", observation=1)
    versions = [(newest, "2025-02-01"), (old, "2025-01-01"), (other, "2025-03-01")]
    return pd.concat([rows.assign(as_of=day) for rows, day in versions])


def as_oracle(actuals):
    rows = actuals.rename(columns={"value": "oracle_value", "date": "target_end_date"})
    numbers = [rows.assign(output_type="quantile", horizon=horizon) for horizon in (0, 1)]
    return pd.concat([rows.assign(output_type="pmf", oracle_value=0), *numbers])


@pytest.mark.parametrize("form", [lambda t: t.assign(rate=0.5), as_time_series, as_oracle])
def test_a_hubs_target_data_is_joined_by_location_and_date(tmp_path, form):
    form(target_data()).to_csv(file := tmp_path / "target.csv", index=False)
    result, expected = replay(HUB.drop(columns="observation"), file), replay(HUB)
    assert_allclose(result.served, expected.served)
    assert result.mean_loss == pytest.approx(expected.mean_loss)


def test_target_data_is_joined_by_labels_that_are_no_key():
    table, actuals = (t.rename(columns={"location": "region"}) for t in (HUB, target_data()))
    result = replay(table.drop(columns="observation"), actuals)
    assert result.mean_loss == pytest.approx(replay(table).mean_loss)


def test_a_frame_of_actuals_replaces_a_tables_own_and_may_lack_some():
    actuals = WEEKLY[["unique_id", "ds", "y"]].drop_duplicates()[:-1]
    result = replay(WEEKLY.assign(y=WEEKLY.y + 0.5), actuals)
    assert (result.experts, result.scored) == (EXPERTS, 71)
    assert_array_equal(result.predictions, replay(WEEKLY).predictions)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: pd.concat([t, t[:1].assign(value=0)]), "differs from"),
        (lambda t: t.drop(columns="location"), 'needs a column "location"'),
        (lambda t: t.assign(location="x" + t.location), "no outcome for any forecast"),
    ],
)
def test_target_data_in_doubt_is_refused(change, cause):
    with pytest.raises(InvalidInput, match=cause):
        replay(HUB.drop(columns="observation"), change(target_data()))


@given(st.lists(st.lists(st.floats(-1e9, 1e9), min_size=7, max_size=7), min_size=1, max_size=20))
def test_replayed_quantiles_never_cross(rows):
    rows = np.array(rows)
    result = replay(rows[:, 1:].reshape(-1, 2, 3), rows[:, 0], quantiles=LEVELS)
    assert (np.diff(result.predictions) >= 0).all()


PANEL = walks(12, 24, 3)
KINDS = {
    "quantiles": (with_bounds(PANEL), {"quantiles": LEVELS}, "blend"),
    "intervals": (PANEL, {"intervals": [0.8]}, "prediction"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_replay_a_local_pool_and_the_server_agree(address, name, kind):
    frame, settings, model = KINDS[kind]
    replayed = pd.DataFrame(replay(frame, **settings).columns())
    expected = replayed[[f"{model}-lo-80", model, f"{model}-hi-80"]]
    assert expected[-36:].notna().all(axis=None)
    actuals = frame[["unique_id", "ds", "y"]].drop_duplicates()
    with onlinesvc.local() as local, onlinesvc.connect(address) as remote:
        for svc in (local, remote):
            pool, blends = svc.create_pool(name, experts=EXPERTS, **settings), []
            for cutoff, forecasts in frame.groupby("cutoff"):
                pool.actuals(actuals[actuals.ds <= cutoff])
                blends.append(pool.blend(forecasts)[["blend-lo-80", "blend", "blend-hi-80"]])
            assert_allclose(pd.concat(blends).sort_index(), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_history_is_loaded_once_and_the_pools_export_replays(svc, name, tmp_path, kind):
    frame, settings, _ = KINDS[kind]
    crossing = frame.assign(Up=frame.Up + 9)
    result = replay(crossing, **settings)
    assert load(svc, name, result) == (result.events, 0)
    assert load(svc, name, result) == (0, result.events)
    assert svc.pool(name).stats().loss == pytest.approx(result.mean_loss)
    write_table(tmp_path / "export.csv", svc.pool(name).export())
    again = replay(tmp_path / "export.csv", benchmark="prediction")
    assert "Every prediction is the one that the pool served." in again.notes
    assert_allclose(np.sort(again.served, 0), np.sort(result.served, 0), rtol=1e-9)
    assert again.benchmarks["prediction"] == pytest.approx(result.mean_loss)
    assert replay(tmp_path / "export.csv", experts=["Up"]).experts == ["Up"]


def test_a_pool_that_exists_decides_between_quantiles_and_numbers(address, tmp_path):
    HUB.to_csv(file := tmp_path / "hub.csv", index=False)

    def run(pool, *options):
        arguments = ["replay", str(file), "--json", "--server", address, "--pool", pool, *options]
        return CliRunner().invoke(main, arguments)

    for pool, options in [("some", ["--quantiles", "0.1,0.9"]), ("point", ["--intervals", "0.8"])]:
        first, second = (json.loads(run(pool, *given).stdout) for given in (options, []))
        assert (first["learned"], second["skipped"], [*first["coverage"]]) == (72, 72, ["0.8"])
        assert second["mean_loss"] == first["mean_loss"]
    assert "has quantiles [0.1, 0.9], not [0.5]" in run("some", "--quantiles", "0.5").output


@pytest.mark.parametrize("kind", KINDS)
def test_the_report_has_a_fan_chart_and_coverage(kind):
    frame, settings, _ = KINDS[kind]
    result = replay(frame, **settings)
    page = report(result)
    assert all(text in page for text in ("<h2>Fan chart", "3 steps ahead", "<h2>Coverage"))
    assert f"Inside the 80% interval</dt><dd>{result.coverage[0.8]:.1%}" in page


def test_intervals_without_enough_errors_are_null():
    result = replay({"a": [1.5, 2.5], "y": [1.0, 3.0]}, intervals=[0.9])
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["coverage"] == {"0.9": None}
    assert "2 events came before there were enough errors" in report(result)
