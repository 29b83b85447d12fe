"""Building the index from the pages of format 1, where each spelling of an id was its own event."""

import sys
from collections.abc import Sequence
from itertools import compress
from operator import eq

import numpy as np

from onlinesvc import identity
from onlinesvc.core.types import Ints
from onlinesvc.engine.feedback import resolve
from onlinesvc.engine.forgetting import end_waiting
from onlinesvc.engine.ledger import Stage
from onlinesvc.engine.pages import IDS
from onlinesvc.engine.pool import Pool


def remembered(pool: Pool, pages: Sequence[int]) -> tuple[list[str], Ints]:
    """The ids and places of all on these pages that is not forgotten. No id is at two of them."""
    places, found = pool.pages.scan(pages)
    places = places[found["stage"] != Stage.FORGOTTEN]
    return pool.pages.texts(IDS, places) if len(places) else [], places


def index_canonical(pool: Pool, ids: list[str], places: Ints) -> bool:
    """Index those in their canonical spelling, and say whether there are others."""
    canonical = list(map(eq, ids, identity.canonical(ids)))
    _add(pool, list(compress(ids, canonical)), places[canonical])
    return not all(canonical)


def index_respelled(pool: Pool, ids: list[str], places: Ints) -> set[str]:
    """Each of the others takes its canonical spelling, unless another event has that.

    Returns those that keep their own. An outcome that waits under one spelling joins the event.
    """
    rows = zip(ids, identity.canonical(ids), places.tolist(), strict=True)
    others = [row for row in rows if row[0] != row[1]]
    wanted = [canonical for _, canonical, _ in others]
    holders = dict(zip(wanted, pool.locate(wanted).tolist(), strict=True))
    placed, verbatim, joins = {}, set(), []
    for spelling, canonical, place in others:
        holder = holders[canonical]
        if place > 0 and holder > 0:
            verbatim.add(spelling)
            placed[spelling] = place
        elif place < 0 and holder:
            joins.append((place, holder))
        else:
            holders[canonical] = placed[canonical] = place
            if holder:
                joins.append((holder, place))
    if joins:
        _join(pool, *np.array(joins).T)
    _add(pool, list(placed), np.array(list(placed.values()), np.int64))
    return verbatim


def _add(pool: Pool, ids: list[str], places: Ints) -> None:
    if ids:
        pool.index.add(ids, places)
        pool.index.tidy(sys.maxsize, pool.pages.live)  # seal the log, and give up no run


def _join(pool: Pool, waiting: Ints, places: Ints) -> None:
    """Give waiting outcomes to these events. Of two that wait for one id, the indexed one stays."""
    ledger = pool.pages.ledger(waiting).entries
    end_waiting(pool, waiting)
    _, first = np.unique(places, return_index=True)
    if len(first := first[places[first] > 0]):
        resolve(pool, places[first], ledger["outcome"][first], ledger["time"][first])
