"""Bad settings, advice and outcomes."""

import numpy as np
import pytest
from numpy import inf, nan

from onlinesvc.core.catalog import make_learner
from onlinesvc.core.losses import loss_values
from onlinesvc.core.types import Settings
from onlinesvc.errors import InvalidEvent, InvalidInput
from tests.core.driving import Pool


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("regression", "hedg"), 'did you mean "hedge"'),
        (("regression", "bayes"), 'no rule "bayes" for regression'),
        (("regression", "auto", {}, "log"), 'no loss "log"'),
        (("regression", "auto", {}, "pinball:1"), "between 0 and 1"),
        (("regression", "auto", {"eta": 1}), "takes none"),
        (("regression", "hedge", {"eta": nan}), "must be from"),
        (("regression", "hedge", {"eta": 1, "horizon": 9}), "only one"),
        (("classification", "halving", {}, "log"), "needs zero-one"),
        (("classification", "boa", {}, "zero-one"), "gradient"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InvalidInput, match=message):
        make_learner(Settings(*settings), 2)


@pytest.mark.parametrize(
    ("row", "message", "expert"),
    [
        ([1, 1e200], "at most", 1),
        ([-inf, nan], "finite", 0),
        ([nan, nan], "asleep", None),
        ([[1, 0], [1.5, -0.5]], "negative", 1),
        ([[0.6, 0.6], [1, 0]], "sum to 1", 0),
        ([[1, 0], [1, nan]], "every class", 1),
        ([[inf, -inf], [1, 0]], "finite", 0),
        ([[nan, nan], [nan, nan]], "asleep", None),
    ],
)
def test_the_first_bad_event_is_named(row, message, expert):
    advice = [np.full(np.shape(row), 0.5), row, np.full(np.shape(row), inf)]
    with pytest.raises(InvalidEvent, match=message) as caught:
        Pool(advice).events(advice)
    assert (caught.value.row, caught.value.expert) == (1, expert)


def test_outcomes_that_cannot_be_learned_are_listed():
    outcomes = np.array([1, nan, inf, 1e200, 0, -1, 0.5, 2])
    assert list(Pool([[1]]).learner.faults(outcomes)) == [1, 2, 3]
    assert "divides" in Pool([[1]], loss="percentage").learner.faults(outcomes)[4]
    assert list(Pool([[[1, 0]]]).learner.faults(outcomes)) == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize(
    ("task", "loss", "points", "expected"),
    [
        ("regression", "square", [4, -1, nan], [9, 4, nan]),
        ("regression", "pinball:0.9", [4, -1, nan], [0.3, 1.8, nan]),
        ("classification", "log", [[0.5, 0.5], [nan, nan]], [np.log(2), nan]),
        ("classification", "brier", [[1, 0], [0.2, 0.8]], [2, 0.08]),
        ("classification", "zero-one", [[0.6, 0.4], [0.4, 0.6], [nan, nan]], [1, 0, nan]),
    ],
)
def test_loss_values_cover_experts_and_keep_gaps(task, loss, points, expected):
    values = loss_values(Settings(task, loss=loss), np.array([points] * 2), np.array([1, nan]))
    np.testing.assert_allclose(values[0], expected)
    assert np.isnan(values[1]).all()
