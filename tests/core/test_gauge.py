import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from onlinesvc.core import gauge
from onlinesvc.core.batch import Batch


def advance(gauges, series, errors):
    return gauge.advance(gauges, series, errors, Batch(errors[..., None]))


@given(st.integers(0, 10**6))
def test_a_batch_equals_its_events_one_by_one(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(40, 3)) * rng.choice([0, 1e-40, 1, 1, 1, 30, 1e50], (40, 1))
    series, gauges = rng.choice(3, 40, p=[0.7, 0.2, 0.1]), np.zeros((3, gauge.WIDTH))
    after, readings = advance(gauges, series, errors)
    for row, index in enumerate(series):
        gauges[[index]], reading = advance(gauges[[index]], None, errors[[row]])
        assert_allclose(readings[row], reading[0], rtol=1e-10)
    assert_allclose(after, gauges, rtol=1e-10)


def test_a_peak_rises_step_by_step_to_errors_that_keep_coming():
    errors = np.array([1.0] * 10 + [100.0] * 7)[:, None]
    _, readings = advance(np.zeros((1, gauge.WIDTH)), None, errors)
    assert_allclose(readings[9:, 1], [1, 2.5, 6.25, 15.6, 39, 97.2, 100, 100], rtol=0.005)


def test_the_past_fades_within_a_very_long_batch():
    errors = np.array([1e40] * 10 + [1.0] * 400_000)[:, None]
    _, readings = advance(np.zeros((1, gauge.WIDTH)), None, errors)
    assert_allclose(readings[-1], 1)
