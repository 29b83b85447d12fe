"""The life of an event, through gRPC, on both stores."""

import itertools
import math

import numpy as np
import pytest

import onlinesvc
from onlinesvc import Status, limits
from tests.redis_servers import wait_until


@pytest.fixture
def hedge(svc, name):
    return svc.create_pool(name, experts=["a", "b"], rule="hedge", params={"eta": 1})


def test_a_repeated_prediction_gets_its_first_answer_also_after_its_outcome(hedge):
    first = hedge.predict("e", {"a": 0.0, "b": 1.0})
    hedge.feedback("e", 0.0)
    assert hedge.predict("e", {"b": 1, "a": -0.0}) == first
    assert hedge.predict("other", {"a": 0.0, "b": 1.0}).value < first.value
    assert hedge.stats().predicted == 2


@pytest.mark.parametrize(
    "other", [{"advice": {"a": 1, "b": 0}}, {"advice": {"a": 0}}, {"advice": [0, 1], "key": "k"}]
)
def test_an_id_with_other_input_is_refused(hedge, other):
    hedge.predict("e", {"a": 0, "b": 1})
    with pytest.raises(onlinesvc.AlreadyExists, match='"e": the id is taken'):
        hedge.predict("e", **other)


def test_a_batch_may_mix_new_repeated_and_answered_ids(hedge):
    old = hedge.predict("old", [0, 1]).value
    hedge.feedback("old", 0)
    assert hedge.feedback("early", 0).status == Status.WAITING
    values = hedge.predict_many(["new", "old", "early"], [[0, 1]] * 3).values
    assert values == pytest.approx([1 - 0.731059, old, 1 - 0.731059], abs=1e-6)
    stats = hedge.stats()
    assert (stats.pending, stats.resolved, stats.waiting) == (1, 2, 0)
    assert hedge.feedback("early", 0).status == Status.DUPLICATE


def test_a_retried_outcome_counts_once(hedge):
    hedge.predict("e", [0, 1])
    receipts = [hedge.feedback("e", outcome).status for outcome in (0, 0, 1)]
    assert receipts == [Status.APPLIED, Status.DUPLICATE, Status.CONFLICT]
    assert hedge.stats().weights["a"] == pytest.approx(0.731059, abs=1e-6)


def test_each_outcome_of_a_batch_gets_its_own_receipt(hedge):
    hedge.predict_many(["e", "f"], [[0, 1], [0, 1]])
    receipts = hedge.feedback_many(
        ["e", "e", "x", "e", "", "f", "x", "x", "f"], [0, 0, 1, 2, 0, math.inf, 1, 2, "0"]
    )
    assert [status.name[0] for status in receipts.statuses] == list("ADWCIIWCA")
    assert "id is empty" in receipts[4].cause
    assert 'event "f": outcome' in receipts[5].cause
    assert hedge.stats().resolved == 2


def test_outcomes_may_come_in_any_order(svc, name):
    for number, order in enumerate(itertools.permutations("xyz")):
        pool = svc.create_pool(
            f"{name}.{number}", experts=["a", "b"], rule="hedge", params={"eta": 1}
        )
        pool.predict_many(list("xyz"), [[0, 1], [0, 2], [1, 0]])
        for id_ in order:
            pool.feedback(id_, 0)
        assert pool.stats().weights["a"] == pytest.approx(0.982014, abs=1e-6)


@pytest.mark.parametrize("outcome", [math.nan, math.inf, -math.inf, None, "soon", 1e300])
def test_a_malformed_outcome_leaves_the_event_pending(hedge, outcome):
    hedge.predict("e", [0, 1])
    with pytest.raises(onlinesvc.InvalidInput, match='event "e": outcome'):
        hedge.feedback("e", outcome)
    assert hedge.feedback("e", 1).status == Status.APPLIED


def test_percentage_loss_refuses_an_outcome_of_zero(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], loss="percentage")
    pool.predict("e", [0, 300])
    with pytest.raises(onlinesvc.InvalidInput, match="percentage"):
        pool.feedback("e", 0)


def test_a_huge_value_leaves_the_state_sound(hedge):
    with pytest.raises(onlinesvc.InvalidInput, match='event "e", advice of "b"'):
        hedge.predict("e", [1, 1e200])
    assert hedge.predict("e", [2, 2]).value == 2


def test_an_absent_expert_is_reported_asleep(svc, name):
    pool = svc.create_pool(name, experts=["a", "b", "c"], rule="hedge", prior=[0.5, 0.3, 0.2])
    for id_, absent in enumerate([{"b": math.nan}, {"b": None}, {}]):
        prediction = pool.predict(id_, {"a": 10, "c": 20} | absent)
        assert (prediction.value, prediction.asleep) == (pytest.approx(12.857143), ("b",))
    pool.feedback_many(range(3), [10, 10, 10])
    stats = pool.stats()
    assert (stats.experts["b"].asleep, stats.weights["b"]) == (True, 0)


def test_unanswered_events_expire(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], wait=1)
    pool.predict_many(range(10_000), np.ones((10_000, 2)))
    wait_until(lambda: not pool.stats().pending, "expiry")
    assert pool.feedback(7, 1).status == Status.LATE
    stats = pool.stats()
    assert (stats.expired, stats.late, stats.resolved) == (10_000, 1, 0)


