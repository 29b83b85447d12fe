"""What holds for a learner whatever its rule."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.learner import Run
from onlinesvc.core.types import Delays, Events, Keys, Settings, Shape


def test_equal_settings_share_a_learner_while_it_is_held():
    first, second = (make_learner(Settings("regression", "hedge", {"eta": 0.123})) for _ in "ab")
    assert first is second
    assert make_learner(Settings("regression", "hedge", {"eta": 0.124})) is not first
    held = weakref.ref(first)
    del first, second
    gc.collect()
    assert held() is None


def strided(array):
    return np.repeat(array, 2, axis=0)[::2]


def narrow(array):
    return array.astype(np.float32 if array.dtype == float else np.int32)


@pytest.mark.parametrize("stored", [np.asfortranarray, strided, narrow])
def test_a_run_does_not_depend_on_how_its_arrays_are_stored(stored):
    random, learner = np.random.default_rng(0), make_learner(Settings("regression"))
    state, order = learner.start(Shape(3, 0)), schedule.in_rounds(np.ones(40, bool))
    advice, outcomes, importance = (random.integers(1, 9, size) * 1.0 for size in ((40, 3), 40, 40))
    rows, keys = learner.start_keys(state, 4) + 0.5, random.integers(-1, 4, 40)
    expected, found = (
        Run(
            learner,
            state,
            Events(form(advice)),
            order,
            keys=Keys(form(rows), form(keys)),
            outcomes=form(outcomes),
            importance=form(importance),
        ).advance()
        for form in (np.array, stored)
    )
    assert_array_equal(found.served.prediction, expected.served.prediction)
    assert_array_equal(found.key_rows, expected.key_rows)


@pytest.mark.parametrize(
    ("chances", "costs", "threshold", "label"),
    [
        ([0.5, 0.5], (1.0, 1.0), 0.5, 1),
        ([0.75, 0.25], (1.0, 1.0), 0.25, 1),
        ([0.25, 0.75], (3.0, 1.0), 0.0, 0),
        ([0.25, 0.75], (1.0, 1.0), 0.0, 1),
    ],
)
def test_accuracy_settles_a_tie_as_the_served_label_does(chances, costs, threshold, label):
    settings = Settings("classification", watched=True, costs=costs, threshold=threshold)
    learner, event = make_learner(settings, 2), Events(np.array([[chances]]))
    order, outcomes = schedule.in_rounds(np.ones(1, bool)), np.array([label], float)
    run = Run(learner, learner.start(Shape(1, 2)), event, order, outcomes=outcomes).advance()
    assert learner.summary(run.state, event, Delays()).accuracy == 1
