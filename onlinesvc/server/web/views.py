"""What the dashboard shows of a pool and of an event, ready for JSON."""

from collections.abc import Sequence
from heapq import nlargest
from typing import Any

import numpy as np
from google.protobuf.message import Message

from onlinesvc.analysis import charts
from onlinesvc.analysis.charts import Figure
from onlinesvc.api.messages import write
from onlinesvc.engine.history import Point
from onlinesvc.engine.lookup import Event
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.statistics import Stats
from onlinesvc.server.web.recent import Recent
from onlinesvc.v1 import service_pb2 as pb

ROWS = 100  # in a table of experts, arms or classes
_X = "events learned"


def pool_view(
    plan: Plan, found: Stats, points: Sequence[Point], recent: Recent | None = None
) -> dict[str, Any]:
    pool, stats = write(pb.Pool(), plan.settings), write(pb.Stats(), found)
    experts = nlargest(ROWS, stats.experts, lambda expert: (expert.failures > 0, expert.weight))
    arms = nlargest(ROWS, stats.arms, lambda arm: arm.share)
    figures = _figures(pool, points) if len(points) > 1 else {}
    figures |= _distributions(pool, found, recent)
    levels = {"quantiles": pool.quantiles[:], "intervals": pool.intervals[:]}
    return {
        "task": plan.task.name,
        "settings": _scalars(pool) | {"params": dict(pool.params)} | levels,
        "covered": [one._asdict() for one in found.covered],
        "recent": recent and {"key": recent.key, "timed": bool(recent.times)},
        "stats": _scalars(stats),
        "counts": _scalars(stats.counts),
        "notes": stats.notes[:],
        "guarantees": {
            name: _scalars(getattr(stats, name))
            for name in ("bound", "certificate")
            if stats.HasField(name)
        },
        "experts": {"rows": list(map(_scalars, experts)), "total": len(stats.experts)},
        "arms": {"rows": list(map(_scalars, arms)), "total": len(stats.arms)},
        "figures": figures,
    }


def _scalars(message: Message) -> dict[str, Any]:
    fields = message.DESCRIPTOR.fields
    return {
        f.name: getattr(message, f.name) for f in fields if not (f.is_repeated or f.message_type)
    }


def _figures(pool: pb.Pool, points: Sequence[Point]) -> dict[str, Figure]:
    members: Sequence[pb.Expert | pb.Arm] = pool.experts or pool.arms
    names = [member.name + " (retired)" * member.retired for member in members]
    weights = np.zeros((len(points), len(names)))  # members added later had none
    for row, point in zip(weights, points, strict=True):
        point.write_weights(row)
    x, loss, regret = np.array([(point.resolved, point.loss, point.regret) for point in points]).T
    # Each point's mean loss since the one about a tenth of the events before it.
    earlier = np.maximum(np.searchsorted(x, 0.9 * x, "right") - 1, 0)[1:]
    recent = ((x * loss)[1:] - (x * loss)[earlier]) / np.maximum(x[1:] - x[earlier], 1)
    losses = {"latest tenth of events": np.append(loss[0], recent), "all events": loss}
    proven = points[-1].bound is not None
    limits = np.array([point.bound if proven else point.certificate for point in points], float)
    guarantee = None if np.isnan(limits).all() else limits
    return {
        "weights": charts.weights_over_time(x, weights, names, x_title=_X),
        "loss": charts.lines(x, losses, x_title=_X, y_title="mean loss", bold=["all events"]),
        "regret": charts.regret(x, regret[:, None], ["regret"], guarantee, x_title=_X),
    }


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


def event_view(plan: Plan, found: Event) -> dict[str, Any]:
    """For classes and arms, the advice shown is each expert's probability of the one favoured.

    For quantiles it is a list.
    """
    event = write(pb.Event(), found)
    served, weights = event.prediction, np.array(event.weights)
    advice = np.array(event.advice)
    classes = dict(zip(served.classes, served.probabilities, strict=False))
    answer = served.values[0] if served.values else served.labels[0]
    option = max(classes, key=classes.__getitem__, default=answer)  # the answer may be "unsure"
    if served.quantiles:
        advice = advice.reshape(len(weights), -1)
    elif plan.shape.options:
        options = found.advice.shape[-1]  # as many as there were then
        # An arm that was retired and added again has two columns, and one of them is zero.
        advice = advice.reshape(-1, options)[:, plan.task.option_names[:options] == option].sum(
            axis=1
        )
    experts = [
        {"name": event.experts[row], "advice": advice[row], "weight": weights[row]}
        for row in np.argsort(-abs(weights), stable=True)[:ROWS].tolist()
    ]
    outcome = event.WhichOneof("outcome")
    asleep = [name for name, slept in zip(served.experts, served.asleep, strict=True) if slept]
    return _scalars(event) | {
        "task": plan.task.name,
        "answer": answer,
        "option": option,
        "review": any(served.review),
        "probability": max(served.probabilities, default=None),
        "classes": nlargest(ROWS, classes.items(), lambda item: item[1]),
        "outcome": getattr(event, outcome) if outcome else None,
        "experts": {"rows": experts, "total": len(weights)},
        "weighted": weights @ advice,
        "levels": served.levels[:],
        "quantiles": served.quantiles[:],
        "intervals": np.reshape(served.intervals, (-1, 2)),
        "asleep": {"rows": asleep[:ROWS], "total": len(asleep)},
    }
