import numpy as np
import pytest
from numpy.testing import assert_allclose
from river import anomaly, preprocessing

import experts
from tests.experts.samples import river

TREES = {"anomaly.HalfSpaceTrees": {"window_size": 50, "height": 4}}
DETECTORS = [
    TREES,
    ["preprocessing.MinMaxScaler", TREES],
    {"anomaly.LODA": {"n_random_cuts": 5}},
    "anomaly.GaussianScorer",
    {"anomaly.GaussianScorer": {"window_size": 40}},
    "anomaly.StandardAbsoluteDeviation",
]


def detector(model, features=("value",)):
    return experts.load(experts.dump(river(model, features=features)))


@pytest.mark.parametrize("model", DETECTORS, ids=str)
@pytest.mark.parametrize("usual", [[5.0], [0.1], [0.0, 1.0]], ids=str)
def test_a_jump_in_a_flat_signal_is_the_most_anomalous(model, usual):
    scores = detector(model).see({"value": np.append(np.resize(usual, 200), 9.0)})
    assert np.isnan(scores[:30]).all()
    assert np.isfinite(scores[100:]).all()
    assert scores[-1] > np.nanmax(scores[:-1])


@pytest.mark.parametrize("model", DETECTORS, ids=str)
def test_a_gap_is_asleep_and_leaves_no_trace(model):
    values = np.random.default_rng(0).normal(size=130)
    with_gaps = detector(model).see({"value": np.insert(values, [0, 110], [np.nan, 1e200])})
    assert np.isnan(with_gaps[111])
    assert_allclose(np.delete(with_gaps, [0, 111]), detector(model).see({"value": values}))


def test_each_row_is_scored_as_river_does_and_then_learned():
    own = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(window_size=50, height=4, seed=0)
    a, b = np.random.default_rng(0).normal(size=(2, 150))
    expected = []
    for row in ({"a": x, "b": y} for x, y in zip(a.tolist(), b.tolist(), strict=True)):
        expected.append(own.score_one(row))
        own.learn_one(row)
    assert_allclose(detector(TREES, ()).see({"b": b, "a": a})[50:], expected[50:])
