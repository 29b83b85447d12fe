import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onlinesvc.analysis.offpolicy import policies
from onlinesvc.analysis.offpolicy.estimates import estimate
from onlinesvc.analysis.offpolicy.log import Layout, read_log
from onlinesvc.analysis.offpolicy.rewards import RewardModel
from onlinesvc.analysis.tables import as_table
from tests.core.bandits.play import Game


def each_arm(arm, probability, reward, **layout):
    frame = pl.DataFrame({"arm": arm, "probability": probability, "reward": np.float64(reward)})
    log = read_log(as_table(frame, "log"), Layout(**layout))
    return sorted(estimate(log, policies.each_arm(log), RewardModel(log)))


def holds(limits, value):
    return limits.low <= value <= limits.high


def test_large_samples_get_the_textbook_intervals():
    random, size = np.random.default_rng(0), 200_000
    first = random.uniform(0.2, 0.8, size)
    arm, reward = random.random(size) > first, random.uniform(-5, 15, size)
    one = each_arm(arm * 1, np.where(arm, 1 - first, first), reward, reward_range=(-5, 15))[0]
    weight = ~arm / first
    ips, snips = np.mean(weight * reward), np.average(reward, weights=weight)
    assert (one.ips, one.snips) == pytest.approx((ips, snips))
    assert one.effective_sample_size == pytest.approx(weight.sum() ** 2 / (weight**2).sum())
    error = 1.96 * np.std(weight * reward) / np.sqrt(size)
    assert one.ips_interval == pytest.approx((ips - error, ips + error), abs=0.01 * error)
    error = 1.96 * np.linalg.norm(weight * (reward - snips)) / weight.sum()
    assert one.snips_interval == pytest.approx((snips - error, snips + error), abs=0.01 * error)
    assert holds(one.guaranteed_interval, 5)
    assert one.guaranteed_interval.high - one.guaranteed_interval.low < 0.5
    assert not one.thin
    assert not one.uncovered


@pytest.mark.parametrize("means", [[0.3, 0.5, 0.6], [0.01, 0.02, 0.03]])
def test_intervals_cover_the_truth_in_logs_of_an_adaptive_pool(means):
    guaranteed, approximate = [], []
    for seed in range(60):
        game, batches = Game("auto", 3, seed=seed), []
        for _ in range(15):
            ticket = game.choose(200)
            reward = game.random.random(200) < np.take(means, ticket.arms)
            game.learn(ticket, reward)
            batches.append((ticket.arms, ticket.probabilities, reward))
        estimates = each_arm(*map(np.concatenate, zip(*batches, strict=True)))
        for one, mean in zip(estimates, means, strict=True):
            guaranteed.append(holds(one.guaranteed_interval, mean))
            intervals = one.snips_interval, one.ips_interval, one.dr_interval
            approximate.append([holds(interval, mean) for interval in intervals])
    assert np.mean(guaranteed) >= 0.98
    assert (np.mean(approximate, axis=0) >= 0.9).all()


def test_an_arm_that_never_paid_is_not_known_exactly():
    never, _ = each_arm([0, 1] * 50, [0.5] * 100, [0] * 99 + [1])
    assert never.snips == never.ips == 0
    assert min(never.snips_interval.high, never.ips_interval.high) > 0.05
    assert never.thin


def test_an_arm_that_never_paid_where_others_often_did_is_not_thin():
    never, _ = each_arm([0, 1] * 500, [0.5] * 1000, [0, 1] * 500)
    assert not never.thin


def test_an_arm_added_late_is_flagged_and_keeps_its_guarantee():
    arm, probability = [0] * 2000 + [0, 1] * 1000, [1.0] * 2000 + [0.5] * 2000
    old, new = each_arm(arm, probability, np.random.default_rng(0).random(4000) < 0.5)
    assert (old.uncovered, new.uncovered) == (False, True)
    assert new.mean_weight == 0.5
    assert not holds(new.ips_interval, 0.5)
    assert holds(new.snips_interval, 0.5)
    assert holds(new.guaranteed_interval, 0.5)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.floats(1e-100, 1), st.floats(0, 1)), min_size=1),
    st.sampled_from([(0, 1), (-10, 10), (-1e18, 0), (1e6, 1e6 + 1)]),
)
def test_any_log_gives_ordered_intervals_inside_the_range(rows, limits):
    (arm, probability, scaled), (low, high) = zip(*rows, strict=True), limits
    reward = low + (high - low) * np.array(scaled)
    for one in each_arm(arm, probability, reward, reward_range=limits):
        assert np.isfinite([one.ips, one.snips]).all()
        assert 0 < one.effective_sample_size <= one.matches * (1 + 1e-9)
        for interval in (
            one.ips_interval,
            one.snips_interval,
            one.dr_interval,
            one.guaranteed_interval,
        ):
            assert low <= interval.low <= interval.high <= high
