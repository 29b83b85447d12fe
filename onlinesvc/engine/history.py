"""A pool's statistics over time, as a ring of points."""

import numpy as np
from msgspec import Struct, structs

from onlinesvc.core.learner import Run
from onlinesvc.core.schedule import Schedule
from onlinesvc.core.types import Floats
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.pool import Pool

POINTS = 512
PREFIX = "point:"


class Point(Struct):
    time: float
    resolved: int
    loss: float
    regret: float
    bound: float | None
    certificate: float | None
    weights: bytes  # 32-bit floats: of the experts, or of the arms in a bandit without experts
    members: list[int] | None = None  # their numbers, unless those count up from 0
    recent_loss: float | None = None  # format 1 had neither
    recent_mean_loss: float | None = None

    def write_weights(self, by_number: Floats) -> None:
        weights = np.frombuffer(self.weights, "<f4")
        by_number[self.members or slice(len(weights))] = weights


def note(pool: Pool) -> None:
    """Add a point once the pool has learned about 2% more, or anything at all after an hour."""
    resolved = pool.counts.resolved
    since = resolved - pool.head.resolved_at_last_point
    if since >= _step(resolved) or (since and pool.now - pool.head.history.time > 3600):
        _add(pool, _point(pool, resolved))


def trace(pool: Pool, order: Schedule, run: Run) -> None:
    """Take a load most of the way, with a point wherever a live pool would have had one.

    A point costs as much as learning hundreds of events, so a small load gets only a few dozen.
    """
    head, before, events, served = pool.head, pool.counts.resolved, len(order.order), 0
    while True:
        last = max(head.resolved_at_last_point, before)
        step = max(_step(last), min(events // 32, 1000))
        rounds = min(int(np.searchsorted(order.learned, last + step - before)), order.rounds)
        if order.learned[rounds] + step > events:  # `note` has the last stretch
            return
        pool.state = run.advance(rounds).state
        head.total_delay, head.longest_delay, _ = run.delays
        # The summary's weights would leave out whoever is silent at the end of the load.
        start, served = served, order.served[rounds]
        weights = run.served.weights[start:served].mean(axis=0)
        point = _point(pool, before + int(order.learned[rounds]))
        _add(pool, structs.replace(point, weights=weights.astype("<f4").tobytes()))


def _step(resolved: int) -> int:
    return max(8, resolved // 50)


def _add(pool: Pool, point: Point) -> None:
    ring = pool.head.history
    pool.records.put({f"{PREFIX}{ring.next % POINTS}": encode(point)})
    ring.next += 1
    ring.first, ring.time = max(0, ring.next - POINTS), pool.now
    pool.head.resolved_at_last_point = point.resolved


def points(pool: Pool) -> list[Point]:
    """From the oldest that is kept, to the present."""
    ring = pool.head.history
    stored = pool.records.get([f"{PREFIX}{n % POINTS}" for n in range(ring.first, ring.next)])
    found, resolved = [decode(data, Point) for data in stored], pool.counts.resolved
    if not resolved:
        return []
    # The weights move without learning too, as experts come, go and fall silent.
    return [*(point for point in found if point.resolved < resolved), _point(pool, resolved)]


def _point(pool: Pool, resolved: int) -> Point:
    summary, plan = pool.summary(), pool.plan
    return Point(
        pool.now,
        resolved,
        summary.loss,
        summary.regret,
        summary.bound.value if summary.bound else None,
        summary.certificate.value if summary.certificate else None,
        summary.weights.astype("<f4").tobytes(),
        plan.columns if len(plan.columns) < len(plan.expert_names) else None,
        summary.recent_loss,
        summary.recent_mean_loss,
    )
