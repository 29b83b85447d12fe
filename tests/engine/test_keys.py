import numpy as np
import pytest

import onlinesvc
from onlinesvc.store.urls import open_store


def teach(pool, rounds=60):
    """North is best forecast by a, and south by b."""
    noise = np.random.default_rng(0).normal(0, 1, (rounds, 2))
    for number, (north, south) in enumerate(noise):
        ids = [f"n{number}", f"s{number}"]
        pool.predict_many(ids, {"a": [5, 5 + south], "b": [5 + north, 5]}, keys=["north", "south"])
        pool.feedback_many(ids, [5, 5])


def test_each_key_learns_its_own_weights_and_keeps_them_when_an_expert_joins(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"])
    teach(pool)
    assert pool.stats("north").weights["a"] > 0.7 > 0.3 > pool.stats("south").weights["a"]
    pool.add("c")
    pool.observe(["x"], [[5, 6, 9]], [5], keys=["north"])
    values = pool.predict_many([1, 2, 3], {"a": [4] * 3, "b": [6] * 3}, keys=["north", "south", ""])
    assert values[0].value < values[2].value < values[1].value
    with pytest.raises(onlinesvc.NotFound, match='no key "east"'):
        pool.stats("east")


def test_a_batch_touches_only_the_state_of_its_own_keys(svc, shared_store, name):
    pool = svc.create_pool(name, experts=["a", "b"])
    teach(pool, 3)
    store = open_store(shared_store)
    before = store.read(f"pool:{name}", ["key:north", "key:south"]).records
    pool.observe(["x"], [[5, 6]], [5], keys=["north"])
    after = store.read(f"pool:{name}", ["key:north", "key:south"]).records
    store.close()
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True]
