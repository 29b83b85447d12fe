"""Counting calls and events for Prometheus. No caller can add a series."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from time import perf_counter
from typing import Any

import numpy as np
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from onlinesvc import wire
from onlinesvc.v1 import service_pb2 as pb

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Calls:
    """The calls of one method."""

    def __init__(self) -> None:
        self.statuses = {"OK": 0}
        self.buckets = [0] * (len(_SECONDS) + 1)
        self.seconds = 0.0

    def count(self, status: str) -> None:
        self.statuses[status] = self.statuses.get(status, 0) + 1

    def finish(self, status: str, started: float) -> None:
        seconds = perf_counter() - started
        self.seconds += seconds
        self.buckets[bisect_left(_SECONDS, seconds)] += 1
        self.count(status)


class Meter:
    """Plain numbers, touched only by the event loop: the library's own would each take a lock."""

    def __init__(self) -> None:
        self.calls = {method.name: Calls() for method in wire.SERVICE.methods}
        self.store_up = True
        self._events = Counter(predicted=0, observed=0)
        self._receipts = [0] * len(pb.Status.keys())

    def reply(self, reply: Any) -> None:
        """Count the events in a reply of any type."""
        kind = type(reply)
        if kind is pb.PredictResponse:
            self._events["predicted"] += len(reply.values) or len(reply.labels)
        elif kind is pb.ObserveResponse:
            self._events["observed"] += reply.learned
        elif kind is pb.FeedbackResponse:
            statuses = reply.statuses
            if len(statuses) < 32:
                for status in statuses[:]:
                    self._receipts[status] += 1
            else:
                for status, count in enumerate(np.bincount(np.asarray(statuses)).tolist()):
                    self._receipts[status] += count

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily(
            "onlinesvc_calls", "Calls, and requests on streams.", labels=["method", "status"]
        )
        seconds = HistogramMetricFamily(
            "onlinesvc_call_seconds", "From a request to its reply.", labels=["method"]
        )
        edges = [*map(str, _SECONDS), "+Inf"]
        for method, its in self.calls.items():
            for status, count in its.statuses.items():
                calls.add_metric([method, status], count)
            buckets = list(zip(edges, accumulate(its.buckets), strict=True))
            seconds.add_metric([method], buckets, its.seconds)
        events = CounterMetricFamily("onlinesvc_events", "Events served.", labels=["kind"])
        for kind, count in self._events.items():
            events.add_metric([kind], count)
        receipts = CounterMetricFamily("onlinesvc_receipts", "Outcomes.", labels=["status"])
        for status, number in pb.Status.items()[1:]:
            receipts.add_metric([status], self._receipts[number])
        yield from (calls, seconds, events, receipts)
        yield GaugeMetricFamily("onlinesvc_store_up", "Whether the store answers.", self.store_up)
