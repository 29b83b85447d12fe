"""What the dashboard shows of a pool, ready for JSON."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from onlinesvc.analysis import charts
from onlinesvc.analysis.charts import Figure
from onlinesvc.api.messages import write
from onlinesvc.engine import history, ranking, statistics
from onlinesvc.engine.history import Point
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.statistics import Stats
from onlinesvc.server.web import faults
from onlinesvc.server.web.faults import Fault
from onlinesvc.server.web.overview import Row
from onlinesvc.server.web.recent import Recent, recent
from onlinesvc.server.web.verdict import verdict
from onlinesvc.v1 import service_pb2 as pb

ROWS = 200  # in a table of experts, arms or classes
_X = "events learned"
_NEGLIGIBLE = 1e-9  # of the usual size. What fades never quite reaches 0


class Reading(NamedTuple):
    plan: Plan
    key: str
    stats: Stats
    events: int  # learned, of the key if there is one
    points: Sequence[Point]
    recent: Recent | None


def read(pool: Pool, key: str) -> Reading:
    """The pool's calls wait for this, so it only copies."""
    stats, points = statistics.stats(pool, key), [] if key else history.points(pool)
    events = ranking.events_of(pool, key) if key else pool.counts.resolved
    latest = recent(pool, key) if pool.plan.task.levels else None
    return Reading(pool.plan, key, stats, events, points, latest)


def row_view(row: Row) -> dict[str, Any]:
    facts = row.facts
    return {
        "name": row.name,
        "task": facts.task,
        "rule": facts.rule,
        "leader": facts.leader,
        "share": (facts.weights | facts.shares).get(facts.leader),
        "loss": facts.loss,
        "resolved": facts.counts.resolved,
        "pending": facts.counts.pending,
        "unheard": facts.unheard,
        "faults": _faults(row.faults),
    }


def pool_view(reading: Reading, row: Row) -> dict[str, Any]:
    plan, key, found, events, points, latest = reading
    pool, stats = write(pb.Pool(), plan.settings), write(pb.Stats(), found)
    experts: list[dict[str, Any]] = [
        _faded(one._asdict()) | {"faults": _faults(faults.of_expert(plan, one))}
        for one in found.experts
    ]
    experts.sort(key=lambda one: (not one["faults"], one["retired"], -one["weight"]))
    arms = sorted(stats.arms, key=lambda arm: -arm.share)
    classes = sorted(stats.classes, key=lambda one: -one.count)
    figures = _history(pool, points) if points else {}
    figures |= _distributions(pool, found, latest)
    levels = {"quantiles": pool.quantiles[:], "intervals": pool.intervals[:]}
    error = min(stats.loss, math.sqrt(abs(stats.loss)))  # about, under any loss
    correction = stats.correction if abs(stats.correction) > _NEGLIGIBLE * error else 0.0
    return {
        "task": plan.task.name,
        "key": key,
        "verdict": verdict(plan, found, events),
        "faults": _faults(row.faults),
        "backlog": {"count": row.backlog, "seconds": row.lag},
        "settings": scalars(pool) | {"params": dict(pool.params)} | levels,
        "covered": [one._asdict() for one in found.covered],
        "recent": latest and {"key": latest.key, "timed": bool(latest.times)},
        "stats": _faded(scalars(stats)) | {"correction": correction},
        "counts": scalars(stats.counts),
        "notes": stats.notes[:],
        "guarantees": {
            name: scalars(getattr(stats, name))
            for name in ("bound", "certificate")
            if stats.HasField(name)
        },
        "experts": first_rows(experts),
        "arms": first_rows(list(map(scalars, arms))),
        "classes": first_rows(list(map(scalars, classes))),
        "figures": figures,
    }


def first_rows(rows: Sequence[Any]) -> dict[str, Any]:
    return {"rows": rows[:ROWS], "total": len(rows)}


def scalars(message: Message) -> dict[str, Any]:
    fields = message.DESCRIPTOR.fields
    return {
        f.name: getattr(message, f.name) for f in fields if not (f.is_repeated or f.message_type)
    }


def _faults(found: Iterable[Fault]) -> list[dict[str, Any]]:
    return [fault._asdict() for fault in found]


def _faded(figures: dict[str, Any]) -> dict[str, Any]:
    gone = figures["recent_loss"] < _NEGLIGIBLE * figures["loss"]
    return figures | {"recent_loss": 0.0} if gone else figures


def _history(pool: pb.Pool, points: Sequence[Point]) -> dict[str, Figure]:
    members: Sequence[pb.Expert | pb.Arm] = pool.experts or pool.arms
    names = [member.name + " (retired)" * member.retired for member in members]
    weights = np.zeros((len(points), len(names)))  # members added later had none
    for row, point in zip(weights, points, strict=True):
        point.write_weights(row)

    def column(field: str) -> Any:
        return np.array([getattr(point, field) for point in points], float)

    x, limits = column("resolved"), column("certificate" if points[-1].bound is None else "bound")
    losses = {
        "the plain mean, lately": column("recent_mean_loss"),
        "all events": column("loss"),
        "lately": column("recent_loss"),
    }
    losses = {name: values for name, values in losses.items() if not np.isnan(values).all()}
    guarantee = None if np.isnan(limits).all() else limits
    figures = {
        "weights": charts.weights_over_time(x, weights, names, x_title=_X),
        "loss": charts.lines(
            x,
            losses,
            x_title=_X,
            y_title="mean loss",
            bold=["lately"],
            dashed=["the plain mean, lately"],
        ),
        "regret": charts.regret(x, column("regret")[:, None], ["regret"], guarantee, x_title=_X),
    }
    for figure in figures.values():
        figure.times = [point.time for point in points]
    figures["regret"].y_axis.from_zero = True
    return figures


def _distributions(pool: pb.Pool, stats: Stats, recent: Recent | None) -> dict[str, Figure]:
    figures = {}
    if recent:
        figures["fan"] = charts.fan(
            recent.times or np.arange(1 - len(recent.served), 1),
            recent.served,
            recent.outcomes,
            quantiles=pool.quantiles[:],
            intervals=pool.intervals[:],
            x_title="" if recent.times else "events, up to the newest",
        )
    if any(not np.isnan(one.share) for one in stats.covered):
        levels, shares = np.array(stats.covered).T
        figures["coverage"] = charts.coverage(levels, shares, of_quantiles=bool(pool.quantiles))
    return figures
