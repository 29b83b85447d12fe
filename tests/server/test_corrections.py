"""Revising, retracting and late outcomes, as a server's users see them."""

import signal
import time
from datetime import UTC, datetime

import numpy as np
import pytest

import onlinesvc
from onlinesvc import InvalidInput, Refused, Status
from onlinesvc.engine import statistics
from onlinesvc.v1 import service_pb2 as pb
from tests.faults import stream_of
from tests.redis_servers import RedisServer, free_port, wait_until
from tests.servers import ProcessServer, ThreadServer

HEDGE = {"experts": ["a", "b"], "rule": "hedge", "params": {"eta": 1}}
FRAUD = {"experts": ["a", "b"], "classes": ["legit", "fraud"], "unanswered": "legit"}
TRUSTS_A, TRUSTS_B = (pytest.approx(1 / (1 + np.e**power)) for power in (-1, 1))


def weight(pool):
    pool.settle()
    return pool.stats().weights["a"]


def test_a_revision_replaces_what_was_learned_but_not_what_was_served(svc, name):
    pool = svc.create_pool(name, **HEDGE)
    pool.predict("e", [0, 1])
    pool.feedback("e", 0)
    served = pool.predict("next", [0, 1])
    assert pool.feedback("e", 1).status == Status.CONFLICT
    assert pool.feedback("e", 1, revise=True).status == Status.REVISED
    wait_until(lambda: pool.stats().weights["a"] == TRUSTS_B, "it to be learned unasked")
    assert (pool.event("e").outcome, pool.event("e").revised_from) == (1, [0])
    assert pool.predict("next", [0, 1]) == served


def test_a_stale_retry_never_undoes_a_later_revision(svc, name):
    pool = svc.create_pool(name, **HEDGE)
    pool.predict("e", [0, 1])
    sent = [(0, "first"), (5, "second"), (1, "third"), (5, "second"), (0, "first")]
    statuses = [pool.feedback("e", value, revise=by).status.name for value, by in sent]
    assert statuses == ["APPLIED", "REVISED", "REVISED", "DUPLICATE", "DUPLICATE"]
    assert pool.feedback("e", 7, revise=True, happened=time.time() - 60).status == Status.CONFLICT
    bare = pb.FeedbackRequest(pool=name, ids=["e"], values=[5], revise=True)
    reply = onlinesvc.client.modes.run(svc._link.call("Feedback", bare))
    assert (reply.statuses, weight(pool)) == ([pb.DUPLICATE], TRUSTS_B)
    assert pool.feedback("e", 0, revise=True).status == Status.REVISED
    assert weight(pool) == TRUSTS_A


def test_actuals_are_revised_and_retracted_by_series_and_time(svc, name):
    pool = svc.create_pool(name, **HEDGE)
    target = {"at": "2027-03-03", "keys": ["north"]}
    for horizon in range(2):
        pool.predict_many([horizon], [[0, 1]], **target)
    pool.actuals(outcomes=[0], **target)
    assert pool.actuals(outcomes=[1], revise=True, **target).statuses == [Status.REVISED]
    pool.predict_many(["later"], [[0, 1]], **target)
    assert list(pool.export()["outcome"]) == [1, 1, 1]
    assert pool.retract(**target).statuses == [Status.REVISED]
    assert pool.actuals(outcomes=[0], **target).statuses == [Status.CONFLICT]
    assert (weight(pool), pool.stats().retracted) == (0.5, 3)
    assert pool.actuals(outcomes=[0], revise=True, **target).statuses == [Status.REVISED]
    assert weight(pool) > 0.5
    assert pool.event("later").revised_from == [1, None]


