import numpy as np
import pytest

import onlinesvc

RANDOM = np.random.default_rng(0)
OUTCOMES = RANDOM.normal(10, 1, 300)
ADVICE = OUTCOMES[:, None] + RANDOM.normal([0, 1, 0], [0.3, 0.5, 2], (300, 3))
EXPERTS = ["a", "b", "c"]


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize("keys", [None, np.arange(300) % 7])
def test_observing_equals_predicting_and_feeding_back_round_by_round(svc, name, size, keys):
    observed = svc.create_pool(name, experts=EXPERTS)
    served = svc.create_pool(f"{name}.served", experts=EXPERTS)
    observed.observe(range(300), ADVICE, OUTCOMES, keys=keys, rounds=np.arange(300) // size)
    for rows in np.arange(300).reshape(-1, size):
        served.predict_many(rows, ADVICE[rows], keys=None if keys is None else keys[rows])
        served.feedback_many(rows, OUTCOMES[rows])
    assert observed.export()["prediction"] == pytest.approx(served.export()["prediction"], 1e-9)
    key = None if keys is None else 3
    assert observed.stats(key).weights == pytest.approx(served.stats(key).weights, abs=1e-9)


def test_history_that_comes_again_is_skipped_by_its_ids(svc, name):
    pool = svc.create_pool(name, experts=EXPERTS)
    assert pool.observe(range(200), ADVICE[:200], OUTCOMES[:200]) == (200, 0)
    assert pool.observe(range(300), ADVICE, OUTCOMES) == (100, 200)
    with pytest.raises(onlinesvc.AlreadyExists, match="another outcome"):
        pool.observe([999, 0], ADVICE[[5, 0]], [1, 2])
    assert pool.stats().resolved == 300


def test_a_source_is_skipped_by_its_position_when_the_ids_are_forgotten(svc, name):
    pool = svc.create_pool(name, experts=EXPERTS, memory=5)
    pool.observe(range(200), ADVICE[:200], OUTCOMES[:200], source="file", mark="m")
    assert pool.position("file") == (200, "m")
    assert pool.observe(range(300), ADVICE, OUTCOMES, source="file") == (100, 200)
    assert pool.observe(range(300), ADVICE, OUTCOMES, source="file") == (0, 300)
    with pytest.raises(onlinesvc.Refused, match="has 300 rows"):
        pool.observe([400], ADVICE[:1], [1], source="file", offset=400)


def test_a_row_with_no_outcome_stays_pending_and_a_bad_one_refuses_all(svc, name):
    pool = svc.create_pool(name, experts=EXPERTS)
    with pytest.raises(onlinesvc.InvalidInput, match='event "y": outcome'):
        pool.observe(["x", "y"], ADVICE[:2], [1, np.inf])
    pool.feedback("z", 3)
    assert pool.observe(["x", "y", "z"], ADVICE[:3], [1, None, None]).learned == 2
    assert pool.stats().pending == 1
    assert pool.observe(["x", "y"], ADVICE[:2], [1, 2]) == (1, 1)


def test_rows_without_outcomes_wait_and_are_reviewed_as_predictions_are(svc, name):
    settings = {"experts": EXPERTS, "rule": "hedge", "params": {"eta": 0.5}, "seed": 1}
    observed, served = (svc.create_pool(name + end, label_budget=0.2, **settings) for end in "ab")
    observed.observe(range(200), ADVICE[:200], [None] * 200)
    served.predict_many(range(200), ADVICE[:200])
    assert [e.id for e in observed.review()] == [e.id for e in served.review()] != []
    for pool in (observed, served):
        pool.update(label_budget=0)
        pool.feedback_many(range(200), OUTCOMES[:200])
    assert observed.stats().weights == served.stats().weights


def test_rows_without_outcomes_count_as_delay_in_the_bound(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], rule="hedge", params={"eta": 0.5})
    pool.observe(range(200), [[0, 1]] * 200, [None] * 200)
    pool.feedback_many(range(200), np.zeros(200))
    stats = pool.stats()
    assert stats.regret == 50
    assert stats.bound.value == pytest.approx(2 * np.log(2) + 0.5 * (200 / 8 + 200 * 199 / 8))


@pytest.mark.parametrize("again", [range(300), range(40, 300), range(30, 190), range(299, -1, -1)])
@pytest.mark.parametrize("size", [1, 300])
def test_a_load_that_reaches_past_the_memory_is_refused_not_learned_twice(svc, name, again, size):
    pool = svc.create_pool(name, experts=EXPERTS, memory=250 if again[0] == 40 else 100)
    for rows in np.arange(300).reshape(-1, size):
        pool.observe(rows, ADVICE[rows], OUTCOMES[rows])
    with pytest.raises(onlinesvc.Refused, match="past the pool's memory"):
        pool.observe(again, ADVICE[again], OUTCOMES[again])
    assert pool.stats().resolved == 300
    assert pool.observe(
        range(290, 310), ADVICE[np.arange(290, 310) % 300], [*OUTCOMES[290:]] * 2
    ) == (10, 10)
