import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np

from tests import troubled
from tests.redis_servers import wait_until


def reached(gate):
    wait_until(gate.with_suffix(".reached").exists, "a worker to reach the gate", 30)


@contextmanager
def meanwhile(*steps):
    """Repeat each step on a thread of its own. Any error fails the test."""
    stop = threading.Event()

    def repeat(step):
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(len(steps)) as threads:
        running = [threads.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
    for one in running:
        one.result()


def killer(kind, calls, kills):
    """A step that kills one of this process's workers, and then lets some calls through."""
    random = np.random.default_rng(0)

    def kill():
        for pid in random.permutation(troubled.workers(kind))[:1].tolist():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                kills.append(pid)
        seen = len(calls)
        with suppress(Exception):  # the calls have ended
            wait_until(lambda: len(calls) > seen + 8, "calls", 1)

    return kill
