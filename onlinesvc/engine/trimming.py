"""Bounding what one process holds for all its pools."""

from bisect import bisect_right
from collections.abc import Callable, Collection
from itertools import accumulate, islice

from onlinesvc.engine.edits import EditsCache
from onlinesvc.engine.index import IndexCache
from onlinesvc.engine.records import Cache
from onlinesvc.engine.transactions import Transactions

RECORDS_BYTES, LOGS_BYTES, INDEXES_BYTES = 128 << 20, 64 << 20, 512 << 20


def trim_caches(pools: Collection[Transactions]) -> None:
    """Empty some until the rest fit. A transaction under way keeps its old ones."""
    for pool in _beyond(RECORDS_BYTES, pools, lambda it: it.cache.size + it.edits.size):
        pool.cache, pool.edits = Cache(), EditsCache()
    for pool in _beyond(LOGS_BYTES, pools, lambda it: it.index.added_size):
        pool.index = IndexCache(pool.index.filters)  # its log is loaded again, in less room
    # An index is slow to load, so that of the pool used last always stays.
    by_use = sorted(pools, key=lambda it: -it.used)
    held = accumulate(pool.index.size for pool in by_use)
    for pool, size in islice(zip(by_use, list(held), strict=True), 1, None):
        if size > INDEXES_BYTES:
            pool.index = IndexCache()


def _beyond(
    room: int, pools: Collection[Transactions], size: Callable[[Transactions], int]
) -> list[Transactions]:
    """The largest, without which the others fit."""
    rising = sorted(pools, key=size)
    return rising[bisect_right(list(accumulate(map(size, rising))), room) :]
