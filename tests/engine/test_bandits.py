import json
import math
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

import onlinesvc
from onlinesvc import Status
from onlinesvc.cli.main import main
from tests.redis_servers import wait_until

AB = {"arms": ["a", "b"], "unanswered": "ignore", "seed": 1}


def play(pool, ids, pays):
    arms = pool.choose_many(ids).arms
    pool.feedback_many(ids, [pays(arm) for arm in arms])


def test_a_bandit_must_say_what_silence_means(svc, name):
    with pytest.raises(onlinesvc.InvalidInput, match=r'unanswered=0, wait=600.*"ignore"'):
        svc.create_pool(name, arms=["a", "b"])


def test_a_retry_gets_the_same_arm_also_after_the_arms_change(svc, name):
    pool = svc.create_pool(name, **AB)
    first = list(pool.choose_many(range(50), eligible=["a", "b"]))
    pool.add("c")
    pool.retire("a")
    assert list(pool.choose_many(range(50), eligible=["b", "a"])) == first
    assert set(pool.choose_many(range(50, 150)).arms) == {"b", "c"}
    assert pool.feedback_many(range(150), np.ones(150)).counts == {Status.APPLIED: 150}
    with pytest.raises(onlinesvc.AlreadyExists):
        pool.choose(0, eligible=["b"])


def test_a_seed_gives_the_same_draws_however_they_are_batched(svc, name):
    whole, single = (svc.create_pool(f"{name}.{n}", **AB) for n in range(2))
    assert whole.choose_many(range(40)).arms == [single.choose(n).arm for n in range(40)]


def test_identical_arms_are_chosen_equally_often(svc, name):
    pool = svc.create_pool(name, arms=list("abcd"), unanswered="ignore", seed=0)
    assert all(abs(n - 2500) < 150 for n in Counter(pool.choose_many(10_000).arms).values())


def test_weights_do_not_overflow(svc, name):
    pool = svc.create_pool(name, rule="exp3", params={"gamma": 0.1}, **AB)
    for ids in np.arange(50_000).reshape(25, -1):
        play(pool, ids, lambda arm: float(arm == "a"))
    assert pool.stats().weights == pytest.approx({"a": 0.95, "b": 0.05})


def test_a_late_reward_is_weighted_by_its_probability_then(svc, name):
    pool = svc.create_pool(name, rule="exp3", params={"gamma": 0.1}, **AB)

    def lead():
        shares = {arm: (share - 0.05) / 0.9 for arm, share in pool.stats().weights.items()}
        return math.log(shares[early.arm] / (1 - shares[early.arm])) / 0.05

    early = pool.choose("early")
    play(pool, range(32), lambda arm: float(arm == early.arm))
    before = lead()
    assert (early.probability, pool.stats().weights[early.arm] > 0.7) == (0.5, True)
    pool.feedback("early", 1)
    assert lead() - before == pytest.approx(2.0)


def test_only_eligible_arms_are_drawn(svc, name):
    pool = svc.create_pool(name, arms=list("abc"), experts=["e"], rule="exp4", unanswered="ignore")
    advice = {"e": [[0.2, 0.3, 0.5]] * 200}
    choices = pool.choose_many(range(200), advice=advice, eligible=["a", "b"])
    assert {c.arm: c.probability for c in choices} == pytest.approx({"a": 0.4, "b": 0.6})
    only = pool.choose("x", advice={"e": {"a": 0.2, "b": 0.3, "c": 0.5}}, eligible=["b"])
    assert (only.arm, only.probability) == ("b", pytest.approx(1))
    each = pool.choose_many(["y", "z"], advice={"e": ["a", "c"]}, eligible=[["a"], ["c"]])
    assert each.arms == ["a", "c"]
    for eligible, message in (([], "no arm is eligible"), (["d"], 'no arm "d"')):
        with pytest.raises(onlinesvc.InvalidInput, match=message):
            pool.choose("w", advice={"e": "a"}, eligible=eligible)


def test_older_exp4_tickets_are_learned_after_arms_and_experts_join(svc, name):
    pool = svc.create_pool(name, experts=["x", "y"], rule="exp4", **AB)
    arms = pool.choose_many(range(100), advice={"x": ["a"] * 100, "y": ["b"] * 100}).arms
    pool.add("c")
    pool.add("z", expert=True)
    pool.choose("named", advice={"x": {"a": 1}})
    pool.add("d")
    assert pool.choose("named", advice={"x": {"a": 1}}).arm == "a"
    pool.feedback_many(range(100), [arm == "a" for arm in arms])
    stats = pool.stats()
    assert stats.weights["x"] > 3 * stats.weights["y"]
    assert (stats.resolved, stats.experts["z"].count) == (100, 0)


def test_rewards_lie_in_the_declared_range(svc, name):
    unit = svc.create_pool(name, **AB)
    unit.choose("e")
    for reward in (-2, math.nan, math.inf):
        with pytest.raises(onlinesvc.InvalidInput, match=r"reward_range, \[0, 1\]"):
            unit.feedback("e", reward)
    assert unit.feedback("e", 0.4).status == Status.APPLIED
    wide = svc.create_pool(f"{name}.wide", reward_range=(-10, 10), **AB)
    arm = wide.choose("e").arm
    wide.feedback("e", -2)
    assert wide.stats().weights == pytest.approx(unit.stats().weights)
    assert wide.stats().arms[arm].value == pytest.approx(-2)


def test_a_new_arm_gets_a_fair_share_while_its_rewards_are_pending(svc, name):
    pool, random = svc.create_pool(name, **AB), np.random.default_rng(0)
    for ids in np.arange(10_000).reshape(10, -1):
        play(pool, ids, lambda _: float(random.random() < 0.03))
    pool.add("new")
    assert 0.15 < pool.choose_many(5000).arms.count("new") / 5000 < 0.5


def test_each_key_finds_its_own_best_arm(svc, name):
    pool = svc.create_pool(name, **AB)
    keys = ["a", "b"] * 50
    for ids in np.arange(2000).reshape(20, -1):
        arms = pool.choose_many(ids, keys=keys).arms
        pool.feedback_many(ids, np.equal(arms, keys))
    assert all(pool.stats(key).weights[key] > 0.9 for key in "ab")


def test_an_export_with_default_rewards_can_be_evaluated(address, name, tmp_path):
    svc = onlinesvc.connect(address)
    pool = svc.create_pool(name, arms=["a", "b"], unanswered=0, wait=3600, seed=3)
    clicked = [choice.id for choice in pool.choose_many(400) if choice.arm == "a"]
    pool.feedback_many(clicked, [1] * len(clicked))
    assert np.isnan(pool.export()["reward"]).all()
    pool.update(wait=0.001, confirm=True)
    wait_until(lambda: pool.stats().resolved == 400, "the waits to end")
    assert pool.stats().expired == 400 - len(clicked)
    log, run = str(tmp_path / "log.csv"), CliRunner().invoke
    assert run(main, ["pools", "export", name, log, "--server", address]).exit_code == 0
    svc.close()
    assert (
        (tmp_path / "log.csv")
        .read_text()
        .replace('"', "")
        .startswith("id,time,key,arm,probability,reward,")
    )
    found = json.loads(run(main, ["evaluate", log, "--json"]).stdout)
    assert {one["policy"]: one["snips"] for one in found["policies"]} == {
        "always a": 1,
        "always b": 0,
    }


def test_the_wrong_verb_is_named(svc, name):
    with pytest.raises(onlinesvc.Refused, match="answers `choose`"):
        svc.create_pool(name, **AB).predict("e", {})
