import numpy as np
import pytest

import onlinesvc
from onlinesvc.store.urls import open_store


def rotate(pool, count, **sent):
    """Each newcomer advises once, and retires when the next has come."""
    for number in range(count):
        pool.add(f"v{number}")
        pool.retire(f"v{number - 1}" if number else "b")
        pool.predict(f"r{number}", {"a": 1, f"v{number}": 3}, **sent)
        pool.feedback(f"r{number}", 1)


def test_long_retired_experts_take_no_room_in_an_event_and_little_in_the_state(tmp_path):
    url, sizes = f"sqlite:///{tmp_path}/pools.db", []
    with onlinesvc.local(url) as svc:
        for name, count in (("few", 5), ("many", 120)):
            pool = svc.create_pool(name, experts=["a", "b"])
            rotate(pool, count, key="k")
            pool.predict_many(range(50), dict.fromkeys(pool.experts, np.ones(50)))
        svc.create_pool("two", experts=["a", "b"]).predict_many(range(50), np.ones((50, 2)))
    store = open_store(url)
    for name, page in (("few", 6), ("many", 121), ("two", 1)):
        records = store.read(f"pool:{name}", [f"t{page}", "learner", "key:k"]).records
        sizes.append([len(record or b"") for record in records])
    store.close()
    assert sizes[0] == sizes[1]
    assert sizes[1][0] == sizes[2][0] > 1000


@pytest.mark.parametrize("rule", ["auto", "hedge", "fixed-share", "ml-poly", "boa"])
def test_a_dropped_expert_keeps_its_statistics_and_its_events(svc, name, rule):
    pool = svc.create_pool(name, experts=["a", "b"], rule=rule)
    pool.observe(["first"], {"a": [1], "b": [4]}, [1], keys=["k"])
    alone = pool.predict("alone", {"b": 5}, key="k")
    rotate(pool, 8, key="k")
    assert pool.predict("alone", {"b": 5}, key="k") == alone
    assert pool.event("first").advice == {"a": 1, "b": 4}
    pool.feedback("alone", 7)
    stats = pool.stats()
    assert (stats.resolved, stats.experts["a"].count) == (10, 9)
    assert (stats.experts["b"].count, stats.experts["b"].loss, stats.weights["b"]) == (1, 9, 0)
    assert sum(stats.weights.values()) == pytest.approx(1)
    assert pool.stats("k").weights["a"] > 0.5
    assert pool.predict("late", {"a": 2, "b": 100}).value == pytest.approx(2, abs=1)


def test_detectors_keep_their_own_calibration_when_others_are_dropped(svc, name):
    scores = np.random.default_rng(0).normal(size=300)
    pools = []
    for others in ([], [f"old{number}" for number in range(6)]):
        pool = svc.create_pool(name + str(len(others)), detectors=[*others, "d"], classes=[0, 1])
        advice = {"d": scores} | dict.fromkeys(others, -scores)
        pool.observe(range(300), advice, (scores > 1).astype(int))
        for other in others:
            pool.retire(other)
        pools.append(pool.predict("next", {"d": 2.0}).probabilities)
    assert pools[0] == pytest.approx(pools[1])


def test_a_retry_lists_the_experts_that_were_asleep_then(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"])
    first = pool.predict("e", {"a": 1})
    pool.add("c")
    pool.retire("b")
    again = pool.predict_many(["e", "f"], {"a": [1, 1]})
    assert (first.asleep, again[0].asleep, again[1].asleep) == (("b",), ("b",), ("c",))


def test_regret_and_its_limit_still_count_a_dropped_expert(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], rule="ml-poly")
    pool.observe(["first"], {"a": [5], "b": [1]}, [1])
    for number in range(6):
        pool.add(f"v{number}")
        pool.retire(f"v{number - 1}" if number else "b")
    stats = pool.stats()
    assert stats.certificate.value >= stats.regret == stats.experts["b"].regret == 4
