"""An event's *place* in the store: its page times 64, plus its slot in that page.

Pages of tickets count up from 1, and pages of waiting outcomes down from -1. No place is 0.
"""

from collections.abc import Sequence

import numpy as np

from onlinesvc.core.types import Ints

SLOTS = 64


def by_page(places: Ints) -> list[tuple[int, Ints]]:
    """Each of their pages, with the rows that are in it."""
    order = np.argsort(places, kind="stable")
    pages, starts = np.unique(places[order] // SLOTS, return_index=True)
    return list(zip(pages.tolist(), np.split(order, starts[1:]), strict=False))


def pages_of(places: Ints) -> tuple[list[int], Ints]:
    """The distinct pages, and each place's position among them."""
    if len(places) == 1:
        return [int(places[0]) // SLOTS], np.zeros(1, np.int64)
    numbers = places // SLOTS
    ordered, first = np.sort(numbers), np.ones(len(numbers), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return (pages := ordered[first]).tolist(), pages.searchsorted(numbers)


def page_names(column: str, pages: Sequence[int]) -> list[str]:
    return [f"{column}{page}" for page in pages]
