"""A pool's statistics over time, as a ring of points."""

import numpy as np
from msgspec import Struct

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

    def write_weights(self, by_number: Floats) -> None:
        weights = np.frombuffer(self.weights, "<f4")
        by_number[self.members or slice(len(weights))] = weights


def note(pool: Pool) -> None:
    """Add a point once the pool has learned about 2% more, or anything at all after an hour."""
    head, resolved = pool.head, pool.counts.resolved
    since, ring = resolved - head.resolved_at_last_point, head.history
    if since >= max(8, resolved // 50) or (since and pool.now - ring.time > 3600):
        pool.records.put({f"{PREFIX}{ring.next % POINTS}": encode(_present(pool))})
        ring.next += 1
        ring.first, ring.time = max(0, ring.next - POINTS), pool.now
        head.resolved_at_last_point = resolved


def points(pool: Pool) -> list[Point]:
    """From the oldest that is kept, to the present."""
    ring = pool.head.history
    stored = pool.records.get([f"{PREFIX}{n % POINTS}" for n in range(ring.first, ring.next)])
    moved_on = pool.counts.resolved > pool.head.resolved_at_last_point
    return [decode(data, Point) for data in stored] + ([_present(pool)] if moved_on else [])


def _present(pool: Pool) -> Point:
    summary, plan = pool.summary(), pool.plan
    return Point(
        pool.now,
        pool.counts.resolved,
        summary.loss,
        summary.regret,
        summary.bound.value if summary.bound else None,
        summary.certificate.value if summary.certificate else None,
        summary.weights.astype("<f4").tobytes(),
        plan.columns if len(plan.columns) < len(plan.expert_names) else None,
    )
