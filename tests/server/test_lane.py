"""Queues, group commits and fairness, on `Pools` over a real store."""

import asyncio
import gc
import threading
import weakref
from contextlib import asynccontextmanager, closing
from functools import wraps

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlinesvc.errors import AlreadyExists, InvalidInput, NotFound, Overloaded, Unavailable
from onlinesvc.server import lane
from onlinesvc.server.pools import Pools
from onlinesvc.store.urls import open_store
from onlinesvc.v1 import service_pb2 as pb


@pytest.fixture
def pools(tmp_path):
    with closing(open_store(f"sqlite:///{tmp_path}/pools.db")) as store:
        yield Pools(store)


def in_a_loop(test):
    @wraps(test)
    def run(pools):
        async def closed_after():
            try:
                await test(pools)
            finally:
                await pools.close()

        asyncio.run(closed_after())

    return run


async def create(pools, name, **settings):
    pools.registry.create(pb.Pool(name=name, experts=[pb.Expert(name="a")], **settings))


def predict(pools, name, id_, advice=1.0, size=0, expert="a"):
    request = pb.PredictRequest(pool=name, ids=[id_], experts=[expert], advice=[advice])
    return pools.submit(name, request, size)


@asynccontextmanager
async def stuck(pools, *names):
    release, started = threading.Event(), threading.Semaphore(0)

    def block(_):
        started.release()
        release.wait()

    jobs = [pools.submit(name, block) for name in names]
    try:
        for _ in names:
            await asyncio.to_thread(started.acquire)
        yield
    finally:
        release.set()
        await asyncio.gather(*jobs)


def flood(pools, name, size=1 << 20):
    taken = []
    try:
        while True:
            taken.append(predict(pools, name, f"{size}-{len(taken)}", size=size))
    except Overloaded:
        return taken


@in_a_loop
async def test_waiting_requests_share_one_commit(pools):
    await create(pools, "p")
    commits, commit = [], pools.store.commit
    pools.store.commit = lambda *arguments: commits.append(1) or commit(*arguments)
    replies = await asyncio.gather(*(predict(pools, "p", str(n), n) for n in range(500)))
    assert [reply.values[0] for reply in replies] == pytest.approx(range(500))
    assert len(commits) == 1


@settings(max_examples=15)
@given(st.lists(st.sampled_from(["good", "infinite", "stranger", "taken", "retry"]), max_size=30))
def test_bad_requests_fail_alone_and_the_rest_get_their_own_answers(shared_store, kinds):
    async def test(pools):
        await create(pools, "mixed")
        await predict(pools, "mixed", "old", 0.5)
        requests = {
            "good": lambda n: predict(pools, "mixed", str(n), n),
            "infinite": lambda n: predict(pools, "mixed", str(n), float("inf")),
            "stranger": lambda n: predict(pools, "mixed", str(n), expert="b"),
            "taken": lambda n: predict(pools, "mixed", "old", n),
            "retry": lambda n: predict(pools, "mixed", "old", 0.5),
        }
        futures = [requests[kind](n) for n, kind in enumerate(kinds)]
        results = await asyncio.gather(*futures, return_exceptions=True)
        for n, (kind, result) in enumerate(zip(kinds, results, strict=True)):
            if kind in ("good", "retry"):
                assert result.values == pytest.approx([n if kind == "good" else 0.5])
            else:
                assert isinstance(result, AlreadyExists if kind == "taken" else InvalidInput)
        assert await pools.read("mixed", lambda p: p.counts.predicted) == 1 + kinds.count("good")
        pools.registry.delete("mixed")

    with closing(open_store(shared_store)) as store:
        in_a_loop(test)(Pools(store))


@in_a_loop
async def test_stuck_pools_shed_their_load_and_leave_room_for_others(pools):
    busy = [f"busy-{number}" for number in range(8)]
    for name in [*busy, "quiet"]:
        await create(pools, name)
    async with stuck(pools, *busy):
        taken = [job for size in (1 << 20, 0) for name in busy for job in flood(pools, name, size)]
        assert lane.POOL_BYTES < pools.queued < lane.SERVER_BYTES
        await asyncio.gather(*(predict(pools, "quiet", str(n)) for n in range(100)))
    assert len(await asyncio.gather(*taken)) == len(taken)
    assert pools.queued == 0


@in_a_loop
async def test_callers_that_give_up_free_their_room_and_change_nothing(pools):
    await create(pools, "p")
    async with stuck(pools, "p"):
        before, taken = pools.queued, flood(pools, "p")
        for job in taken:
            job.cancel()
        await asyncio.sleep(0)
        assert pools.queued == before
        kept = predict(pools, "p", "kept", size=1 << 20)
    await kept
    assert await pools.read("p", lambda pool: pool.counts.predicted) == 1


@in_a_loop
async def test_expiry_goes_before_a_full_queue(pools):
    await create(pools, "p", wait=0.05)
    await predict(pools, "p", "e")
    async with stuck(pools, "p"):
        expired = pools.submit("p", lambda pool: pool.counts.expired)
        taken = flood(pools, "p") + flood(pools, "p", 0)
        await asyncio.sleep(0.1)
    assert await expired == 1
    await asyncio.gather(*taken)


@in_a_loop
async def test_unknown_and_deleted_pools_leave_nothing_behind(pools):
    for number in range(300):
        with pytest.raises(NotFound):
            await predict(pools, f"unknown-{number}", "e")
    assert not pools._lanes
    await create(pools, "p", wait=1e6)
    await predict(pools, "p", "e")
    pools.registry.delete("p")
    await pools.survey()
    assert not (pools._lanes)
    assert not (pools._alarms)
    assert not (pools.queued)


@in_a_loop
async def test_a_refused_request_is_freed_without_the_garbage_collector(pools):
    def refuse(_):
        raise InvalidInput("no")

    await create(pools, "p")
    alive = weakref.ref(refuse)
    gc.disable()
    try:
        await asyncio.gather(pools.submit("p", refuse), return_exceptions=True)
        del refuse
        await predict(pools, "p", "e")
        await pools.close()
        assert alive() is None
    finally:
        gc.enable()


@in_a_loop
async def test_closing_finishes_what_is_queued_and_takes_no_more(pools):
    await create(pools, "p")
    queued = predict(pools, "p", "e", 3)
    await pools.close()
    assert queued.result().values == [3]
    with pytest.raises(Unavailable):
        predict(pools, "p", "f")
