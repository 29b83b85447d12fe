"""The client in the workers of a pre-forking server, each in a program of its own."""

import subprocess
import sys

import pytest

import onlinesvc
from benchmarks import forks
from tests.faults import Proxy, is_grpc_reply

WORKERS = """
import asyncio, multiprocessing, signal, sys, onlinesvc

def fork(work):
    def limited(name):
        signal.alarm(30)  # a worker that hangs must not outlive the test
        work(name)

    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=limited, args=(name,)) for name in "abc"]
    for worker in workers:
        worker.start()
    work("parent")
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
"""
BLOCKING = """
client = onlinesvc.connect(sys.argv[1])
pool = client.pool("p")
writer = pool.writer()
writer.send(pool.predict("before", [1]).id, 1)

def work(name):
    for number in range(10):
        assert pool.predict(f"{name}{number}", [number]).value == number
        writer.send(f"{name}{number}", 1)

fork(work)
client.close()
"""
AWAITING = """
async def use(name, count=10):
    async with onlinesvc.connect_async(sys.argv[1]) as client:
        pool = await client.pool("p")
        for number in range(count):
            await pool.feedback((await pool.predict(f"{name}{number}", [number])).id, 1)

asyncio.run(use("before", 1))
fork(lambda name: asyncio.run(use(name)))
"""
SHARED_BY_LOOPS = """
client = onlinesvc.connect_async(sys.argv[1])
pool = asyncio.run(client.pool("p"))

async def use(name, count=10):
    for number in range(count):
        await pool.feedback((await pool.predict(f"{name}{number}", [number])).id, 1)

asyncio.run(use("before", 1))
fork(lambda name: asyncio.run(use(name)))
"""


@pytest.mark.parametrize(
    "program", [BLOCKING, AWAITING, SHARED_BY_LOOPS], ids=["blocking", "asyncio", "loops"]
)
def test_workers_and_their_parent_all_work_after_the_parent_has_used_a_client(address, program):
    with onlinesvc.connect(address) as client:
        pool = client.create_pool("p", experts=["a"], rule="hedge")
        subprocess.run([sys.executable, "-c", WORKERS + program, address], check=True, timeout=90)
        stats = pool.stats()
    assert (stats.predicted, stats.resolved, stats.duplicates) == (41, 41, 0)


@pytest.mark.parametrize(("client", "when"), forks.CASES)
def test_forks_after_and_during_calls_all_end_well(address, client, when):
    assert forks.run(address, client, when, 5) == "5 ok"


SLOW_CALL = """
import asyncio, os, signal, socket, sys, threading, onlinesvc

signal.alarm(60)
client = onlinesvc.{connect}(sys.argv[1], timeout=50)
answers = []
call = threading.Thread(target=lambda: answers.append({run}(client.list_pools())))
call.start()
input()  # the call is under way
if not (child := os.fork()):
    signal.alarm(30)
    sys.exit({run}(client.list_pools()) != [])
call.join()
assert (answers, os.waitpid(child, 0)[1]) == ([[]], 0)
"""


@pytest.mark.parametrize(("connect", "run"), [("connect", ""), ("connect_async", "asyncio.run")])
def test_a_call_that_is_too_slow_for_a_fork_is_sent_again(address, connect, run):
    def hold(chunk):
        """Keeps back the first reply until the program has ended."""
        if is_grpc_reply(chunk):
            proxy.armed = False
            print(file=program.stdin, flush=True)
            program.wait()

    with Proxy(address.split(":")[1], hold) as proxy:
        proxy.armed = True
        command = [sys.executable, "-c", SLOW_CALL.format(connect=connect, run=run), proxy.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as program:
            assert program.wait() == 0
