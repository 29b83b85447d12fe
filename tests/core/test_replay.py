import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.core.driving import Pool, part, polls, stream


@pytest.mark.parametrize("delay", [0, 2, 100])
def test_rounds_are_served_whole_and_learned_after_the_delay(delay):
    advice, outcomes = stream(0, 40, absent=0.2)
    outcomes[[3, 30]] = np.nan
    rounds, keys = np.repeat(np.arange(14), [5, 5, *[1] * 10, 15, 5]), np.arange(40) % 4 - 1
    quick, slow = Pool(advice, keys=3), Pool(advice, keys=3)
    replayed = quick.play(advice, outcomes, keys, rounds=rounds, delay=delay)
    for step in range(14 + delay):
        if (rows := rounds == step).any():
            assert_allclose(slow.serve(advice[rows], keys[rows]).parts, replayed.parts[rows])
        if (rows := (rounds == step - delay) & ~np.isnan(outcomes)).any():
            slow.learn(advice[rows], part(replayed, rows), outcomes[rows], keys[rows])
    assert_allclose(quick.saved(), slow.saved())
    assert_allclose(quick.rows, slow.rows)


@pytest.mark.parametrize("rule", ["auto", "hedge", "ml-poly"])
def test_it_can_be_resumed_and_stays_with_the_service_over_a_long_stream(rule):
    advice, outcomes = polls()
    whole, pool = Pool(advice, rule).play(advice, outcomes), Pool(advice, rule)
    pieces = [slice(0, 300), *(slice(row, row + 1) for row in range(300, 1001))]
    resumed = [pool.play(advice[rows], outcomes[rows]).prediction for rows in pieces]
    assert_allclose(np.concatenate(resumed), whole.prediction, rtol=0, atol=1e-9)


def test_delays_are_counted():
    advice, outcomes = stream(0, 12)
    pool = Pool(advice)
    pool.play(advice, outcomes, rounds=np.arange(12) // 4)
    assert pool.delays == (18, 3, 0)
    pool.play(advice, outcomes, delay=2)
    assert pool.delays == (18 + 21, 3, 0)


def test_no_events_change_nothing():
    pool = Pool([[1, 2]])
    before = pool.saved()
    assert len(pool.play(np.empty((0, 2)), []).prediction) == 0
    assert_allclose(pool.saved(), before)


def test_each_event_may_have_a_delay_of_its_own():
    advice, outcomes = stream(0, 30)
    rounds, delays = np.arange(30) // 3, np.arange(30) % 3 * 2
    quick, slow = Pool(advice, "ml-poly"), Pool(advice, "ml-poly")
    replayed = quick.play(advice, outcomes, rounds=rounds, delay=delays)
    for step in range(11):
        if (rows := rounds == step).any():
            assert_allclose(slow.serve(advice[rows]).prediction, replayed.prediction[rows])
        rows = np.minimum(rounds + delays, 10) == step
        slow.learn(advice[rows], part(replayed, rows), outcomes[rows])
    assert_allclose(quick.saved(), slow.saved())


def test_events_that_stay_open_keep_later_ones_waiting():
    advice, outcomes = stream(0, 4)
    outcomes[0] = np.nan
    closed, live = Pool(advice), Pool(advice)
    closed.play(advice, outcomes)
    live.play(advice, outcomes, open_ended=True)
    assert (closed.delays, live.delays) == ((0, 0, 0), (3, 1, 1))
