import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.analysis.backtest import replay, wording
from onlinesvc.errors import InvalidInput
from tests.analysis.backtest.panels import walks


def test_the_median_is_that_of_the_experts_who_are_awake():
    random = np.random.default_rng(0)
    advice, y = random.normal(size=(50, 5)), random.normal(size=50)
    advice[:, 1:][random.random((50, 4)) < 0.4] = np.nan
    assert_allclose(replay(advice, y).median_loss, np.mean((np.nanmedian(advice, 1) - y) ** 2))


def test_a_benchmark_is_scored_and_not_blended():
    frame = walks()
    frame.loc[:5, "Naive"] = np.nan
    result = replay(frame, benchmark="Naive")
    assert_array_equal(result.predictions, replay(frame.drop(columns="Naive")).predictions)
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert found["benchmarks"] == {"Naive": pytest.approx(((frame.Naive - frame.y) ** 2).mean())}
    assert_allclose(found["comparison"]["blend"], ((result.predictions - frame.y)[6:] ** 2).mean())
    assert "Against Naive" in wording.verdict(result)[0]


def test_a_benchmark_may_give_probabilities():
    table = {"a:x": [0.5, 0.5], "old:x": [0.9, 0.2], "y": ["x", "z"]}
    result = replay(table, benchmark="old", loss="log")
    assert (result.experts, result.median_loss) == (["a"], None)
    assert_allclose(result.benchmarks["old"], -np.log([0.9, 0.8]).mean(), rtol=1e-5)


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["Naiv"], 'did you mean "Naive"'), (["Naive", "Up", "Down"], "no column of advice")],
)
def test_benchmarks_that_cannot_be_are_refused(names, cause):
    with pytest.raises(InvalidInput, match=cause):
        replay(walks(), benchmark=names)


@pytest.mark.parametrize(
    ("freq", "horizons"),
    [("D", ["1 day", "2 days", "3 days"])]
    + [(freq, ["step 1", "step 2", "step 3"]) for freq in ("MS", "B")],
)
def test_losses_are_split_by_horizon_and_by_series(freq, horizons):
    frame = walks(series=6, freq=freq)
    result = replay(frame, benchmark="Naive")
    losses = frame.assign(ours=result.predictions)[["ours", "Naive"]].sub(frame.y, axis=0) ** 2
    comparison, of_series = result.comparison, losses.groupby(frame.unique_id).mean()
    assert list(comparison.horizons) == horizons
    by_horizon = [part[1:] for part in comparison.horizons.values()]
    assert_allclose(by_horizon, losses.groupby(frame.index % 3).mean())
    ratios = of_series.ours / of_series.Naive
    assert_allclose(comparison.series_ratio, ratios.prod() ** (1 / 6))
    assert comparison.series_worse == (ratios > 1).sum()


def test_an_equally_good_benchmark_is_seldom_called_better_or_worse():
    """All series share their shocks, and so do neighbouring horizons and cutoffs."""
    frame, alarms = walks(4, 60, 4)[["unique_id", "ds", "cutoff"]], 0
    made, due = ((frame[name] - frame.cutoff.min()).dt.days for name in ("cutoff", "ds"))
    for seed in range(100):
        a, b = (
            path[due] - path[made]
            for path in np.random.default_rng(seed).normal(size=(2, 64)).cumsum(1)
        )
        table = frame.assign(y=0.0, a=a, b=b)
        alarms += replay(table, benchmark="b", rule="ml-poly").comparison.beyond_noise
    assert alarms <= 9
    assert replay(table.assign(b=3 * b), benchmark="b", rule="ml-poly").comparison.beyond_noise


def test_a_few_overlapping_rounds_prove_nothing():
    result = replay(walks(50, 4, 4))
    assert result.comparison.interval is None
    assert "too few rounds to tell" in wording.verdict(result)[0]


def test_no_headline_rests_on_advice_about_a_few_events():
    frame = walks(cutoffs=30)
    rare = (frame.y + 0.01).where(frame.index % 10 == 0)
    result = replay(frame.assign(rare=rare, old=rare + 50), benchmark="old")
    assert result.experts[wording.best_expert(result)] == "Naive"
    assert result.comparison.name == "plain mean"
