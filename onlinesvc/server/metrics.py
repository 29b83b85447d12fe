"""Counting calls and events for Prometheus. No caller can add a series."""

from functools import cache, partial
from time import perf_counter
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from onlinesvc import wire
from onlinesvc.v1 import service_pb2 as pb

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Calls:
    """The calls of one method."""

    def __init__(self, method: str, calls: Counter, seconds: Histogram) -> None:
        self._by_status = cache(partial(calls.labels, method))
        self._by_status("OK")  # a series that starts at 0 has a rate from its first call
        self._seconds = seconds.labels(method)

    def count(self, status: str) -> None:
        self._by_status(status).inc()

    def finish(self, status: str, started: float) -> None:
        self._seconds.observe(perf_counter() - started)
        self.count(status)


class Meter:
    """One server's metrics, in a registry of their own."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "onlinesvc", "registry": self.registry}
        calls = Counter("calls", "Calls, and requests on streams.", ["method", "status"], **ours)
        seconds = Histogram(
            "call_seconds", "From a request to its reply.", ["method"], buckets=_SECONDS, **ours
        )
        self.calls = {m.name: Calls(m.name, calls, seconds) for m in wire.SERVICE.methods}
        events = Counter("events", "Events served.", ["kind"], **ours)
        self._predicted, self._observed = events.labels("predicted"), events.labels("observed")
        receipts = Counter("receipts", "Outcomes.", ["status"], **ours)
        self._receipts = {int(n): receipts.labels(name) for name, n in pb.Status.items()[1:]}

        self.store_up = True
        self.store_fault: str | None = None  # why the store takes no commits
        Gauge("store_up", "Whether the store answers.", **ours).set_function(lambda: self.store_up)
        writable = Gauge("store_writable", "Whether the store takes commits.", **ours)
        writable.set_function(lambda: not self.store_fault)

    def reply(self, reply: Any) -> None:
        """Count the events in a reply of any type."""
        kind = type(reply)
        if kind is pb.PredictResponse:
            self._predicted.inc(len(reply.values) or len(reply.labels))
        elif kind is pb.ObserveResponse:
            self._observed.inc(reply.learned)
        elif kind is pb.FeedbackResponse:
            for status, count in enumerate(np.bincount(np.asarray(reply.statuses, int)).tolist()):
                if count:
                    self._receipts[status].inc(count)
