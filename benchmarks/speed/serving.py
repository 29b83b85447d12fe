"""One LightGBM model over gRPC, beside MLServer. We also commit a ticket for each row.

MLServer needs older versions of our own dependencies, so it gets an environment of its own.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import lightgbm
import numpy as np

import onlinesvc
from benchmarks.measure import Line
from benchmarks.stage import random_ids, served
from onlinesvc.v1 import service_pb2 as pb
from tests.redis_servers import free_port

FEATURES, SECONDS = 20, 4
CASES = {"single rows from 64 callers": (1, 64), "batches of 100 from 4 callers": (100, 4)}
PEER = Path(sys.prefix) / "mlserver"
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


@contextmanager
def mlserver(model: lightgbm.Booster, batching: bool) -> Iterator[str]:
    """With inference in the server's own process, its quickest on few cores."""
    if not (PEER / "bin/mlserver").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        packages = [
            "mlserver==1.7.1",
            "mlserver-lightgbm==1.7.1",
            f"lightgbm=={lightgbm.__version__}",
        ]
        install = ["pip", "install", "--quiet", "--python", PEER / "bin/python", *packages]
        subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        model.save_model(folder / "model.bst")
        settings = {"host": "127.0.0.1", "grpc_port": port, "http_port": free_port()}
        settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
        about = {"name": "gbm", "implementation": "mlserver_lightgbm.LightGBMModel"}
        about |= {"parameters": {"uri": "model.bst"}}
        about |= {"max_batch_size": 32, "max_batch_time": 0.002} if batching else {}
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "model-settings.json").write_text(json.dumps(about))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        command = [PEER / "bin/mlserver", "start", "."]
        with subprocess.Popen(command, cwd=folder, env=env, **quiet) as process:
            try:
                _wait_for_model(f"127.0.0.1:{port}")
                yield f"127.0.0.1:{port}"
            finally:
                process.send_signal(signal.SIGKILL)


def _wait_for_model(address: str) -> None:
    with grpc.insecure_channel(address) as channel:
        ready = channel.unary_unary("/inference.GRPCInferenceService/ServerReady")
        ready(b"", timeout=60, wait_for_ready=True)
        time.sleep(3)  # it listens before it has loaded the model


def peer_rate(model: lightgbm.Booster, rows: np.ndarray, callers: int) -> float:
    """The better of with and without its adaptive batching."""
    rates = []
    for batching in (False, True):
        with mlserver(model, batching) as address:
            encode = [PEER / "bin/python", "-c", ENCODE, str(FEATURES)]
            request = subprocess.check_output(encode, input=rows.tobytes())
            method = "/inference.GRPCInferenceService/ModelInfer"
            rates.append(asyncio.run(raw(address, method, request.__bytes__, callers)))
    return max(rates) * len(rows)


def our_requests(pool: str, rows: np.ndarray) -> Callable[[], bytes]:
    names = [f"x{column}" for column in range(FEATURES)]
    fixed = pb.PredictRequest(
        pool=pool, number_names=names, numbers=rows.ravel()
    ).SerializeToString()
    return lambda: fixed + pb.PredictRequest(ids=random_ids(len(rows))).SerializeToString()


def lines() -> Iterator[Line]:
    x = np.random.default_rng(0).normal(size=(10_000, FEATURES))
    model = lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, np.sin(x.sum(axis=1))), 100)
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