def test_silence_is_learned_with_the_answers_when_the_wait_ends(svc, name):
    random = np.random.default_rng(0)
    risk = random.exponential(0.003, 20_000)
    frauds = np.flatnonzero(random.random(20_000) < risk)
    settings = {"experts": ["right", "alarmist"], "classes": ["legit", "fraud"], "wait": 3600}
    told = svc.create_pool(name, unanswered="legit", **settings)
    untold = svc.create_pool(f"{name}.untold", **settings)
    for pool in (told, untold):
        pool.predict_many(range(20_000), {"right": risk, "alarmist": 15 * risk})
        pool.feedback_many(frauds, ["fraud"] * len(frauds))
    assert (told.stats().held, told.stats().resolved) == (len(frauds), 0)
    told.update(wait=0.001, confirm=True)
    wait_until(lambda: told.stats().resolved == 20_000, "the waits to end")
    assert told.stats().weights["right"] > 2 * told.stats().weights["alarmist"]
    assert told.feedback(frauds[0], "fraud").status == Status.DUPLICATE
    assert untold.stats().weights["right"] == pytest.approx(0.5)
    assert "unanswered" in " ".join(untold.stats().notes)


def test_predictions_are_refused_past_max_pending_until_it_is_raised(svc, name):
    pool = svc.create_pool(name, experts=["a"], max_pending=5)
    pool.predict_many(range(5), np.ones((5, 1)))
    assert "100% of max_pending" in pool.stats().notes[-1]
    assert pool.predict(0, [1]).value == 1
    with pytest.raises(onlinesvc.Exhausted, match=r"max_pending is 5.*wait"):
        pool.predict(5, [1])
    pool.update(max_pending=6)
    assert pool.predict(5, [1]).value == 1


def test_only_the_newest_resolved_events_are_remembered_and_pending_ones_stay(svc, name):
    pool = svc.create_pool(name, experts=["a"], memory=10)
    pool.predict_many(range(200), np.arange(200.0)[:, None], keys=np.arange(200) % 3)
    answered = [n for n in range(200) if n % 50 != 7]
    pool.feedback_many(answered, answered)
    assert pool.export()["id"] == [str(n) for n in sorted([7, 57, 107, 157, *answered[-10:]])]
    assert (pool.event(57).advice, pool.event(107).key) == ({"a": 57}, "2")
    statuses = pool.feedback_many([0, 199, 57], [0, 199, 57]).statuses
    assert statuses == [Status.WAITING, Status.DUPLICATE, Status.APPLIED]


def test_waiting_outcomes_are_refused_past_their_cap_and_dropped_past_their_time(
    hedge, monkeypatch
):
    monkeypatch.setattr(limits, "WAITING", 128)
    receipts = hedge.feedback_many(range(192), np.zeros(192))
    assert receipts.statuses == [Status.WAITING] * 128 + [Status.INVALID] * 64
    assert "128 such outcomes are waiting already" in receipts[191].cause
    assert (hedge.stats().waiting, hedge.stats().dropped) == (128, 64)
    hedge.predict(0, [0, 1])
    monkeypatch.setattr(limits, "WAITING_SECONDS", 0.01)
    wait_until(lambda: not hedge.stats().waiting, "the outcomes to be dropped")
    assert (hedge.stats().dropped, hedge.stats().resolved) == (191, 1)


def test_experts_come_and_go_while_predictions_are_pending(hedge):
    first = hedge.predict("before", {"a": 0, "b": 1})
    hedge.add("c")
    hedge.add("c")
    hedge.retire("b")
    assert hedge.experts == ["a", "c"]
    assert hedge.predict("before", {"a": 0, "b": 1}).value == first.value
    assert hedge.predict("after", {"a": 2, "b": 100, "c": 4}).value == pytest.approx(3)
    hedge.feedback_many(["before", "after"], [0, 2])
    stats = hedge.stats()
    assert [expert.count for expert in stats.experts.values()] == [2, 1, 1]
    assert (stats.experts["b"].retired, stats.weights["b"]) == (True, 0)
    hedge.add("b")
    assert hedge.stats().experts["b"].count == 0


def test_an_event_shows_why_it_was_predicted(hedge):
    hedge.observe(["past"], [[0, 1]], [0])
    value = hedge.predict("e", [10, 20]).value
    hedge.feedback("e", 11)
    event = hedge.event("e")
    assert (event.state, event.outcome, event.served.value) == ("resolved", 11, value)
    assert event.advice == {"a": 10, "b": 20}
    assert event.weights["a"] == pytest.approx(0.731059, abs=1e-6)
    with pytest.raises(onlinesvc.NotFound):
        hedge.event("never")


def test_classes_are_advised_by_probabilities_votes_or_names(svc, name):
    pool = svc.create_pool(name, experts=["a", "b"], classes=["stay", "leave"], rule="bayes")
    forms = [[0.9, 0.1], {"leave": 0.1, "stay": 0.9}, 0.1, np.array([0.9, 0.1])]
    for id_, form in enumerate(forms):
        prediction = pool.predict(id_, {"a": form, "b": "leave"})
        assert prediction.probabilities["leave"] == pytest.approx(0.55)
        assert prediction.label == "leave"
    pool.feedback(0, "stay")
    assert pool.stats().weights["a"] == pytest.approx(1)
    with pytest.raises(onlinesvc.InvalidInput, match='did you mean "leave"'):
        pool.feedback(1, "leaves")


@pytest.mark.parametrize("classes", [[], ["no", "yes"]])
def test_an_outcome_of_none_is_said_to_be_missing(local, classes):
    [receipt] = local.create_pool("p", experts=["a"], classes=classes).feedback_many(["e"], [None])
    assert "outcome: it is missing" in receipt.cause
