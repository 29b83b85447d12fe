"""The servers and the made-up traffic that the service's benchmarks share."""

import itertools
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import onlinesvc
from benchmarks.measure import rate
from tests.redis_servers import RedisServer, free_port
from tests.servers import ProcessServer

_POOLS = itertools.count()


@contextmanager
def served(kind: str) -> Iterator[Any]:
    """A client of a fresh server: ours on "Redis" or "SQLite", or the "baseline" on Redis.

    Every store syncs each commit to disk.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, redis, server = f"sqlite:///{folder}/bench.db", None, None
        if kind != "SQLite":
            redis = stack.enter_context(RedisServer(folder, "--auto-aof-rewrite-min-size", "1gb"))
            url = redis.url
        if kind == "baseline":
            address = f"127.0.0.1:{free_port()}"
            command = [sys.executable, "-m", "benchmarks.peers.baseline", url, address]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        else:
            server = stack.enter_context(ProcessServer(folder, url))
            address = server.address
        client = stack.enter_context(onlinesvc.connect(address))
        client.list_pools()
        client.address, client.folder, client.redis, client.server = address, folder, redis, server
        yield client


def new_pool(client: Any, experts: int = 10, **settings: Any) -> Any:
    names = [f"expert-{number}" for number in range(experts)]
    return client.create_pool(f"pool-{next(_POOLS)}", experts=names, **settings)


def random_ids(count: int) -> list[str]:
    """32 random characters each, the hardest kind for an index."""
    text = secrets.token_hex(16 * count)
    return [text[at : at + 32] for at in range(0, len(text), 32)]


def forecasts(events: int, experts: int = 10) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    outcomes = random.normal(size=events)
    return outcomes[:, None] + random.normal(size=(events, experts)) * 0.3, outcomes


def batch_rate(play: Callable[[list[str]], object], size: int, batches: int) -> float:
    """Events a second: the median of three runs, with `batches` in all, after one to warm up."""
    each = max(batches // 3, 1)
    work = iter([random_ids(size) for _ in range(3 * each + 1)])
    play(next(work))
    return rate(lambda: [play(next(work)) for _ in range(each)], size * each)
