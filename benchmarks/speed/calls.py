"""One event a call: alone, from many tasks, over many pools, and through the streaming ways in."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import grpc
import numpy as np

import onlinesvc
from benchmarks.measure import Line
from benchmarks.speed.batches import BASELINE
from benchmarks.stage import batch_rate, forecasts, new_pool, random_ids, served
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub

ADVICE = {f"expert-{number}": value for number, value in enumerate(forecasts(1)[0][0].tolist())}
OUTCOMES = 200_000


def one_by_one(pool: Any, rounds: int = 1_500) -> float:
    return batch_rate(
        lambda ids: (pool.predict(ids[0], ADVICE), pool.feedback(ids[0], 0.5)), 1, rounds
    )


def latencies(client: Any, method: str, request: Callable[[str], Any]) -> np.ndarray:
    """The median and the 99th percentile over raw gRPC, in milliseconds."""
    seconds = []
    with grpc.insecure_channel(client.address) as channel:
        call = getattr(OnlineServiceStub(channel), method)
        for message in map(request, random_ids(2_000)):
            start = time.perf_counter()
            call(message)
            seconds.append(time.perf_counter() - start)
    return np.percentile(seconds[100:], [50, 99]) * 1e3


def prediction(pool: str, id_: str) -> pb.PredictRequest:
    return pb.PredictRequest(pool=pool, ids=[id_], experts=ADVICE, advice=ADVICE.values())


async def from_tasks(address: str, names: list[str], rounds: int) -> float:
    async with onlinesvc.connect_async(address) as client:
        pools = [await client.pool(name) for name in names]
        work = iter(enumerate(random_ids(rounds)))

        async def caller() -> None:
            for number, id_ in work:
                pool = pools[number % len(pools)]
                await pool.predict(id_, ADVICE)
                await pool.feedback(id_, 0.5)

        start = time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(256)))
        return rounds / (time.perf_counter() - start)


def intake(client: Any, prepare: Callable[[Any, list[str]], Callable[[], object]]) -> float:
    """Outcomes a second, from the first being sent until all are committed."""
    pool, ids = new_pool(client), random_ids(OUTCOMES)
    pool.predict_many(ids, forecasts(OUTCOMES)[0])
    send = prepare(pool, ids)
    start = time.perf_counter()
    send()
    while pool.stats().resolved < OUTCOMES:
        time.sleep(0.02)
    return OUTCOMES / (time.perf_counter() - start)


def by_batches(pool: Any, ids: list[str]) -> Callable[[], object]:
    starts = range(0, len(ids), 1_000)
    return lambda: [pool.feedback_many(ids[at : at + 1_000], np.ones(1_000)) for at in starts]


def by_shuffled_batches(pool: Any, ids: list[str]) -> Callable[[], object]:
    return by_batches(pool, sorted(ids))


def by_writer(pool: Any, ids: list[str]) -> Callable[[], object]:
    def send() -> None:
        with pool.writer() as writer:
            for id_ in ids:
                writer.send(id_, 1.0)

    return send


def by_stream(client: Any, pool: Any, ids: list[str]) -> Callable[[], object]:
    starts = range(0, len(ids), 100)
    requests = [
        pb.FeedbackRequest(pool=pool.name, ids=ids[a : a + 100], values=[1] * 100) for a in starts
    ]

    def send() -> None:
        with grpc.insecure_channel(client.address) as channel:
            list(OnlineServiceStub(channel).StreamFeedback(iter(requests)))

    return send


def by_command(client: Any, pool: Any, ids: list[str]) -> Callable[[], object]:
    file = client.folder / "outcomes.csv"
    file.write_text("id,outcome\n" + "".join(f"{id_},1.0\n" for id_ in ids))
    command = ["ingest", file, "--pool", pool.name, "--server", client.address]
    return partial(subprocess.check_output, [sys.executable, "-m", "onlinesvc", *command])


def by_redis_stream(client: Any, pool: Any, ids: list[str]) -> Callable[[], object]:
    """The entries are written beforehand, so that the producer's own time is not counted."""
    with client.redis.client() as redis, redis.pipeline(transaction=False) as pipe:
        for id_ in ids:
            pipe.xadd("prepared", {"id": id_, "outcome": "1.0"})
        pipe.execute()
    key = f"onlinesvc:{{pool:{pool.name}}}:feedback"
    return partial(client.redis.call, "RENAME", "prepared", key)


def lines() -> Iterator[Line]:
    with served("baseline") as client:
        singly = one_by_one(new_pool(client))
        echo = latencies(client, "ListPools", lambda _: pb.Empty())
        usual = latencies(client, "Predict", partial(prediction, new_pool(client).name))
    for store in ("Redis", "SQLite"):
        with served(store) as client:
            yield Line(f"{store}: idle server's memory", client.server.megabytes(), "MB")
            ours = latencies(client, "Predict", partial(prediction, new_pool(client).name))
            for row, name in enumerate(["median", "p99"]):
                what = f"{store}: one prediction, raw gRPC, {name}"
                yield Line(what, ours[row], "ms", "bare grpcio echo", echo[row])
            yield Line(f"{store}: the same, median", ours[0], "ms", BASELINE, usual[0])
            one, many = [new_pool(client).name], [new_pool(client).name for _ in range(1_000)]
            for what, found in {
                "one caller": one_by_one(new_pool(client)),
                "256 tasks, one pool": asyncio.run(from_tasks(client.address, one, 30_000)),
                "256 tasks, 1,000 pools": asyncio.run(from_tasks(client.address, many, 6_000)),
            }.items():
                yield Line(f"{store}: single calls, {what}", found, "rounds/s", BASELINE, singly)
            ways = {
                "batches of 1,000": by_batches,
                "shuffled batches of 1,000": by_shuffled_batches,
                "the background writer": by_writer,
                "a gRPC stream, 100 a message": partial(by_stream, client),
                "`ingest`, start-up included": partial(by_command, client),
            } | ({"Redis Streams": partial(by_redis_stream, client)} if client.redis else {})
            for way, prepare in ways.items():
                yield Line(f"{store}: feedback by {way}", intake(client, prepare), "outcomes/s")
