"""Forks after and during calls, on both clients. Every child and every call must finish.

python -m benchmarks.forks [FORKS]
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from tempfile import TemporaryDirectory

import onlinesvc

CASES = [(client, when) for client in ("blocking", "asyncio") for when in ("after", "during")]
_PATIENCE = 30  # seconds


def fork(work) -> str:
    """Run `work` in a child, which then exits as a program does. Says how it ended."""
    signal.alarm(3 * _PATIENCE)
    if not (child := os.fork()):
        signal.alarm(_PATIENCE)
        work()
        sys.exit()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "ok", -signal.SIGALRM: "hung"}.get(code, f"exit {code}")


def blocking(pool) -> None:
    assert pool.feedback(pool.predict(None, [3]).id, 3).status is onlinesvc.Status.APPLIED


async def awaiting(pool) -> None:
    for served in await asyncio.gather(*(pool.predict(None, [3]) for _ in range(3))):
        assert (await pool.feedback(served.id, 3)).status is onlinesvc.Status.APPLIED


def run_case(address: str, client: str, when: str, forks: int) -> Counter:
    def connect_and_close() -> None:
        async def use() -> None:
            async with onlinesvc.connect_async(address) as svc:
                await awaiting(await svc.pool("forks"))

        if client == "asyncio":
            return asyncio.run(use())
        with onlinesvc.connect(address) as svc:
            return blocking(svc.pool("forks"))

    ends: Counter = Counter()
    if when == "after":
        for _ in range(forks):
            connect_and_close()
            ends[fork(connect_and_close)] += 1
        return ends

    if client == "asyncio":
        pool = asyncio.run(onlinesvc.connect_async(address).pool("forks"))
    else:
        pool = onlinesvc.connect(address).pool("forks")

    def shared() -> None:
        return asyncio.run(awaiting(pool)) if client == "asyncio" else blocking(pool)

    def keep_calling(work) -> None:
        while not done.is_set():
            try:
                work()
            except Exception as error:
                ends[f"parent's call: {error!r}"] += 1

    done = threading.Event()
    works = (shared, shared, connect_and_close)
    threads = [threading.Thread(target=keep_calling, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    for _ in range(forks):
        ends[fork(shared)] += 1
    done.set()
    for thread in threads:
        thread.join()
    return ends


def run(address: str, client: str, when: str, forks: int) -> str:
    """One case in a program of its own, since the parent too can hang or abort."""
    with onlinesvc.connect(address) as svc:
        svc.create_pool("forks", experts=["a"], rule="hedge")
    command = [sys.executable, __file__, address, client, when, str(forks)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return f"the parent ended with {done.returncode}" if done.returncode else done.stdout.strip()


def main() -> None:
    from tests.servers import ProcessServer

    each = int(sys.argv[1] if sys.argv[1:] else 3_000) // len(CASES)
    failed = False
    with TemporaryDirectory() as folder, ProcessServer(folder, f"sqlite:///{folder}/db") as server:
        for client, when in CASES:
            ends = run(server.address, client, when, each)
            print(f"{client}, {when} calls: {ends}", flush=True)
            failed |= ends != f"{each} ok"
    sys.exit(failed)


if __name__ == "__main__":
    if len(sys.argv) == 5:
        counts = run_case(*sys.argv[1:4], int(sys.argv[4]))
        print(", ".join(f"{count} {end}" for end, count in counts.items()))
    else:
        main()
