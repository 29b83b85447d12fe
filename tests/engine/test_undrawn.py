"""A bandit learns nothing from an event whose caller did not use its draw."""

from onlinesvc import Status


def test_a_retraction_that_came_before_the_draw_holds(svc, name):
    pool = svc.create_pool(name, arms=["x", "y"], unanswered=0, wait=600)
    pool.feedback("rewarded", 1)
    for _ in range(2):
        pool.retract(["e", "rewarded"])
    pool.choose_many(["e", "other", "rewarded"])
    assert [pool.event(id_).state for id_ in ("e", "other", "rewarded")] == [
        "retracted",
        "pending",
        "retracted",
    ]
    assert pool.feedback("e", 1).status == Status.CONFLICT
    stats = pool.stats()
    assert (stats.pending, stats.held, stats.waiting, stats.retracted) == (1, 0, 0, 2)
