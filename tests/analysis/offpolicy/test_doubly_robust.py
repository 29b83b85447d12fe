import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlinesvc.analysis.offpolicy import evaluation, policies
from onlinesvc.analysis.offpolicy.rewards import RewardModel
from onlinesvc.errors import InvalidInput
from tests.analysis.offpolicy.logs import ARMS, coverage, judge, log_of, simulate


def expected(log):
    model = RewardModel(log)
    return np.transpose([model.of_arm(arm, log.offer(arm)) for arm in range(len(log.arms))])


def width(limits):
    return limits.high - limits.low


def holds(limits, value):
    return limits.low <= value <= limits.high


@pytest.mark.parametrize(
    ("rewards", "even", "timed"),
    [("smooth", 1, True), ("yes or no", 0.1, True), ("yes or no", 0.1, False)],
)
def test_the_intervals_cover_and_are_narrower_than_those_of_ips(rewards, even, timed):
    found = coverage(40, rewards=rewards, even=even, timed=timed)
    assert found["dr"][0] >= 0.92
    assert found["dr"][1] < 0.8 * found["ips"][1]


def test_the_estimate_is_the_expected_reward_plus_the_weighted_error():
    log = log_of(simulate(0, 500, even=0.3).frame)
    m, shares = expected(log), np.array([0.2, 0.3, 0.5])
    policy = policies.fixed(
        log, ",".join(f"{a}={p}" for a, p in zip(log.arms, shares, strict=True))
    )
    errors = log.reward - m[np.arange(500), log.arm]
    [found] = evaluation.evaluate(log, [policy]).policies
    assert found.dr == pytest.approx(
        np.mean(m @ shares + shares[log.arm] / log.probability * errors)
    )


@settings(max_examples=15)
@given(st.integers(0, 299))
def test_no_reward_or_choice_has_a_say_in_its_own_expectation_or_in_an_earlier_one(first):
    frame = simulate(0, 300, even=0.3).frame.with_columns(time=np.arange(300))
    later = pl.col("time") >= first
    other = frame.with_columns(
        reward=pl.when(later).then(1 - pl.col("reward")).otherwise("reward"),
        arm=pl.when(later & (pl.col("time") > 20)).then(pl.lit("large")).otherwise("arm"),
    )
    logs = log_of(frame), log_of(other.reverse())
    ours, theirs = (expected(log)[:, np.argsort(log.arms)] for log in logs)
    assert ours[: first + 1] == pytest.approx(theirs[: first + 1], abs=1e-5)


@pytest.mark.parametrize("by", ["arm", "reward"])
def test_a_sorted_log_without_times_is_judged_as_well(by):
    simulated = simulate(0, 5000, "yes or no")
    found = judge(simulated.frame.drop("time").sort(by))
    assert [one.dr for one in found[:3]] == pytest.approx(simulated.means.mean(axis=0), abs=0.03)


def test_features_narrow_the_interval_and_useless_ones_cost_little():
    frame = simulate(0, 5000).frame
    bare = frame.drop("^feature:.*$")
    noise = np.random.default_rng(0).normal(size=(300, 5000))
    noisy = bare.with_columns(**{f"feature:n{i}": column for i, column in enumerate(noise)})
    informed, blind, misled = (width(judge(one)[0].dr_interval) for one in (frame, bare, noisy))
    assert informed < 0.7 * blind
    assert misled < 1.05 * blind


def test_a_wide_embedding_is_used():
    frame, random = simulate(0, 5000).frame, np.random.default_rng(0)
    wide = np.outer(random.normal(size=400), frame["feature:length"]) + random.normal(size=5000)
    bare = frame.drop("^feature:.*$")
    embedded = bare.with_columns(**{f"feature:e{i}": column for i, column in enumerate(wide)})
    assert width(judge(embedded)[0].dr_interval) < 0.8 * width(judge(bare)[0].dr_interval)


def test_an_arm_is_judged_where_it_was_eligible_and_never_guessed():
    eligible = np.ones((6000, 3), bool)
    eligible[:3000, 2] = False
    simulated = simulate(0, 6000, eligible=eligible)
    late = judge(simulated.frame)[2]
    assert late.uncovered
    assert holds(late.dr_interval, simulated.means[3000:, 2].mean())
    assert width(late.dr_interval) < 0.03
    assert np.isnan(judge(simulated.frame.drop("^probability:.*$"))[2].dr)


