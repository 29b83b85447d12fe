import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from onlinesvc.analysis import charts
from onlinesvc.analysis.charts import figures


@given(st.integers(1, 5000))
def test_thinning_keeps_both_ends_and_repeats_nothing(length):
    shown = figures.thin(length)
    assert (shown[0], shown[-1], len(set(shown))) == (0, length - 1, min(length, 1000))


def test_many_experts_become_the_leaders_and_the_rest():
    weights = np.random.default_rng(0).dirichlet(np.arange(1, 41), 3000)
    traces = charts.weights_over_time(range(3000), weights, [f"e{i}" for i in range(40)]).data
    assert [trace.name for trace in traces][-2:] == ["e39", "31 more"]
    assert_allclose(np.sum([trace.y for trace in traces], axis=0), np.ones(1000), 1e-6)


def test_a_cycle_in_long_weights_is_averaged_and_not_aliased():
    first = np.arange(9991) % 2
    figure = charts.weights_over_time(range(9991), np.c_[first, 1 - first], ["a", "b"])
    assert_allclose(figure.data[0].y[:-1], 0.5)


def test_what_is_not_finite_is_a_gap_in_valid_json():
    figure = charts.lines([1, 2, 3], {"a": [1.0, np.nan, np.inf]})
    assert json.loads(charts.as_json(figure))["data"][0]["y"] == [1.0, None, None]


def test_a_guarantee_that_would_flatten_the_regrets_starts_hidden():
    near, far = (charts.regret([1, 2], [[1.0], [2.0]], ["a"], bound) for bound in (5, 5000))
    assert (near.data[-1].y.tolist(), near.data[-1].hidden) == ([5, 5], False)
    assert far.data[-1].hidden


def test_a_histogram_counts_what_is_finite():
    figure = charts.histogram([0, 0, np.nan, 1], bins=2)
    assert (figure.x.tolist(), figure.data[0].y.tolist()) == ([0.25, 0.75], [2, 1])


def test_a_newcomer_that_leads_at_the_end_is_named():
    weights = np.full((100, 11), 0.1)
    weights[:, -1], weights[-1] = 0, [0.01] * 10 + [0.9]
    figure = charts.weights_over_time(range(100), weights, list("abcdefghijk"))
    assert [trace.name for trace in figure.data][-2:] == ["k", "2 more"]


@given(st.integers(2, 30_000), st.integers(1, 10), st.integers(0, 99))
def test_long_lines_and_scatters_stay_small_and_keep_their_extremes(length, count, seed):
    series = np.random.default_rng(seed).standard_cauchy((count, length))
    series[:, length // 3 : length // 2] = np.nan
    figure = charts.lines(range(length), {str(n): y for n, y in enumerate(series)})
    assert (figure.x[0], figure.x[-1]) == (0, length - 1)
    assert len(figure.x) <= 2002
    cloud = charts.scatter(series[0], series[-1])
    drawn = [*(trace.y for trace in figure.data), cloud.x, cloud.data[0].y]
    for shown, whole in zip(drawn, [*series, series[0], series[-1]], strict=True):
        assert (np.nanmin(shown), np.nanmax(shown)) == (np.nanmin(whole), np.nanmax(whole))
