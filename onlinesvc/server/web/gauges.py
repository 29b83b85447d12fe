"""Prometheus's metrics by pool. A scrape has a bounded size, and names the pools in trouble."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import nlargest
from operator import attrgetter

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from onlinesvc.analysis.charts.figures import thin
from onlinesvc.server.pools import Pools
from onlinesvc.server.web.faults import FaultKind
from onlinesvc.server.web.overview import Overview, Row

NAMED = 100  # pools in a metric, and with each fault
_LEVELS = 9  # of a pool's coverage

# By name: the field, the field that picks the pools, and the meaning.
_LOAD = {
    "pending_ratio": ("facts.pending_ratio", "", "Unlearned events over max_pending."),
    "stream_backlog": ("backlog", "", "Outcomes unread in the Redis stream."),
    "stream_lag_seconds": ("lag", "", "The age of the oldest unread outcome."),
    "expert_failures": ("facts.failures", "facts.last_failure_time", "Of hosted experts, in all."),
}
_QUALITY = {
    "loss": ("facts.loss", "The mean loss."),
    "recent_loss": ("facts.recent_loss", "Over the latest learned events."),
    "recent_mean_loss": ("facts.recent_mean_loss", "That of the plain mean of the advice."),
    "accuracy": ("facts.accuracy", "The share of the served classes that were right."),
    "silent_experts": ("facts.silent", "Experts that have long given no advice."),
    "failing_experts": ("facts.failing", "Hosted experts with no success since a failure."),
    "waiting_outcomes": ("facts.counts.waiting", "Outcomes that have no prediction."),
}
_FAILED = {"late": "late", "invalid": "invalid", "conflict": "conflicts", "dropped": "dropped"}


class Gauges:
    def __init__(self, pools: Pools, overview: Overview) -> None:
        self._pools, self._overview = pools, overview

    def collect(self) -> Iterator[Metric]:
        pools, rows = self._pools, self._overview.known()
        yield GaugeMetricFamily("onlinesvc_queue_bytes", "Waiting for a commit.", pools.queued)
        yield GaugeMetricFamily("onlinesvc_pools", "Pools in the store.", len(pools.known))
        yield GaugeMetricFamily("onlinesvc_pools_checked", "Those read so far.", len(rows))
        yield from _faults(rows)
        for name, (field, order, meaning) in _LOAD.items():
            yield _gauge(name, meaning, nlargest(NAMED, rows, attrgetter(order or field)), field)
        yield from _quality(
            nlargest(NAMED, rows, attrgetter("faulty_since", "facts.counts.resolved"))
        )


def _faults(rows: Sequence[Row]) -> Iterator[Metric]:
    """All are counted. The newest are named, as the older ones have had their alert."""
    named = GaugeMetricFamily("onlinesvc_pool_fault", "1 while it lasts.", labels=["pool", "fault"])
    counted = GaugeMetricFamily("onlinesvc_faulty_pools", "Pools with a fault.", labels=["fault"])
    faulty: dict[FaultKind, list[Row]] = {kind: [] for kind in FaultKind}
    for row in rows:
        for fault in row.faults:
            faulty[fault.kind].append(row)
    for kind, found in faulty.items():
        counted.add_metric([kind], len(found))
        for row in nlargest(NAMED, found, attrgetter("faulty_since")):
            named.add_metric([row.name, kind], 1)
    yield from (named, counted)


def _quality(rows: Sequence[Row]) -> Iterator[Metric]:
    def by(label: str, values: Callable[[Row], Mapping[str, float]], family: Metric) -> Metric:
        name = family.name + "_total" * (family.type == "counter")
        for row in rows:
            for member, value in values(row).items():
                if not math.isnan(value):
                    family.add_sample(name, {"pool": row.name, label: member}, value)
        return family

    for name, (field, meaning) in _QUALITY.items():
        yield _gauge(name, meaning, rows, field)
    weights = GaugeMetricFamily("onlinesvc_pool_weight", "Of the experts with the most.")
    yield by("expert", attrgetter("facts.weights"), weights)
    shares = GaugeMetricFamily("onlinesvc_pool_arm_share", "The chance of being chosen next.")
    yield by("arm", attrgetter("facts.shares"), shares)
    coverage = GaugeMetricFamily("onlinesvc_pool_coverage", "Of an interval, or a quantile.")
    yield by("level", _coverage, coverage)
    events = CounterMetricFamily("onlinesvc_pool_events", "Events predicted, and learned.")
    yield by("kind", _counts({"predicted": "predicted", "learned": "resolved"}), events)
    failed = CounterMetricFamily("onlinesvc_pool_unused_outcomes", "Sent, and not learned.")
    yield by("cause", _counts(_FAILED), failed)


def _gauge(name: str, meaning: str, rows: Sequence[Row], field: str) -> Metric:
    gauge = GaugeMetricFamily(f"onlinesvc_pool_{name}", meaning, labels=["pool"])
    for row in rows:
        if not math.isnan(value := attrgetter(field)(row)):
            gauge.add_metric([row.name], value)
    return gauge


def _counts(fields: Mapping[str, str]) -> Callable[[Row], dict[str, float]]:
    return lambda row: {name: getattr(row.facts.counts, field) for name, field in fields.items()}


def _coverage(row: Row) -> dict[str, float]:
    covered = row.facts.covered
    return {f"{covered[at].level:g}": covered[at].share for at in thin(len(covered), _LEVELS)}
