"""JSON over HTTP against gRPC, from one caller, with the caller's own encoding counted."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

import grpc
import numpy as np
import orjson

from benchmarks.measure import Line
from benchmarks.speed.calls import ADVICE, prediction
from benchmarks.stage import batch_rate, forecasts, new_pool, random_ids, served
from onlinesvc.v1.service_pb2_grpc import OnlineServiceStub
from tests.server.jsonapi.calling import JSON, path


def post(link: HTTPConnection, pool: str, route: str, body: Any) -> Any:
    link.request("POST", path(pool, route), orjson.dumps(body), JSON)
    response = link.getresponse()
    answer = orjson.loads(response.read())
    assert response.status == 200, answer
    return answer


def medians(*ways: Callable[[str], object]) -> list[float]:
    """In milliseconds. The ways take turns, so that all meet the same disk."""
    seconds: list[list[float]] = [[] for _ in ways]
    for _ in range(15):
        for way, taken in zip(ways, seconds, strict=True):
            for id_ in random_ids(100):
                start = time.perf_counter()
                way(id_)
                taken.append(time.perf_counter() - start)
    return list(np.median(seconds, axis=1) * 1e3)


def lone(client: Any, link: HTTPConnection) -> list[float]:
    pools = [new_pool(client) for _ in range(3)]
    with grpc.insecure_channel(client.address) as channel:
        call = OnlineServiceStub(channel).Predict
        return medians(
            lambda id_: post(link, pools[0].name, "predict", {"id": id_, "advice": ADVICE}),
            lambda id_: call(prediction(pools[1].name, id_)),
            lambda id_: pools[2].predict(id_, ADVICE),
        )


def batches(client: Any, link: HTTPConnection, size: int) -> list[float]:
    (advice, outcomes), pool = forecasts(size), new_pool(client)
    named = [dict(zip(ADVICE, row, strict=True)) for row in advice.tolist()]
    send = partial(post, link, new_pool(client).name)

    def over_http(ids: list[str]) -> None:
        send("predict", [{"id": i, "advice": a} for i, a in zip(ids, named, strict=True)])
        pairs = zip(ids, outcomes.tolist(), strict=True)
        send("feedback", [{"id": id_, "outcome": outcome} for id_, outcome in pairs])

    def over_grpc(ids: list[str]) -> None:
        pool.predict_many(ids, advice)
        pool.feedback_many(ids, outcomes)

    return [batch_rate(play, size, 90_000 // size) for play in (over_http, over_grpc)]


def lines() -> Iterator[Line]:
    for store in ("Redis", "SQLite"):
        with (
            served(store) as client,
            closing(HTTPConnection(urlsplit(client.server.url).netloc)) as link,
        ):
            ours, raw, by_client = lone(client, link)
            yield Line(f"{store}: one prediction over HTTP, median", ours, "ms", "raw gRPC", raw)
            yield Line(f"{store}: the same", ours, "ms", "the gRPC client", by_client)
            for size in (1_000, 10_000):
                ours, theirs = batches(client, link, size)
                what = f"{store}: HTTP, batches of {size:,}"
                yield Line(what, ours, "rounds/s", "the gRPC client", theirs)
