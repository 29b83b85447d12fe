"""Recent losses, challengers, silent experts, and labels for rare classes."""

import numpy as np
import pytest

from onlinesvc import InvalidInput


def feed(pool, random, count, **noise):
    truth = random.normal(0, 1, count)
    advice = {name: truth + random.normal(0, size, count) for name, size in noise.items()}
    pool.observe(None, advice, truth)
    return truth, advice


def test_recent_loss_shows_a_model_going_bad_that_lifetime_loss_hides(local):
    pool, random = local.create_pool("p", experts=["a", "b"]), np.random.default_rng(0)
    parts = feed(pool, random, 30_000, a=1, b=2), feed(pool, random, 1_500, a=4, b=2)
    stats = pool.stats()
    assert stats.experts["a"].loss < stats.experts["b"].loss
    assert stats.experts["a"].recent_loss == pytest.approx(15, rel=0.15)
    assert stats.experts["b"].recent_loss == pytest.approx(4, rel=0.15)
    errors = np.concatenate([(it["a"] + it["b"]) / 2 - truth for truth, it in parts])
    assert stats.mean_loss == pytest.approx(np.mean(errors**2))
    assert stats.recent_mean_loss == pytest.approx(4.8, rel=0.15)
    assert stats.recent_loss == pytest.approx(stats.experts["b"].recent_pool_loss)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_an_equal_challenger_is_seldom_called_better_however_often_one_looks(local, memory):
    from scipy.signal import lfilter

    random, called = np.random.default_rng(0), set()
    names = [f"c{n}" for n in range(40)]
    for run in range(5):
        pool = local.create_pool(str(run), experts=["a", *names], caps=dict.fromkeys(names, 0))
        errors = lfilter([1], [1, -memory], random.normal(0, 1, (41, 3000)))
        for part in np.split(errors.T, 30):
            pool.observe(None, part, np.zeros(100))
            called |= {(run, n) for n, e in pool.stats().experts.items() if e.standing == "better"}
    assert len(called) <= 0.05 * 200


def test_an_expert_that_stops_is_silent_and_not_the_leader(local):
    pool, random = local.create_pool("p", experts=["gam", "b", "c"]), np.random.default_rng(0)
    feed(pool, random, 200, gam=0.1, b=1, c=2)
    before = pool.stats()
    assert (before.leader, before.experts["gam"].silent) == ("gam", False)
    feed(pool, random, 2000, b=1, c=2)
    stats = pool.stats()
    gam = stats.experts["gam"]
    assert (stats.leader, gam.silent, gam.weight) == ("b", True, 0)
    assert gam.last_advice == before.experts["gam"].last_advice < stats.experts["b"].last_advice
    pool.predict(None, {"gam": 0})
    assert not pool.stats().experts["gam"].silent


def test_an_expert_that_often_sleeps_or_has_just_joined_is_not_silent(local):
    pool = local.create_pool("p", experts=["daily", "weekly"])
    for day in range(27):
        pool.predict_many(None, {"daily": [0] * 20} | ({} if day % 7 else {"weekly": [0] * 20}))
    pool.add("new")
    experts = pool.stats().experts
    assert not any(one.silent for one in experts.values())
    assert not experts["new"].last_advice


@pytest.mark.parametrize("setting", [{"threshold": 0.1}, {"costs": {"fraud": 9}}])
def test_a_rare_class_is_the_label_once_it_is_worth_it(svc, name, setting):
    pool = svc.create_pool(name, experts=["m"], classes=["legit", "fraud"])
    assert pool.predict("before", {"m": 0.3}).label == "legit"
    pool.update(**setting)
    assert pool.predict("before", {"m": 0.3}).label == "legit"  # a retry gets its first answer
    served = pool.predict_many(range(5), {"m": [0.3, 0.3, 0.3, 0.05, 0.05]}, keys=list("kkjjj"))
    assert list(served.labels) == ["fraud"] * 3 + ["legit"] * 2
    pool.feedback_many(range(5), ["fraud", "fraud", "legit", "fraud", "fraud"])
    fraud = pool.stats().classes["fraud"]
    assert (fraud.count, fraud.precision, fraud.recall) == pytest.approx((4, 2 / 3, 0.5))
    assert (pool.stats().accuracy, pool.stats("k").accuracy) == (0.4, 1)
    pool.feedback(2, "fraud", revise=True)
    pool.retract([4])
    fraud = pool.stats().classes["fraud"]
    assert (fraud.count, fraud.precision, fraud.recall) == (4, 1, 0.75)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"threshold": 0.1}, "only a pool of classes"),
        ({"classes": ["x", "y", "z"], "threshold": 0.1}, "for two classes"),
        ({"classes": ["x", "y"], "threshold": 10}, "below 1"),
        ({"classes": ["x", "y"], "costs": {"yy": 2}}, 'no class "yy"'),
        ({"classes": ["x", "y"], "costs": {"y": 0}}, "positive"),
    ],
)
def test_bad_costs_are_refused(local, settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        local.create_pool("p", experts=["a"], **settings)