def test_a_span_of_time_is_retracted(svc, name):
    pool = svc.create_pool(name, **HEDGE)
    pool.observe(["good"], [[0, 1]], [0])
    pool.observe(["bad", "worse"], [[0, 1]] * 2, [9, 9])
    since = datetime.fromtimestamp((pool.event("good").time + pool.event("bad").time) / 2, UTC)
    with pytest.raises(InvalidInput, match="zone"):
        pool.retract(since="2027-03-01")
    assert pool.retract(since=since).ids == ["bad", "worse"]
    assert weight(pool) == TRUSTS_A


def test_memory_bounds_revision_even_within_one_large_batch(svc, name):
    pool = svc.create_pool(name, memory=2, **HEDGE)
    pool.observe(range(1000), [[0, 1]] + [[0, 0]] * 998 + [[0, 1]], np.zeros(1000))
    first, last = pool.feedback_many([0, 999], [1, 0.5], revise=True)
    assert (first.status, last.status) == (Status.LATE, Status.REVISED)
    assert "memory" in first.cause
    assert weight(pool) == TRUSTS_A


def test_a_preview_is_what_the_change_then_scores(svc, name):
    pool, random = svc.create_pool(name, **HEDGE), np.random.default_rng(0)
    pool.observe(None, random.normal([0, 1], size=(300, 2)), random.normal(size=300))
    before, seen = pool.stats(), pool.preview(rule="boa", loss="absolute")
    assert (pool.stats().loss, seen.events) == (before.loss, 300)
    with pytest.raises(InvalidInput, match="rule"):
        pool.update(rule="exp3")
    pool.update(rule="boa", loss="absolute")
    assert (pool.settings.rule, dict(pool.settings.params)) == ("boa", {})
    assert weight(pool) == pytest.approx(seen.weights["a"])
    assert pool.stats().loss == pytest.approx(seen.loss)
    assert svc.create_pool(name, **HEDGE).settings.rule == "boa"


def test_clicks_that_a_writer_held_through_an_outage_all_count(fresh_store):
    address = f"127.0.0.1:{free_port()}"
    with onlinesvc.connect(address) as svc:
        with ThreadServer(fresh_store, listen=address):
            pool = svc.create_pool("p", arms=["a", "b"], unanswered=0, wait=3600)
            began, ids = time.time(), pool.choose_many(1000).ids
        with pool.writer() as writer:
            for id_ in ids:
                writer.send(id_, 1)
            with onlinesvc.local(fresh_store) as beside:  # so that the waits end just after that
                beside.pool("p").update(wait=time.time() - began + 0.2, confirm=True)
            time.sleep(0.4)
            with ThreadServer(fresh_store, listen=address):
                writer.flush()
                wait_until(lambda: pool.stats().resolved == 1000, "the waits to end")
                pool.settle()
                stats = pool.stats()
    assert writer.counts == {Status.APPLIED: 1000}
    assert [arm.value for arm in stats.arms.values()] == pytest.approx([1, 1], abs=0.01)
    assert (stats.late, stats.expired) == (0, 0)


def test_a_click_that_waited_in_a_hung_server_counts(tmp_path):
    with (
        ProcessServer(tmp_path, f"sqlite:///{tmp_path}/pools.db") as server,
        onlinesvc.connect(server.address) as svc,
    ):
        pool = svc.create_pool("p", arms=["a", "b"], unanswered=0, wait=1)
        choice = pool.choose()
        server.process.send_signal(signal.SIGSTOP)
        with pool.writer() as writer:
            writer.send(choice.id, 1)
            time.sleep(1.5)
            server.process.send_signal(signal.SIGCONT)
        assert (writer.counts, pool.event(choice.id).outcome) == ({Status.APPLIED: 1}, 1)


@pytest.mark.parametrize("silence", [{"unanswered": 1}, {}])
def test_an_outcome_that_happened_in_time_counts_however_late(svc, name, silence):
    pool = svc.create_pool(name, wait=0.05, **HEDGE, **silence)
    pool.predict("e", [0, 1])
    wait_until(lambda: pool.stats().expired, "the wait to end")
    assert pool.feedback("e", 0).status == Status.LATE
    happened = pool.event("e").time + 0.01
    statuses = [pool.feedback("e", 0, happened=happened).status for _ in range(2)]
    assert statuses == [Status.APPLIED, Status.DUPLICATE]
    assert (weight(pool), pool.stats().expired) == (TRUSTS_A, 0)


