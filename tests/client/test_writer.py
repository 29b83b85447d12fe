"""Feedback sent in the background."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onlinesvc
from onlinesvc import Status
from tests.faults import Proxy, is_grpc_reply
from tests.redis_servers import wait_until
from tests.servers import ThreadServer


def predicted(client, name, events):
    pool = client.create_pool(name, experts=["a"])
    pool.predict_many(range(events), [[0]] * events)
    return pool


def test_threads_that_share_a_small_buffer_lose_nothing(svc, name):
    pool = predicted(svc, name, 2000)
    with pool.writer(capacity=100) as writer, ThreadPoolExecutor(8) as threads:
        list(threads.map(writer.send, range(2000), range(2000)))
    assert writer.counts == {Status.APPLIED: 2000}
    assert pool.export()["outcome"].tolist() == list(range(2000))


def test_bad_outcomes_are_raised_once_and_hold_up_no_others(svc, name, caplog):
    pool = predicted(svc, name, 3)
    writer = pool.writer()
    for id_, outcome in [("\ud800", 1), ("x" * 257, 1), (0, "1" * 257)]:
        with pytest.raises(onlinesvc.InvalidInput):
            writer.send(id_, outcome)
    for id_, outcome in [(0, 1), (0, 2), (1, [1, 2]), (1, None), (1, np.True_), (2, "0.5")]:
        writer.send(id_, outcome)
    with pytest.raises(onlinesvc.Unaccepted, match='"0" has another outcome') as raised:
        writer.flush()
    assert [one.status.name for one in raised.value.receipts] == ["CONFLICT", "INVALID", "INVALID"]
    assert "not accepted" in caplog.text
    writer.flush()
    assert pool.export()["outcome"].tolist() == [1, 1, 0.5]


def test_a_reply_that_is_cut_off_is_made_good(address):
    with (
        Proxy(address.split(":")[1], is_grpc_reply) as proxy,
        onlinesvc.connect(proxy.address) as client,
    ):
        pool = predicted(client, "p", 500)
        proxy.armed = True
        with pool.writer() as writer:
            for event in range(500):
                writer.send(event, 1.0)
        assert (proxy.cuts, writer.counts.total(), pool.stats().resolved) == (1, 500, 500)


def test_a_long_outage_fills_the_buffer_and_its_end_empties_it_unasked(tmp_path):
    store = f"sqlite:///{tmp_path}/pools.db"
    with ThreadServer(store) as server:
        client = onlinesvc.connect(server.address)
        pool = predicted(client, "p", 4)
    with client:
        writer = pool.writer(capacity=3, timeout=0.3)
        for event in range(3):
            writer.send(event, 1)
        for waits in (lambda: writer.send(3, 1), writer.flush):
            with pytest.raises((onlinesvc.Unavailable, onlinesvc.Timeout)):
                waits()
        with ThreadServer(store, listen=server.address):
            wait_until(lambda: writer.counts.total() == 3, "the buffer to be sent")
            assert pool.stats().resolved == 3


def test_a_deleted_pool_is_raised_and_the_buffer_is_kept(svc, name):
    writer = predicted(svc, name, 1).writer()
    svc.delete_pool(name)
    writer.send(0, 1)
    with pytest.raises(onlinesvc.NotFound):
        writer.flush()
    predicted(svc, name, 1)
    writer.flush()
    assert writer.counts == {Status.APPLIED: 1}


def test_closing_the_client_flushes_a_writer_that_nobody_holds(svc, name):
    with onlinesvc.connect(svc.address) as client:
        predicted(client, name, 1).writer().send(0, 1)
    assert svc.pool(name).stats().resolved == 1


def test_a_cancelled_flush_loses_nothing(svc, name):
    async def test():
        async with onlinesvc.connect_async(svc.address) as client:
            writer = (await client.pool(name)).writer(capacity=30)
            for event in range(100):
                await writer.send(event, 1)
            flush = asyncio.create_task(writer.flush())
            await asyncio.sleep(0)
            flush.cancel()

    pool = predicted(svc, name, 100)
    asyncio.run(test())
    assert pool.stats().resolved == 100


BLOCKING = """
writer = onlinesvc.connect(sys.argv[1]).pool("p").writer()
for event in range(300):
    writer.send(event, 1.0)
"""
AWAITING = """
async def main():
    writer = (await onlinesvc.connect_async(sys.argv[1]).pool("p")).writer()
    for event in range(300):
        await writer.send(event, 1.0)
asyncio.run(main())
"""


HANDLER = """
def last_words():
    for event in range(300):
        writer.send(event, 1.0)
"""
CONNECT = 'writer = onlinesvc.connect(sys.argv[1]).pool("p").writer()\n'
REGISTER = "atexit.register(last_words)\n"
CLEANING_UP = """
async def work(writer):
    try:
        await asyncio.sleep(1000)
    finally:
        for event in range(300):
            await writer.send(event, 1.0)

async def main():
    pool = await onlinesvc.connect_async(sys.argv[1]).pool("p")
    task = asyncio.create_task(work(pool.writer()))
    await asyncio.sleep(0)
asyncio.run(main())
"""
ENDINGS = {
    "blocking": BLOCKING,
    "asyncio": AWAITING,
    "a late exit handler": HANDLER + CONNECT + REGISTER,
    "an early exit handler": HANDLER + REGISTER + CONNECT,
    "a task that is cancelled": CLEANING_UP,
    "a loop that is left": AWAITING.replace(".run(", ".new_event_loop().run_until_complete("),
}


def run(program, address):
    source = "import asyncio, atexit, sys, onlinesvc" + program
    command = [sys.executable, "-c", source, address]
    return subprocess.run(command, check=True, timeout=120, capture_output=True, text=True).stderr


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_program_that_ends_without_a_flush_loses_nothing(address, ending):
    with onlinesvc.connect(address) as client:
        pool = predicted(client, "p", 300)
        assert "lost" not in run(ENDINGS[ending], address)
        assert pool.stats().resolved == 300


def test_what_cannot_be_sent_by_the_end_is_reported(address):
    delete = 'onlinesvc.connect(sys.argv[1]).delete_pool("p")\n'
    with onlinesvc.connect(address) as client:
        predicted(client, "p", 1)
    said = run(HANDLER + CONNECT + delete + REGISTER, address)
    assert "300 outcomes were never sent" in said


def test_a_closed_client_takes_no_more_outcomes(svc, name):
    with onlinesvc.connect(svc.address) as client:
        pool = predicted(client, name, 1)
        before = pool.writer()
    for writer in (before, pool.writer()):
        with pytest.raises(onlinesvc.Refused, match="closed"):
            writer.send(0, 1)
