"""Forgetting events beyond a pool's `memory`, and then freeing their room.

A forgotten event loses its id at once. It is *discarded* once no checkpoint needs it.
"""

import numpy as np

from onlinesvc.core.types import Ints
from onlinesvc.engine import pages
from onlinesvc.engine.head import Span
from onlinesvc.engine.ledger import ENTRY, Stage
from onlinesvc.engine.pages import HEADER, KEYS, TICKETS, TIMES
from onlinesvc.engine.places import SLOTS, page_names, pages_of
from onlinesvc.engine.pool import ENDED, Pool
from onlinesvc.engine.queues import Queue
from onlinesvc.engine.targets import Targets, record_names

_AT_ONCE = 50_000  # events in one commit


def surplus(pool: Pool) -> int:
    """How many events to forget. A little slack lets that be done in bulk."""
    keep = pool.plan.memory
    count = len(pool.remembered) - keep
    return count if count > min(keep // 100, 4096) else 0


def spent(pool: Pool) -> int:
    """How many forgotten events no checkpoint needs any more."""
    past = pool.head.past
    return min(pool.head.remembered.first, past.start.ended) - past.discarded


def forget_surplus(pool: Pool) -> None:
    if count := min(surplus(pool), _AT_ONCE):
        oldest = pool.remembered.peek(pool.head.remembered.first, count)
        pool.head.remembered.first += count
        # One that was learned after it had ended comes twice, and its page may be gone by then.
        if len(places := oldest[pool.pages.live(oldest)]):
            _forget(pool, places)


def discard_spent(pool: Pool) -> None:
    head, past = pool.head, pool.head.past
    if count := min(spent(pool), _AT_ONCE):
        span = Span(past.discarded, past.discarded + count)
        _discard(pool, Queue(pool.records, ENDED, span).take(count))
        past.discarded += count
        ahead = range(head.oldest_page, head.tickets.next)[: 2 * count]
        head.oldest_page = pool.pages.first_kept(ahead)


def end_waiting(pool: Pool, places: Ints) -> None:
    """Take away waiting outcomes, which have found their events or have waited too long."""
    if len(places):
        _forget(pool, places)
        _discard(pool, places)
        pool.counts.waiting -= len(places)


def _forget(pool: Pool, places: Ints) -> None:
    ledger, head = pool.pages.ledger(places), pool.head
    ledger.mark(slice(None), Stage.FORGOTTEN)
    head.forgotten_page = max(head.forgotten_page, ledger.pages[-1])
    if head.timed and any(times := pool.pages.texts(TIMES, places)):
        targets = record_names(pool.plan, times, pool.pages.texts(KEYS, places))
        Targets(pool.records, targets).remove(places)


def _discard(pool: Pool, places: Ints) -> None:
    """Free the room of forgotten events, but for those learned since the oldest checkpoint.

    A page goes with its last event, and shrinks if only pending ones stay.
    """
    past = pool.head.past
    there, found = pool.pages.scan(theirs := pages_of(places)[0])
    stay = (found["stage"] != Stage.FORGOTTEN) | (found["learned_as"] > past.start.learned)
    used = set((there[stay] // SLOTS).tolist())
    with_ended = set((there[stay & (found["stage"] > Stage.HELD)] // SLOTS).tolist())
    optional = {
        pages.AMENDED: past.amended,
        pages.REVISIONS: past.revised,
        pages.BACKFILLED: past.has_later_advice,
        pages.FEATURES: pool.plan.task.learns_features,
    }
    columns = [TICKETS, *pool.pages.text_columns, *filter(optional.get, optional)]
    gone = set(theirs) - used
    pool.pages.ledgers.write(dict.fromkeys(gone, b""))
    pool.records.put({f"{column}{page}": b"" for page in gone for column in columns})
    if only_pending := sorted(used - with_ended):
        _shrink(pool, only_pending)


def _shrink(pool: Pool, numbers: list[int]) -> None:
    """Take the tickets and texts of forgotten events out of these pages."""
    records, text_columns = pool.records, pool.pages.text_columns
    columns = (records.get(page_names(one, numbers)) for one in (TICKETS, *text_columns))
    ledgers = pool.pages.ledgers.each(numbers)
    for page, ledger, tickets, *cells in zip(numbers, ledgers, *columns, strict=True):
        stay = np.frombuffer(ledger, ENTRY)["stage"] != Stage.FORGOTTEN
        kept, number = HEADER.unpack_from(tickets)
        layout = pool.layouts.find(number, pool.plan.tickets)
        rows = np.frombuffer(tickets, layout.dtype, -1, HEADER.size)
        present = [slot for slot in range(len(stay)) if kept >> slot & 1]
        header = HEADER.pack(sum(1 << slot for slot in present if stay[slot]), number)
        records.put({f"{TICKETS}{page}": header + rows[stay[present]].tobytes()})
        for column, texts in zip(text_columns, cells, strict=True):
            if texts:
                each = zip(pages.unpack_texts(texts), stay.tolist(), strict=True)
                left = [text if stays else "" for text, stays in each]
                records.put({f"{column}{page}": pages.pack_texts(left)})
