"""What time and the pool's limits take away. Each step is bounded; `due` says if more is left."""

import numpy as np

from onlinesvc import limits
from onlinesvc.core.types import Ints
from onlinesvc.engine import checkpoints, feeds, forgetting, history
from onlinesvc.engine.head import Span
from onlinesvc.engine.ledger import Entries, Stage
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.pool import SPACE, Pool
from onlinesvc.store.contract import Changes
from onlinesvc.store.inbox import Inbox

_PAGES = 512  # looked at in one step
_RELEARN = 5.0  # seconds after which any server may take up a correction


def expire(pool: Pool, inbox: Inbox | None = None) -> None:
    """End the waits that are over, by two readings of the clock."""
    until, pool.records.frees_room = min(pool.now, pool.records.read_clock()), True
    # Outcomes still in the stream came in time, so expiry must not overtake them.
    if inbox and (oldest := inbox.backlog(SPACE + pool.plan.name)[1]) is not None:
        until = min(until, oldest)
    span, wait, counts = pool.head.tickets, pool.plan.settings.wait, pool.counts
    if wait and span.first < span.next and span.time + wait <= until:
        places, found = _pass_over(pool, span, 1, until - wait)
        places = places[found["stage"] <= Stage.HELD]
        if len(places):
            ledger = pool.pages.ledger(places)
            held = ledger.entries["stage"] == Stage.HELD
            silent = np.flatnonzero(~held)
            counts.pending -= len(silent)
            counts.expired += len(silent)
            counts.held -= len(places) - len(silent)
            if (silence := pool.plan.silence) is None:
                ledger.mark(silent, Stage.EXPIRED)
                pool.remember(places, ledger)
            else:
                ledger.mark(silent, Stage.DEFAULTED, silence)
                ledger.mark(np.flatnonzero(held), Stage.RESOLVED)
                pool.learn(places, np.where(held, ledger.entries["outcome"], silence), ledger)
    if counts.waiting and pool.head.waiting.time + limits.WAITING_SECONDS <= until:
        _drop_waiting(pool, until - limits.WAITING_SECONDS)


def close(pool: Pool) -> tuple[Changes | None, float | None]:
    """End a transaction. Returns what to commit, if anything, and when the pool is next due."""
    head, counts = pool.head, pool.counts
    forgetting.forget_surplus(pool)
    if checkpoints.is_due(head, pool.plan):
        pool.checkpoint()
    if head.past.lineage != pool.lineage or not head.past.stale:  # so no pass is reading them
        checkpoints.drop_spent(pool.records, head)
        forgetting.discard_spent(pool)
    live = counts.pending + counts.held + counts.waiting + len(pool.remembered)
    pool.index.tidy(live, pool.pages.live)
    if len(pool.asked):
        _trim_asked(pool)
    if not counts.pending and not counts.held:
        head.tickets.first = head.tickets.next
    if not counts.waiting:
        head.waiting.first = head.waiting.next
    feeds.note(pool)
    history.note(pool)
    pool.save()
    return pool.records.changes(when := due(pool)), when


def due(pool: Pool) -> float | None:
    head, wait = pool.head, pool.plan.settings.wait
    times = [pool.now] if forgetting.surplus(pool) else []
    if head.past.stale:
        times.append(pool.now + _RELEARN)
    elif forgetting.spent(pool):
        times.append(pool.now)
    if wait and head.tickets.first < head.tickets.next:
        times.append(head.tickets.time + wait)
    if pool.counts.waiting:
        times.append(head.waiting.time + limits.WAITING_SECONDS)
    return min(times, default=None)


def _trim_asked(pool: Pool) -> None:
    """Take answered events off the front of the review queue, and keep it within bounds."""
    queue = pool.asked
    queue.take(max(0, len(queue) - pool.plan.max_pending - pool.plan.memory))
    if not pool.pages.pending(queue.peek(queue.span.first, 1))[0]:
        pending = pool.pages.pending(queue.peek(queue.span.first, _PAGES))
        queue.take(int(pending.argmax()) if pending.any() else len(pending))


def _drop_waiting(pool: Pool, until: float) -> None:
    places, found = _pass_over(pool, pool.head.waiting, -1, until)
    places = places[found["stage"] == Stage.WAITING]
    forgetting.end_waiting(pool, places)
    pool.counts.dropped += len(places)


def _pass_over(pool: Pool, span: Span, sign: int, until: float) -> tuple[Ints, Entries]:
    """Move the span's start past the pages written by `until`, and return their events."""
    end = min(span.next, span.first + _PAGES)
    places, found = pool.pages.scan(range(sign * span.first, sign * end, sign))
    old = int(np.searchsorted(found["time"], until, "right"))
    if old < len(places):
        span.first, span.time = abs(int(places[old]) // SLOTS), float(found["time"][old])
    else:
        span.first = end
    return places[:old], found[:old]
