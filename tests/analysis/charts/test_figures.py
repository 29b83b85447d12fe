import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from onlinesvc.analysis import charts


@given(st.integers(1, 5000))
def test_thinning_keeps_both_ends_and_repeats_nothing(length):
    shown = charts.thin(length)
    assert (shown[0], shown[-1], len(set(shown))) == (0, length - 1, min(length, 1000))


def test_many_experts_become_the_leaders_and_the_rest():
    weights = np.random.default_rng(0).dirichlet(np.arange(1, 41), 3000)
    traces = charts.weights_over_time(range(3000), weights, [f"e{i}" for i in range(40)])["data"]
    assert [trace["name"] for trace in traces][-2:] == ["e39", "31 more"]
    assert_allclose(np.sum([trace["y"] for trace in traces], axis=0), np.ones(1000))


def test_a_cycle_in_long_weights_is_averaged_and_not_aliased():
    first = np.arange(9991) % 2
    figure = charts.weights_over_time(range(9991), np.c_[first, 1 - first], ["a", "b"])
    assert_allclose(figure["data"][0]["y"][:-1], 0.5)


def test_what_is_not_finite_is_a_gap_in_valid_json():
    figure = charts.lines([1, 2, 3], {"a": [1.0, np.nan, np.inf]})
    assert json.loads(json.dumps(figure, allow_nan=False))["data"][0]["y"] == [1.0, None, None]


def test_a_guarantee_that_would_flatten_the_regrets_starts_hidden():
    near, far = (charts.regret([1, 2], [[1.0], [2.0]], ["a"], bound) for bound in (5, 5000))
    assert (near["data"][-1]["y"], near["data"][-1].get("visible")) == ([5, 5], None)
    assert far["data"][-1]["visible"] == "legendonly"


def test_a_histogram_counts_on_shared_bins():
    a, b = charts.histogram({"a": [0, 0, np.nan], "b": [1]}, bins=2)["data"]
    assert (a["x"], a["y"], b["y"]) == ([0.25, 0.75], [2, 0], [0, 1])