def test_a_chargeback_overturns_legit_whether_held_or_assumed(svc, name):
    pool = svc.create_pool(name, wait=3600, rule="bayes", **FRAUD)
    pool.predict_many(["held", "assumed"], {"a": [0.1, 0.1], "b": [0.9, 0.9]})
    pool.feedback("held", "legit")
    assert pool.feedback("held", "fraud", revise=True).status == Status.REVISED
    with pytest.raises(Refused, match="confirm"):
        pool.update(wait=0.001)
    assert (pool.stats().pending, pool.stats().held) == (1, 1)
    pool.update(wait=0.001, confirm=True)
    wait_until(lambda: pool.stats().resolved == 2, "the waits to end")
    assert pool.feedback("assumed", "fraud", revise=True).status == Status.REVISED
    assert weight(pool) == pytest.approx(1 / 82)
    assert pool.event("assumed").revised_from == ["legit"]


def test_an_outcome_after_the_prediction_replaces_one_from_before(svc, name):
    pool = svc.create_pool(name, **HEDGE)
    pool.feedback("reused", 1)
    pool.predict("reused", [0, 1])
    statuses = [pool.feedback("reused", value).status.name for value in (1, 0, 1)]
    assert (statuses, weight(pool)) == (["DUPLICATE", "REVISED", "CONFLICT"], TRUSTS_A)


def test_a_log_is_counted_once_even_beyond_memory(svc, name):
    pool = svc.create_pool(name, memory=1, **HEDGE)
    pool.predict_many(range(4), np.zeros((4, 2)))
    pool.feedback_many([0, 1, 2], [1, 1, 1], source="topic/0", offset=40)
    again = pool.feedback_many([1, 2, 3], [1, 1, 1], source="topic/0", offset=41)
    assert again.statuses == [Status.DUPLICATE, Status.DUPLICATE, Status.APPLIED]
    assert (pool.position("topic/0")[0], pool.stats().waiting) == (44, 0)


def test_a_full_pool_can_keep_scoring(svc, name):
    pool = svc.create_pool(name, max_pending=1, score_when_full=True, **HEDGE)
    first = pool.predict("kept", [0, 1])
    assert pool.predict("extra", [0, 3]).value == 1.5
    assert pool.predict("kept", [0, 1]) == first
    assert (pool.stats().pending, pool.stats().unrecorded) == (1, 1)


def test_a_pool_that_will_fill_up_says_so_early(name):
    with onlinesvc.local() as svc:
        pool = svc.create_pool(name, wait=60 * 86_400, max_pending=1_000_000, **FRAUD)
        pool.predict_many(None, {"a": [0.1] * 120, "b": [0.9] * 120})

        def a_minute_later(opened):
            opened.now += 61
            return statistics.stats(opened).notes

        assert any("max_pending" in note for note in svc._link._run(name, a_minute_later, False))


def test_a_redis_stream_carries_corrections(tmp_path):
    with (
        RedisServer(tmp_path) as redis,
        ThreadServer(redis.url) as server,
        onlinesvc.connect(server.address) as svc,
    ):
        pool = svc.create_pool("p", **HEDGE)
        pool.observe(["e", "bad"], [[0, 1]] * 2, [1, 9])
        with redis.client() as client, client.pipeline() as entries:
            for outcome in (7, 8, 0):
                entries.xadd(stream_of("p"), {"id": "e", "outcome": outcome, "revise": 1})
            entries.xadd(stream_of("p"), {"id": "bad", "retract": 1})
            entries.execute()
        wait_until(lambda: not pool.stats().backlog, "the stream to drain")
        assert weight(pool) == TRUSTS_A
