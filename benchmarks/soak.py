"""Whether a server's memory and its store stay flat under long, heavy load, and bytes per event.

python -m benchmarks.soak [sqlite] [redis] [CHECK ...]
"""

import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import repeat
from tempfile import TemporaryDirectory
from typing import NamedTuple

import grpc
import numpy as np

import onlinesvc
from onlinesvc.client.rows import new_ids
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.redis_servers import RedisServer, wait_until
from tests.servers import ProcessServer

EXPERTS = [f"expert-{number}" for number in range(10)]
SENDERS, BATCH = 40, 1_000
MEMORY, LAPS = 100_000, 18  # a lap sends as many events as the pool remembers
SILENT = 100  # one event in so many never gets an outcome
SLACK = 1.2  # by which the last third of a run may exceed the middle third
FLOOD_MB = 600  # that the server may grow by while it sheds


class Rig(NamedTuple):
    server: ProcessServer
    client: onlinesvc.Client
    stored: Callable[[], int]  # bytes in use


@contextmanager
def rig(kind: str) -> Iterator[Rig]:
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        url = f"sqlite:///{folder}/pools.db"
        if kind == "redis":
            redis = stack.enter_context(RedisServer(folder, "--auto-aof-rewrite-min-size", "1gb"))
            url = redis.url

        def stored() -> int:
            if kind == "redis":
                return redis.call("INFO")["used_memory_dataset"]
            with closing(sqlite3.connect(f"{folder}/pools.db")) as db:
                return db.execute(
                    "SELECT (page_count - freelist_count) * page_size"
                    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
                ).fetchone()[0]

        server = stack.enter_context(ProcessServer(folder, url))
        client = stack.enter_context(onlinesvc.connect(server.address, timeout=300))
        yield Rig(server, client, stored)


def predict(pool: onlinesvc.Pool, count: int = BATCH) -> list[str]:
    advice = np.random.default_rng(0).normal(size=(count, len(EXPERTS)))
    return list(pool.predict_many(None, advice).ids)


def answer(pool: onlinesvc.Pool, ids: list[str]) -> None:
    pool.feedback_many(ids, np.random.default_rng(1).normal(size=len(ids)))


def lap(pool: onlinesvc.Pool) -> None:
    def send(_: int) -> None:
        ids = predict(pool)
        del ids[::SILENT]
        answer(pool, ids)

    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(send, range(MEMORY // BATCH)))


def stays_flat(on: Rig) -> bool:
    pool = on.client.create_pool("soak", experts=EXPERTS, memory=MEMORY, wait=3)
    sizes = []
    for _ in range(LAPS):
        lap(pool)
        sizes.append((on.server.megabytes(), on.stored() / 2**20))
    thirds = np.reshape(sizes, (3, -1, 2)).max(axis=1)
    for what, peaks in zip(("server", "store"), thirds.T, strict=True):
        shown = ", ".join(f"{peak:.0f}" for peak in peaks)
        print(f"  {what}: peaks of {shown} MB in the thirds of {LAPS * MEMORY:,} events")
    return bool((thirds[2] <= SLACK * thirds[1]).all())


def stops_at_max_pending(on: Rig) -> bool:
    """With no wait, the silent events stay while all those around them are forgotten."""
    empty, most = on.stored(), 6 * BATCH
    pool = on.client.create_pool("silent", experts=EXPERTS, memory=1, max_pending=most)
    with suppress(onlinesvc.Exhausted):
        for _ in range(2 * most * SILENT // BATCH):
            ids = predict(pool)
            answer(pool, [id_ for row, id_ in enumerate(ids) if row % SILENT])
    stats = pool.stats()
    print(
        f"  with no wait: refused at {stats.pending:,} pending of {stats.predicted:,}; "
        f"{(on.stored() - empty) / stats.pending:,.0f} bytes for each"
    )
    return stats.pending <= most


def bytes_per_event(on: Rig) -> bool:
    empty, events = on.stored(), 300_000
    pool = on.client.create_pool("sizes", experts=EXPERTS)
    batches = [predict(pool) for _ in range(events // BATCH)]
    pending = (on.stored() - empty) / events
    for ids in batches:
        answer(pool, ids)
    resolved = (on.stored() - empty) / events
    before, singles = on.stored(), 2_000
    for _ in range(singles):
        predict(pool, 1)
    alone = (on.stored() - before) / singles
    print(f"  bytes per event: {pending:.0f} pending, {resolved:.0f} resolved, {alone:.0f} alone")
    return pool.stats().resolved == events


def survives_a_flood(on: Rig) -> bool:
    """Streams that are never read, then two gigabytes of calls at once."""
    on.client.create_pool("flood", experts=EXPERTS)
    events = 10_000
    request = pb.PredictRequest(pool="flood", ids=new_ids(events), experts=EXPERTS)
    request.advice.extend([1.0] * events * len(EXPERTS))
    with ExitStack() as stack:
        channel = stack.enter_context(grpc.insecure_channel(on.server.address))
        stub = OnlineServiceStub(channel)
        stub.Predict(request)
        start = on.server.megabytes()
        for _ in range(10):
            stack.callback(stub.StreamPredict(repeat(request)).cancel)
        sizes = []
        for _ in range(100):
            time.sleep(0.2)
            sizes.append(on.server.megabytes() - start)
        print(f"  10 unread streams: {sizes[49]:+.0f} MB, and later {sizes[-1]:+.0f} MB")
        calls = [stub.Predict.future(request) for _ in range((2 << 30) // request.ByteSize())]

        def answered() -> bool:
            sizes.append(on.server.megabytes() - start)
            return all(call.done() for call in calls)

        wait_until(answered, "the flood to pass", 600)
    codes = Counter(call.code().name for call in calls)
    print(f"  {len(calls):,} calls of 1 MB at once: {max(sizes):+.0f} MB; {dict(codes)}")
    return max(sizes) < FLOOD_MB and codes.keys() <= {"OK", "RESOURCE_EXHAUSTED"}


CHECKS = survives_a_flood, bytes_per_event, stays_flat, stops_at_max_pending


def main() -> None:
    failed, named = False, set(sys.argv[1:])
    kinds, checks = {"sqlite", "redis"}, {check.__name__: check for check in CHECKS}
    if named - kinds - checks.keys():
        sys.exit(f"name any of: {', '.join([*sorted(kinds), *checks])}")
    for kind in sorted(named & kinds or kinds):
        print(f"{kind}:")
        for check in [check for name, check in checks.items() if name in named] or CHECKS:
            with rig(kind) as fresh:
                if not check(fresh):
                    print(f"  FAILED: {check.__name__}")
                    failed = True
            sys.stdout.flush()
    sys.exit(failed)


if __name__ == "__main__":
    main()
