"""Revisions and retractions through a writer, and of a span of time."""

import asyncio
import math
import time
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import onlinesvc
from onlinesvc import Status
from onlinesvc.client.buffer import Buffer, Entry, Kind
from tests.redis_servers import wait_until


def predicted(client, events, name="p"):
    pool = client.create_pool(name, experts=["a", "b"])
    pool.predict_many(range(events), [[0, 1]] * events)
    return pool


def outcomes(pool):
    return [None if math.isnan(one) else one for one in pool.export()["outcome"].tolist()]


def intercept(client, around):
    """Every try of `Feedback` goes through `around(send, request)`."""
    call = client._link.call

    async def through(method, request, timeout=None):
        if method != "Feedback":
            return await call(method, request, timeout)
        return await around(lambda it: call(method, it, timeout), request)

    client._link.call = through


STEPS = st.lists(st.tuples(st.integers(0, 3), st.sampled_from([None, 1.0, 2.0, 3.0])), max_size=25)


@given(STEPS, st.integers())
def test_the_last_word_stands_though_every_request_comes_again_later(steps, seed):
    sent, random, delays = [], Random(seed), Random(seed)

    async def replaying(send, request):
        sent.append(request)
        reply = await send(request)
        await send(delays.choice(sent))
        return reply

    with onlinesvc.local() as client:
        pool, expected = predicted(client, 4), [0.0] * 4
        intercept(client, replaying)
        with pool.writer() as writer:
            for event in range(4):
                writer.send(event, 0.0)
            for event, outcome in steps:
                id_, expected[event] = random.choice([event, f"{event}.0"]), outcome
                writer.retract(id_) if outcome is None else writer.send(id_, outcome, revise=True)
        assert outcomes(pool) == expected
        assert writer.counts.total() == 4 + len(steps)


def test_outcomes_and_corrections_of_many_events_share_three_requests():
    buffer = Buffer()
    for event in range(900):
        buffer.entries += [
            Entry(kind, str(event), 1.0, 0) for kind in (Kind.OUTCOME, Kind(event % 3))
        ]
    assert [len(part.entries) for part in buffer.batch()] == [1200, 300, 300]


def test_a_part_that_was_answered_is_not_sent_again_when_the_next_fails(monkeypatch):
    monkeypatch.setattr("onlinesvc.client.writer._PAUSE", 0)
    names = []

    async def losing(send, request):
        reply = await send(request)
        if request.revise:
            names.append(request.revision)
            if len(names) == 1:
                raise onlinesvc.Timeout("the reply was lost")
        return reply

    with onlinesvc.local() as client:
        pool = predicted(client, 1)
        intercept(client, losing)
        writer = pool.writer()
        writer._outbox().buffer.entries.append(Entry(Kind.OUTCOME, "0", 1.0, time.monotonic()))
        writer._outbox().buffer.entries.append(Entry(Kind.REVISION, "0", 2.0, time.monotonic()))
        with pytest.raises(onlinesvc.Timeout):
            writer.flush()
        writer.flush()
        assert writer.counts == {Status.APPLIED: 1, Status.DUPLICATE: 1}
        assert (outcomes(pool), len(set(names))) == ([2], 1)


def test_a_revision_that_sat_out_an_outage_does_not_undo_a_later_one(address):
    tries, down = [], True

    async def failing(send, request):
        tries.append(request)
        if down:
            raise onlinesvc.Unavailable("down")
        return await send(request)

    with onlinesvc.connect(address) as cut_off, onlinesvc.connect(address) as other:
        pool = predicted(other, 2)
        pool.feedback_many([0, 1], [1, 1])
        intercept(cut_off, failing)
        writer = cut_off.pool("p").writer()
        for event, outcome in [(0, 2), (1, 2), (1, 4)]:
            writer.send(event, outcome, revise=True)
        wait_until(lambda: len(tries) > 1, "a second try")
        pool.feedback(0, 3, revise=True)
        down = False
        wait_until(lambda: writer.counts.total() == 3, "the buffer to be sent")
        with pytest.raises(onlinesvc.Unaccepted, match='"0" has another outcome'):
            writer.flush()
        assert outcomes(pool) == [3, 4]


def test_a_correction_that_is_too_late_is_raised(svc, name):
    async def use():
        async with onlinesvc.connect_async(svc.address) as client:
            writer = (await client.pool(name)).writer()
            await writer.send(0, 1, revise=True)
            await writer.retract("unknown")
            await writer.flush()

    pool = predicted(svc, 1, name)
    with pytest.raises(onlinesvc.Unaccepted, match='"unknown": it is unknown'):
        asyncio.run(use())
    assert outcomes(pool) == [1]


def test_a_span_of_time_is_revised(svc, name):
    pool = predicted(svc, 4, name)
    for event in range(3):
        pool.feedback(event, 1)
        time.sleep(0.002)
    learned = pool.export()["learned_time"].astype(float) / 1e6 - 0.001
    span = {"since": learned[1], "until": learned[2], "name": "job"}
    assert [(one.id, one.status) for one in pool.revise(5, **span)] == [("1", Status.REVISED)]
    assert outcomes(pool) == [1, 5, 1, None]
    pool.feedback(1, 6, revise=True)
    pool.revise(5, **span)
    for wrong in ("high", [1, 2, 3], None):
        with pytest.raises(onlinesvc.InvalidInput):
            pool.revise(wrong, since=0)
    assert outcomes(pool) == [1, 6, 1, None]
    pool.revise(7, since=0, by="predicted")
    assert outcomes(pool) == [7] * 4
