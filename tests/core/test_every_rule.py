"""One table of checks, crossed with every rule."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from onlinesvc.core import schedule
from onlinesvc.core.catalog import rule_names
from onlinesvc.core.types import Events
from tests.core.driving import Pool, part, stream

NUMBERS = [(0, rule, "", {}) for rule in rule_names("regression")] + [
    (0, "hedge", "", {"eta": 0.5}),
    (0, "hedge", "absolute", {"horizon": 100}),
    (0, "fixed-share", "", {"eta": 0.5}),
    (0, "ml-poly", "absolute", {}),
    (0, "auto", "pinball:0.9", {}),
    (0, "auto", "percentage", {}),
]
CLASSES = [(3, rule, "", {}) for rule in rule_names("classification")] + [
    (3, "auto", "zero-one", {}),
    (3, "ml-poly", "brier", {}),
    (2, "hedge", "brier", {"eta": 1}),
]
QUANTILES = [(-5, "auto", "wis", {}), (-1, "auto", "wis", {})]


def name(case):
    return "-".join(map(str, [*case[:3], *case[3]]))


every_rule = pytest.mark.parametrize("case", NUMBERS + CLASSES + QUANTILES, ids=name)


def keys_for(events):
    return np.random.default_rng(0).choice([-1, 0, 1, 2], events, p=[0.2, 0.6, 0.15, 0.05])


@every_rule
@pytest.mark.parametrize(("absent", "keyed"), [(0, False), (0.3, False), (0, True), (0.3, True)])
def test_replay_equals_serving_and_learning_one_by_one(case, absent, keyed):
    advice, outcomes = stream(case[0], 60, absent=absent)
    outcomes[[20, 22]] = np.nan
    keys = keys_for(60) if keyed else None
    quick, slow = (Pool(advice, *case[1:], prior=[0.1, 0.2, 0.3, 0.4], keys=3) for _ in range(2))
    replayed = quick.play(advice, outcomes, keys)
    for row in range(60):
        key = keys[[row]] if keyed else None
        served = slow.serve(advice[[row]], key)
        for ours, theirs in zip(served[:3], replayed[:3], strict=True):
            assert np.abs(ours[0] - theirs[row]).max() < 1e-9
        if not np.isnan(outcomes[row]):
            slow.learn(advice[[row]], served, outcomes[[row]], key)
    assert_allclose(quick.saved(), slow.saved(), rtol=1e-8, atol=1e-8)


@every_rule
@pytest.mark.parametrize(
    ("size", "delay", "absent", "keyed"),
    [(1, 2, 0, True), (2, 0, 0.3, True), (2, 40, 0, False), (16, 1, 0.3, True)],
)
def test_replay_in_rounds_or_with_delay_equals_the_service(case, size, delay, absent, keyed):
    rng = np.random.default_rng(0)
    rounds = np.repeat(np.arange(80), rng.integers(1, 2 * size, 80))[: 70 + 10 * size]
    advice, outcomes = stream(case[0], len(rounds), absent=absent)
    outcomes[[7, 9]] = np.nan
    keys = keys_for(len(rounds)) if keyed else None
    quick, slow = (Pool(advice, *case[1:], keys=3) for _ in range(2))
    replayed = quick.play(advice, outcomes, keys, rounds=rounds, delay=delay)
    known, waits = ~np.isnan(outcomes), []
    for step in range(rounds[-1] + 1 + delay):
        if (rows := rounds == step).any():
            served = slow.serve(advice[rows], keys[rows] if keyed else None)
            assert np.abs(np.hstack(served) - np.hstack(part(replayed, rows))).max() < 1e-9
            before = (known & (rounds >= step - delay) & (rounds < step)).sum()
            waits += range(before, before + known[rows].sum())
        if (rows := (rounds == step - delay) & known).any():
            key = keys[rows] if keyed else None
            slow.learn(advice[rows], part(replayed, rows), outcomes[rows], key)
    assert_allclose(quick.saved(), slow.saved(), rtol=1e-8, atol=1e-8)
    assert_allclose(quick.rows, slow.rows, rtol=1e-8, atol=1e-8)
    assert quick.delays == (sum(waits), max(waits), 0)


@every_rule
def test_a_block_equals_its_events_one_by_one(case):
    advice, outcomes = stream(case[0], 60, absent=0.2)
    keys, importance = keys_for(60), np.linspace(1, 3, 60)
    block, single = (Pool(advice, *case[1:], keys=3) for _ in range(2))
    served = block.serve(advice, keys)
    block.learn(advice, served, outcomes, keys, importance)
    for row in np.arange(60)[:, None]:
        single.learn(advice[row], part(served, row), outcomes[row], keys[row], importance[row])
    assert_allclose(block.summary().regrets, single.summary().regrets)
    assert_allclose(block.saved(), single.saved(), rtol=1e-9, atol=1e-9)
    assert_allclose(block.rows, single.rows, rtol=1e-9, atol=1e-9)


@every_rule
def test_the_order_of_experts_does_not_matter(case):
    advice, outcomes = stream(case[0], 60, absent=0.2)
    order = [2, 0, 3, 1]
    plain = Pool(advice, *case[1:]).play(advice, outcomes)
    mixed = Pool(advice, *case[1:]).play(advice[:, order], outcomes)
    assert_allclose(mixed.prediction, plain.prediction, atol=1e-8)
    assert_allclose(mixed.weights, plain.weights[:, order], atol=1e-8)


@every_rule
def test_no_method_changes_its_arguments(case):
    advice, outcomes = stream(case[0], 30, absent=0.2)
    pool, keys = Pool(advice, *case[1:], keys=3), keys_for(30)
    pool.play(advice, outcomes, keys)
    saved, served = pool.saved(), pool.serve(advice, keys)
    for array in (saved, pool.rows, advice, outcomes, keys, *served):
        array.flags.writeable = False
    state, rows, before = pool.state, pool.rows, saved.copy()
    for act in (
        lambda: pool.serve(advice, keys),
        lambda: pool.learn(advice, served, outcomes, keys),
        lambda: pool.play(advice, outcomes, keys),
        lambda: pool.summary(key=0),
        pool.add,
    ):
        pool.state, pool.rows = state, rows
        act()
        assert_array_equal(saved, before)


@every_rule
def test_a_restart_with_a_prediction_pending_changes_nothing(case):
    advice, outcomes = stream(case[0], 20)
    results = []
    for restart in (False, True):
        pool = Pool(advice, *case[1:])
        pool.play(advice[:10], outcomes[:10])
        pending = pool.serve(advice[10:11])
        if restart:
            saved, pool = pool.saved().tobytes(), Pool(advice, *case[1:])
            pool.state = pool.state._replace(vector=np.frombuffer(saved))
        pool.learn(advice[10:11], pending, outcomes[10:11])
        results.append((pool.play(advice[11:], outcomes[11:]).prediction, pool.saved()))
    assert_array_equal(results[0][0], results[1][0])
    assert_array_equal(results[0][1], results[1][1])


@every_rule
def test_the_first_prediction_follows_the_prior(case):
    advice, _ = stream(case[0], 1)
    advice[0, 0] = advice[0, 0] if case[0] > 0 else 1000
    pool = Pool(advice, *case[1:], prior=[0.1, 0.2, 0.3, 0.4], keys=1)
    assert_allclose(pool.serve(advice, [0]).weights, [[0.1, 0.2, 0.3, 0.4]])
    assert_allclose(pool.summary().weights, [0.1, 0.2, 0.3, 0.4])


@every_rule
def test_sleepers_and_the_retired_have_no_weight(case):
    advice, outcomes = stream(case[0], 40)
    advice[:, 0] = np.nan
    pool = Pool(advice, *case[1:], keys=1)
    assert not pool.play(advice, outcomes, np.zeros(40, int)).weights[:, 0].any()
    for summary in (pool.summary(retired=[1]), pool.summary(key=0, retired=[1])):
        assert summary.weights[:2].tolist() == [0, 0]
        assert summary.weights.sum() == pytest.approx(1)
        assert summary.counts.tolist() == [0, 40, 40, 40]
        assert np.isnan(summary.losses[0])


@every_rule
def test_a_better_expert_that_joins_with_predictions_pending_takes_the_lead(case):
    advice, outcomes = stream(case[0], 400, experts=3)
    truth = np.eye(case[0])[outcomes.astype(int)] if case[0] > 0 else outcomes
    if case[0] < 0:
        truth = truth[:, None].repeat(-case[0], axis=1)
    advice = np.concatenate((advice[:, 1:], truth[:, None]), axis=1)
    keys, pool = keys_for(400), Pool(advice[:, :2], *case[1:], keys=4)
    pool.play(advice[:50, :2], outcomes[:50], keys[:50])
    pending = pool.serve(advice[50:55, :2], keys[50:55])
    pool.add()
    advice[50:55, 2] = np.nan
    pool.learn(advice[50:55], pending, outcomes[50:55], keys[50:55])
    pool.play(advice[55:], outcomes[55:], keys[55:])
    assert pool.summary().weights.argmax() == pool.summary(key=0).weights.argmax() == 2


@pytest.mark.parametrize("case", NUMBERS + QUANTILES, ids=name)
@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1e6, 1e12, 1e48])
def test_weights_stay_finite_and_self_tuned_rules_ignore_the_scale(case, scale):
    advice, outcomes = stream(case[0], 40)
    plain, scaled = (
        Pool(advice, *case[1:], keys=3).play(advice * size, outcomes * size, keys_for(40)).weights
        for size in (1, scale)
    )
    assert_allclose(scaled.sum(axis=1), 1)
    if not case[3]:
        assert_allclose(scaled, plain, atol=1e-6)


@pytest.mark.parametrize("case", NUMBERS + QUANTILES, ids=name)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_no_accepted_input_breaks_the_state(case, seed):
    rng = np.random.default_rng(seed)
    values = [0, 5e-324, 1e-160, 1e-50, 1, -1, 3, 1e9, 1e50, -1e50]
    advice, outcomes = (rng.choice(values, like.shape) for like in stream(case[0], 24, experts=3))
    pool = Pool(advice, *case[1:], keys=3)
    outcomes[list(pool.learner.faults(outcomes))] = np.nan
    served = pool.play(advice, outcomes, keys_for(24), delay=seed % 2)
    assert np.isfinite(pool.saved()).all()
    assert np.isfinite(served.prediction).all()
    assert_allclose(served.weights.sum(axis=1), 1)


@pytest.mark.long
@pytest.mark.parametrize("case", NUMBERS[:6] + CLASSES[1:5] + QUANTILES[:1], ids=name)
def test_weights_stay_finite_over_a_million_events(case):
    advice, outcomes = stream(case[0], 10_000, experts=2)
    pool = Pool(advice, *case[1:])
    for _ in range(100):
        pool.learn(advice, pool.serve(advice), outcomes)
    assert np.isfinite(pool.saved()).all()
    assert pool.summary().weights.sum() == pytest.approx(1)


@every_rule
@settings(max_examples=5)
@given(
    seed=st.integers(0, 10**6),
    wait=st.sampled_from([0, 0, 3, 15]),
    absent=st.sampled_from([0, 0, 0.4]),
    joins=st.booleans(),
)
def test_every_guarantee_shown_holds_against_an_adversary(case, seed, wait, absent, joins):
    """The outcome is the one furthest from what was served, and comes back in any order."""
    rng, classes = np.random.default_rng(seed), case[0]
    advice, _ = stream(classes, 30, seed=seed, absent=absent)
    advice = advice[:, ::-1].copy()
    pool, pending = Pool(advice[:, : 4 - joins], *case[1:]), []
    advice[: 10 * joins, 3] = np.nan
    for row in np.arange(30)[:, None]:
        if joins and row == 10:
            pool.add()
        served = pool.serve(advice[row, : pool.shape.experts])
        guess = served.prediction[0]
        pending.append((row, served, guess.argmin() if classes > 0 else 33 - 6 * (guess[0] > 30)))
        total, longest, _ = pool.delays
        pool.delays = pool.delays._replace(
            total=total + len(pending) - 1, longest=max(longest, len(pending) - 1)
        )
        while len(pending) > rng.integers(wait + 1):
            old, served, outcome = pending.pop(rng.integers(len(pending)))
            pool.learn(advice[old, : pool.shape.experts], served, [outcome])
            summary = pool.summary()
            assert summary.bound or summary.notes
            for shown in (summary.bound, summary.certificate):
                if shown and not shown.statement.startswith("Expected"):
                    assert summary.regret <= shown.value + 1e-9 * (1 + abs(shown.value))


@every_rule
def test_keys_and_importance_withdraw_the_bound(case):
    advice, outcomes = stream(case[0], 1)
    for keys, importance in (([0], None), (None, np.array([4.0]))):
        pool = Pool(advice, *case[1:], keys=1)
        pool.learn(advice, pool.serve(advice, keys), outcomes, keys, importance)
        assert pool.summary().bound is None
        assert pool.summary().notes


@every_rule
def test_guarantees_hold_for_a_veteran_while_other_experts_come_and_go(case):
    """Each newcomer takes a share of the veteran's weight, and is dropped with it later."""
    advice, outcomes = stream(case[0], 60, experts=2)
    pool = Pool(advice, *case[1:])
    for rows in np.split(np.arange(60), 20):
        pool.play(advice[rows], outcomes[rows])
        summary = pool.summary()
        for shown in (summary.bound, summary.certificate):
            if shown and not shown.statement.startswith("Expected"):
                assert summary.regret <= shown.value + 1e-9 * (1 + abs(shown.value))
        pool.reshape(pool.shape, kept=[0])
    assert pool.summary().counts.tolist() == [60, 0]


@every_rule
def test_an_event_whose_experts_have_all_been_dropped_counts_and_teaches_nothing(case):
    advice, outcomes = stream(case[0], 2)
    pool = Pool(advice, *case[1:], keys=1)
    served, gone = pool.serve(advice, [0, -1]), Events(np.full_like(advice, np.nan))
    pool.run(gone, schedule.learning(2), [0, -1], served=served, outcomes=outcomes)
    assert np.isfinite(pool.summary().loss)
    assert_allclose(pool.summary().weights, 0.25)
