"""A page's *ledger*: the small record that outcomes change, with an entry for each event."""

import struct
from enum import IntEnum
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.places import SLOTS, page_names, pages_of
from onlinesvc.engine.records import Records

LEDGER = "L"
OPENS_BATCH, EARLY = 1, 2  # flags: the first of those learned together; its outcome came before it
# `learned_as` counts the pool's learned events from 1. What is not known yet is NaN.
_FLOATS = ("time", "outcome", "learned_as", "learned_time")
ENTRY = np.dtype([("stage", "u1"), *((name, "<f8") for name in _FLOATS), ("flags", "u1")])

Entries = NDArray[Any]


class Stage(IntEnum):
    """Where an event is in its life. The order is used in comparisons."""

    PENDING = 0
    HELD = 1  # has an outcome, to be learned when its wait ends
    WAITING = 2  # an outcome with no prediction
    RESOLVED = 3
    DEFAULTED = 4  # learned from what silence means
    EXPIRED = 5
    FORGOTTEN = 6
    RETRACTED = 7


_IS_UNLEARNED = bytes(stage <= Stage.HELD for stage in range(256))


class Ledger:
    """The entries of some places, opened for change."""

    def __init__(self, records: Records, places: Ints) -> None:
        self._records, self._places = records, places
        self.pages, self._page_of = pages_of(places)
        self._names = page_names(LEDGER, self.pages)
        stored = records.get(self._names)
        self._ends = [0, *accumulate(map(len, stored))]
        self._bytes = bytearray().join(stored)
        self._all = np.frombuffer(self._bytes, ENTRY)
        self._rows = self._rows_of(places, self._page_of)

    def _rows_of(self, places: Ints, page_of: Ints) -> Ints:
        if len(self.pages) == 1:
            return places - self.pages[0] * SLOTS
        starts: Ints = np.array(self._ends) // ENTRY.itemsize
        return starts[page_of] + places % SLOTS

    @property
    def entries(self) -> Entries:
        """A copy, as they are now."""
        return self._all.take(self._rows)

    def mark(
        self,
        rows: Ints | slice,
        stage: int | Ints,
        outcomes: Floats | float | None = None,
        write: bool = True,
    ) -> None:
        """There is no need to `write` if `mark_learned` follows, which writes every page."""
        at = self._rows[rows]
        self._all["stage"][at] = stage
        if outcomes is not None:
            self._all["outcome"][at] = outcomes
        if write:
            self._write(self._page_of[rows])

    def clear(self, flag: int) -> None:
        self._all["flags"][self._rows] &= ~np.uint8(flag)
        self._write(self._page_of)

    def mark_learned(self, places: Ints, learned_before: int, time: float, batch: int) -> None:
        """Note that some of its places are learned now, in this order, `batch` at a time."""
        at = self._rows
        if places is not self._places:
            at = self._rows_of(places, np.searchsorted(self.pages, places // SLOTS))
        first = learned_before + 1.0
        self._all["learned_as"][at] = np.arange(first, first + len(at))
        self._all["learned_time"][at] = time
        for row in at[::batch].tolist():
            self._bytes[(row + 1) * ENTRY.itemsize - 1] |= OPENS_BATCH
        self._write(self._page_of)

    def _write(self, pages: Ints) -> None:
        data, ends, names = memoryview(self._bytes), self._ends, self._names
        changed = range(len(names)) if len(pages) == len(self._rows) else set(pages.tolist())
        self._records.put({names[p]: data[ends[p] : ends[p + 1]].tobytes() for p in changed})

    def finished_pages(self) -> list[int]:
        """Those in which no event is still to be learned."""
        stages, size = self._bytes[:: ENTRY.itemsize], ENTRY.itemsize
        unlearned = stages.translate(_IS_UNLEARNED)
        spans = zip(self.pages, self._ends, self._ends[1:], strict=False)
        return [page for page, a, b in spans if unlearned.find(1, a // size, b // size) < 0]


def entries(count: int, stage: Stage, time: float, outcomes: Floats | None = None) -> Entries:
    one = struct.pack("<B4dB", stage, time, np.nan, np.nan, np.nan, 0)
    made = np.frombuffer(bytearray(one * count), ENTRY)
    if outcomes is not None:
        made["outcome"] = outcomes
    return made
