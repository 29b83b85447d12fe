"""The latest events of one series, for a fan chart. The search is bounded, however many it has."""

from typing import NamedTuple

import numpy as np

from onlinesvc import identity
from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.ledger import Stage
from onlinesvc.engine.pages import KEYS, TIMES
from onlinesvc.engine.pool import Pool

SHOWN = 60  # events
_PAGES, _EVENTS = 2048, 20_000  # that are searched, from the newest
_STEP = 64  # pages


class Recent(NamedTuple):
    key: str
    times: list[str]  # that the events are for, rising; empty unless each has one
    served: Floats
    outcomes: Floats


def recent(pool: Pool, key: str) -> Recent | None:
    """Of a key, or else of the newest event's. Each time is shown by its latest forecast."""
    pages = range(pool.head.oldest_page, pool.head.tickets.next)[::-1][:_PAGES]
    wanted = identity.canonical([key])[0] if key else None
    found: dict[str | int, tuple[int, float]] = {}  # by time, or by place; the newest first
    searched = 0
    for start in range(0, len(pages), _STEP):
        places, entries = pool.pages.scan(pages[start : start + _STEP][::-1])
        searched += len(places)
        kept = np.flatnonzero(entries["stage"] != Stage.FORGOTTEN)[::-1]
        if not len(kept):
            continue
        keys = pool.pages.texts(KEYS, places[kept])
        if wanted is None:
            key, [wanted] = keys[0], identity.canonical(keys[:1])
        if len(rows := kept[np.array(identity.canonical(keys), object) == wanted]):
            times = identity.canonical(pool.pages.texts(TIMES, places[rows]))
            events = zip(places[rows].tolist(), entries["outcome"][rows].tolist(), strict=True)
            for time, event in zip(times, events, strict=True):
                found.setdefault(time or event[0], event)
        if len(found) >= SHOWN or searched >= _EVENTS:
            break
    return _in_order(pool, key, dict(list(found.items())[:SHOWN][::-1])) if found else None


def _in_order(pool: Pool, key: str, found: dict[str | int, tuple[int, float]]) -> Recent:
    times, order = [time for time in found if isinstance(time, str)], np.arange(len(found))
    if len(times) == len(found):
        order = np.argsort(identity.time_ranks(times), stable=True)
    places: Ints = np.array([place for place, _ in found.values()])[order]
    outcomes = np.array([outcome for _, outcome in found.values()])[order]
    times = [times[i] for i in order] if len(times) == len(found) else []
    return Recent(key, times, pool.pages.tickets(places).rows["prediction"], outcomes)