def test_rows_without_a_distribution_offer_the_arms_that_they_chose():
    frame = simulate(0, 1000).frame
    old = pl.int_range(pl.len()) < 500
    mixed = frame.with_columns(pl.when(~old).then(f"probability:{arm}") for arm in ARMS)
    assert judge(mixed) == judge(frame)


def test_a_policy_known_only_on_the_logged_arms_gets_a_model_without_arms():
    simulated = simulate(0, 5000, even=0.3)
    log = log_of(simulated.frame.with_columns(chance=(pl.col("best") == pl.col("arm")) * 1.0))
    [found] = evaluation.evaluate(log, [policies.from_probabilities(log, "chance")]).policies
    assert holds(found.dr_interval, simulated.best)
    assert width(found.dr_interval) < 0.5 * width(found.ips_interval)


def test_a_thinned_log_is_weighted_back():
    simulated = simulate(0, 20_000, "yes or no")
    kept = (pl.col("reward") == 1) | (np.random.default_rng(0).random(20_000) < 0.25)
    frame = simulated.frame.filter(kept).with_columns(pdrop=0.75 * (1 - pl.col("reward")))
    best = judge(frame)[3]
    assert holds(best.dr_interval, simulated.best)
    assert width(best.dr_interval) < 0.05


def test_only_the_commonest_of_very_many_arms_are_modelled(monkeypatch):
    monkeypatch.setattr(policies, "_MOST_PAIRS", 1000)
    found = evaluation.evaluate(log_of(simulate(0, 500).frame))
    assert sum(np.isnan(one.dr) for one in found.policies) == 1
    assert "Only the 2 commonest arms" in found.notes[0]


@pytest.mark.parametrize(
    ("change", "layout", "message"),
    [
        ({"probability:small": 0.0}, {}, "above 0 if that arm was chosen"),
        ({"probability:small": 2.0}, {}, "from 0 to 1"),
        ({"reward_high": 0.5}, {}, "must lie from 0 to 0.5"),
        ({}, {"features": ["Reward"]}, "known only after the choice"),
        ({}, {"time": "best"}, "times of one form, or numbers"),
    ],
)
def test_a_log_that_contradicts_itself_is_refused(change, layout, message):
    with pytest.raises(InvalidInput, match=message):
        log_of(simulate(0, 100).frame.with_columns(**change), **layout)


@settings(max_examples=30)
@given(st.lists(st.none() | st.floats(allow_infinity=False), min_size=1, max_size=60))
def test_any_numbers_may_be_a_feature(values):
    frame = simulate(0, len(values)).frame.with_columns(pl.Series("feature:x", values, pl.Float64))
    assert np.isfinite(expected(log_of(frame))).all()


def test_an_export_is_read_in_any_case_and_states_its_range():
    frame = simulate(0, 200).frame.with_columns(reward_low=-3)
    shouted = frame.rename(lambda name: name.capitalize())
    assert log_of(shouted).reward_range == (-3, 1)
    assert judge(shouted)[:3] == judge(frame)[:3]


def test_a_few_choices_that_the_log_never_made_may_have_any_reward():
    random, rare = np.random.default_rng(0), np.arange(4000) % 20 == 0
    columns = {"arm": "a", "probability": 0.9999, "reward": random.uniform(0.4, 0.6, 4000)}
    frame = pl.DataFrame(columns).with_columns(
        pick=np.where(rare, "b", "a"), **{"probability:b": 1e-4}
    )
    log = log_of(frame)
    [found] = evaluation.evaluate(log, [policies.from_arms(log, "pick")]).policies
    assert found.uncovered
    assert found.dr == pytest.approx(0.5, abs=0.01)
    assert found.dr_interval == pytest.approx((0.95 * 0.5, 0.95 * 0.5 + 0.05), abs=0.005)


def test_one_unlikely_decision_leaves_the_estimate_in_the_reward_range():
    rows = {
        "arm": ["a"] * 30 + ["b"],
        "probability": [0.99] * 30 + [0.01],
        "reward": [0, 1] * 15 + [1],
    }
    log = log_of(pl.DataFrame(rows))
    [found] = evaluation.evaluate(log, [policies.fixed(log, "b")]).policies
    assert found.ips > 3
    assert found.dr == found.dr_interval.high == 1
