"""Intervals around a blend of numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.core import schedule
from onlinesvc.core.catalog import make_learner, rule_names
from onlinesvc.core.learner import Run, Stored
from onlinesvc.core.types import Events, Keys, Served
from tests.core.driving import Pool, part, stream

CASES = [(rule, "") for rule in rule_names("regression")] + [
    ("auto", loss) for loss in ("absolute", "percentage", "pinball:0.9")
]


def covered(prediction, outcomes, at=0):
    """For the events that got an interval."""
    low, high = prediction[:, 1 + 2 * at], prediction[:, 2 + 2 * at]
    return ((low <= outcomes) & (outcomes <= high))[~np.isnan(low)]


def change(pool, intervals):
    forms, kept = pool.learner.forms(pool.shape), range(pool.shape.experts)
    pool.learner = learner = make_learner(pool.learner.settings._replace(intervals=intervals))
    stored = Stored(pool.state.vector[None], forms.pool.sizes, pool.shape, kept)
    pool.state = learner.reshape(stored, pool.shape)
    pool.rows = learner.reshape_keys(
        Stored(pool.rows, forms.key.sizes, pool.shape, kept), pool.state
    )


@pytest.mark.parametrize(("rule", "loss"), CASES)
def test_they_cover_and_nest_and_leave_the_rule_as_it_is(rule, loss):
    advice, outcomes = stream(0, 3000, absent=0.2)
    keys = np.arange(3000) % 4 - 1
    plain, pool = (Pool(advice, rule, loss, keys=3, intervals=one) for one in ((), (0.5, 0.9)))
    alone, served = (one.play(advice, outcomes, keys, delay=5) for one in (plain, pool))
    for theirs, ours in zip(alone, served, strict=True):
        assert_array_equal(ours[:, : theirs.shape[1]], theirs)
    assert_array_equal(pool.saved()[: len(plain.saved())], plain.saved())
    assert np.isnan(served.prediction[:8, 1:]).all()
    assert (np.diff(served.prediction[200:, [3, 1, 2, 4]]) >= 0).all()
    for key, rows in ((None, keys > -2), (1, keys == 1)):
        shares = [covered(served.prediction[rows], outcomes[rows], at).mean() for at in (0, 1)]
        assert_allclose(pool.summary(key).coverage, shares)
        assert_allclose(shares, [0.5, 0.9], atol=0.015 if key is None else 0.05)


def test_replay_in_one_go_or_in_stages_equals_the_service():
    advice, outcomes = stream(0, 300, absent=0.2)
    keys, rounds, horizon = np.arange(300) % 4 - 1, np.arange(300) // 10, np.arange(300) % 3
    pool = Pool(advice, keys=3, intervals=(0.5, 0.8))
    order = schedule.in_rounds(np.ones(300, bool), rounds, 1)
    given = pool.learner, pool.state, pool.learner.clean(Events(advice, horizon=horizon)), order
    whole, staged = (Run(*given, keys=Keys(pool.rows, keys), outcomes=outcomes) for _ in range(2))
    replayed = whole.advance().served
    assert_array_equal(
        np.hstack(staged.advance(7).advance(20).advance().served), np.hstack(replayed)
    )
    for step in range(31):
        if (rows := rounds == step).any():
            run = pool.run(
                Events(advice[rows], None, horizon[rows]), schedule.serving(10), keys[rows]
            )
            assert_array_equal(np.hstack(run.served), np.hstack(part(replayed, rows)))
        if (rows := rounds == step - 1).any():
            told = {"served": part(replayed, rows), "outcomes": outcomes[rows]}
            pool.run(
                Events(advice[rows], None, horizon[rows]), schedule.learning(10), keys[rows], **told
            )
    assert_array_equal(pool.saved(), whole.state.vector)
    assert_array_equal(pool.rows, whole.key_rows)


def test_a_live_pool_gains_changes_and_loses_intervals():
    advice, outcomes = stream(0, 1200)
    keys, pool = np.arange(1200) % 3, Pool(advice, keys=3)
    width = len(pool.saved())
    pending = pool.serve(advice[:200], keys[:200])
    change(pool, (0.9,))
    widths = pool.learner.prediction_width, 4, pool.learner.parts_width
    padded = [
        np.pad(old, ((0, 0), (0, new - old.shape[1])), constant_values=np.nan)
        for old, new in zip(pending, widths, strict=True)
    ]
    pool.learn(advice[:200], Served(*padded), outcomes[:200], keys[:200])
    assert np.isfinite(pool.saved()).all()
    assert np.isfinite(pool.rows).all()
    assert np.isnan(pool.summary().coverage).all()
    pool.play(advice[200:], outcomes[200:], keys[200:])
    before = [pool.summary(key).coverage[0] for key in (None, 0)]
    assert_allclose(before, 0.9, atol=0.04)
    change(pool, (0.5, 0.9))
    for key, share in zip((None, 0), before, strict=True):
        assert_array_equal(pool.summary(key).coverage, [np.nan, share])
    change(pool, ())
    assert len(pool.saved()) == width
    assert pool.summary().coverage is None
