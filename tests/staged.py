"""Pools in which something has gone wrong, for the tests of marks and alerts."""

import numpy as np

NOISE = {"gam": 0.3, "gbm": 1.0, "naive": 1.5}


def feed(pool, events, noise=NOISE, batch=100, **columns):
    """Each expert in `noise` is wrong by about that much."""
    random = np.random.default_rng(pool.stats().predicted)
    for _ in range(events // batch):
        outcomes = random.normal(100, 10, batch)
        advice = {name: outcomes + random.normal(0, size, batch) for name, size in noise.items()}
        pool.feedback_many(pool.predict_many(None, advice, **columns).ids, outcomes)
    return pool


def healthy(client, name, events=2_000, **settings):
    return feed(client.create_pool(name, experts=list(NOISE), **settings), events, batch=200)


def silent_expert(client, name):
    return feed(healthy(client, name, 200), 2_000, {"gbm": 1.0, "naive": 1.5})


def worse_expert(client, name):
    return feed(healthy(client, name), 200, NOISE | {"naive": 15})


def risen_loss(client, name):
    return feed(healthy(client, name), 200, {name: 10 * size for name, size in NOISE.items()})


def worse_than_mean(client, name):
    """A rule that is too slow to leave its mistaken prior."""
    settings = {"rule": "hedge", "params": {"eta": 1e-9}, "prior": [1, 1, 100]}
    return healthy(client, name, 600, **settings)


def lost_outcomes(client, name):
    """The sender of outcomes spells ids in another way."""
    pool = healthy(client, name, 200)
    pool.feedback_many([f"order #{n}" for n in range(200)], np.ones(200))
    return pool


def full(client, name):
    pool = client.create_pool(name, experts=["a"], max_pending=1)
    pool.predict("e", {"a": 1.0})
    return pool
