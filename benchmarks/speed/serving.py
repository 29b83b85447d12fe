"""One LightGBM model over gRPC, beside MLServer. We also commit a ticket for each row.

MLServer needs older versions of our own dependencies, so it gets an environment of its own.
"""

import asyncio
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
import lightgbm
import numpy as np

import onlinesvc
from benchmarks.measure import Line
from benchmarks.stage import random_ids, served
from onlinesvc.v1 import service_pb2 as pb
from tests.mlservers import ENVIRONMENT, MLServer

FEATURES, SECONDS = 20, 3
CASES = {"single rows from 64 callers": (1, 64), "batches of 100 from 4 callers": (100, 4)}
# Runs in MLServer's environment, and prints a request as bytes.
ENCODE = """
import sys, numpy as np
from mlserver.codecs import NumpyRequestCodec
from mlserver.grpc.converters import ModelInferRequestConverter as Converter
rows = np.frombuffer(sys.stdin.buffer.read()).reshape(-1, int(sys.argv[1]))
request = Converter.from_types(NumpyRequestCodec.encode_request(rows), "gbm")
sys.stdout.buffer.write(request.SerializeToString())
"""


async def flood(call: Callable[[], Any], callers: int) -> float:
    """Calls a second, after a second of warming up."""
    done, start = 0, time.perf_counter() + 1

    async def caller() -> None:
        nonlocal done
        while time.perf_counter() < start + SECONDS:
            await call()
            done += time.perf_counter() > start

    await asyncio.gather(*(caller() for _ in range(callers)))
    return done / (time.perf_counter() - start)


async def raw(address: str, method: str, request: Callable[[], bytes], callers: int) -> float:
    async with grpc.aio.insecure_channel(address) as channel:
        send = channel.unary_unary(method)
        return await flood(lambda: send(request(), timeout=60, wait_for_ready=True), callers)


async def by_client(address: str, name: str, rows: np.ndarray, callers: int) -> float:
    async with onlinesvc.connect_async(address) as client:
        pool = await client.pool(name)
        if len(rows) > 1:
            return await flood(lambda: pool.predict_many(None, features=rows), callers)
        row = {f"x{column}": value for column, value in enumerate(rows[0].tolist())}
        return await flood(lambda: pool.predict(features=row), callers)


def peer_rate(model: lightgbm.Booster, rows: np.ndarray, callers: int) -> float:
    """The better of with and without its adaptive batching."""
    rates = []
    for batching in (False, True):
        about = {"max_batch_size": 32, "max_batch_time": 0.002} if batching else {}
        with tempfile.TemporaryDirectory() as folder, MLServer(folder, model, **about) as peer:
            encode = [ENVIRONMENT / "bin/python", "-c", ENCODE, str(FEATURES)]
            request = subprocess.check_output(encode, input=rows.tobytes())
            method = "/inference.GRPCInferenceService/ModelInfer"
            rates.append(asyncio.run(raw(peer.address, method, request.__bytes__, callers)))
    return max(rates) * len(rows)


def our_requests(pool: str, rows: np.ndarray) -> Callable[[], bytes]:
    names = [f"x{column}" for column in range(FEATURES)]
    fixed = pb.PredictRequest(
        pool=pool, number_names=names, numbers=rows.ravel()
    ).SerializeToString()
    return lambda: fixed + pb.PredictRequest(ids=random_ids(len(rows))).SerializeToString()


def trained() -> tuple[np.ndarray, lightgbm.Booster]:
    x = np.random.default_rng(0).normal(size=(10_000, FEATURES))
    return x, lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, np.sin(x.sum(axis=1))), 100)


def headline() -> Line:
    x, model = trained()
    theirs = peer_rate(model, x[:100], 4)
    with served("Redis") as client:
        client.create_pool("gbm", experts={"gbm": client.push_model(model)})
        ours = 100 * asyncio.run(by_client(client.address, "gbm", x[:100], 4))
    what = "Hosted LightGBM, batches of 100 from 4 callers"
    return Line(what, ours, "rows/s", "MLServer", theirs)


def lines() -> Iterator[Line]:
    x, model = trained()
    for case, (size, callers) in CASES.items():
        theirs = peer_rate(model, x[:size], callers)
        with served("Redis") as client:
            name = client.create_pool("gbm", experts={"gbm": client.push_model(model)}).name
            method = "/onlinesvc.v1.OnlineService/Predict"
            for way, work in {
                "raw gRPC": raw(client.address, method, our_requests(name, x[:size]), callers),
                "the client": by_client(client.address, name, x[:size], callers),
            }.items():
                what = f"Redis: hosted LightGBM, {case}, {way}"
                yield Line(what, size * asyncio.run(work), "rows/s", "MLServer", theirs)
