"""A pool's statistics over time, as a ring of points."""

from onlinesvc.engine.pool import Pool
from onlinesvc.v1.stored_pb2 import Point

POINTS = 512


def note(pool: Pool) -> None:
    """Add a point once the pool has learned about 2% more, or anything at all after an hour."""
    head, resolved = pool.head, pool.counts.resolved
    since, ring = resolved - head.resolved_at_last_point, head.history
    if since >= max(8, resolved // 50) or (since and pool.now - ring.time > 3600):
        pool.records.put({f"h{ring.next % POINTS}": _present(pool).SerializeToString()})
        ring.next += 1
        ring.first, ring.time = max(0, ring.next - POINTS), pool.now
        head.resolved_at_last_point = resolved


def points(pool: Pool) -> list[Point]:
    """From the oldest that is kept, to the present."""
    ring = pool.head.history
    stored = pool.records.get([f"h{number % POINTS}" for number in range(ring.first, ring.next)])
    moved_on = pool.counts.resolved > pool.head.resolved_at_last_point
    return [*map(Point.FromString, stored), *([_present(pool)] if moved_on else [])]


def _present(pool: Pool) -> Point:
    summary = pool.summary()
    return Point(
        time=pool.now,
        resolved=pool.counts.resolved,
        loss=summary.loss,
        regret=summary.regret,
        bound=summary.bound.value if summary.bound else None,
        certificate=summary.certificate.value if summary.certificate else None,
        weights=summary.weights.tolist(),
    )
