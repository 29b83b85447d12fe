"""A page's *ledger*: the small record that outcomes change, with an entry for each event."""

import struct
from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Floats, Ints
from onlinesvc.engine.edits import Edits, is_scattered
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


class Ledgers:
    """A pool's ledgers. Once a page exists, its own is read and written only through this."""

    def __init__(self, records: Records, edits: Edits) -> None:
        self._records, self._edits = records, edits

    def read(self, pages: Sequence[int]) -> tuple[Entries, list[int]]:
        """Their entries, and the row at which each page starts, with the end. Some may be gone."""
        # The log first, for a reader that checks no version: what leaves it is in the records.
        edits = self._edits.of(pages) if len(self._edits) else None
        stored = self._records.get(page_names(LEDGER, pages))
        starts = [end // ENTRY.itemsize for end in accumulate(map(len, stored), initial=0)]
        found = np.frombuffer(bytearray().join(stored), ENTRY)
        if edits:
            page_of, slots, edited = edits
            rows = (bounds := np.array(starts))[page_of] + slots
            if not all(stored):
                there = rows < bounds[page_of + 1]
                rows, edited = rows[there], edited[there]
            found.view(edited.dtype)[rows] = edited  # of several for a row, the last stays
        return found, starts

    def write(self, ledgers: Mapping[int, bytes]) -> None:
        """By page. An empty one is dropped."""
        self._records.put({f"{LEDGER}{page}": data for page, data in ledgers.items()})
        if len(self._edits):
            self._edits.note_written(list(ledgers))

    def should_log(self, changes: int, pages: int) -> bool:
        """The log takes room, which a commit that a full store must take cannot count on."""
        return is_scattered(changes, pages) and not self._records.frees_room

    def edit(self, places: Ints, changed: Entries) -> None:
        self._edits.add(places, changed)
        if overdue := self._edits.overdue():
            self.write(dict(zip(overdue, self.each(overdue), strict=True)))

    def each(self, pages: Sequence[int]) -> list[bytes]:
        found, starts = self.read(pages)
        return [found[start:end].tobytes() for start, end in pairwise(starts)]


class Ledger:
    """The entries of some places, opened for change."""

    def __init__(self, ledgers: Ledgers, places: Ints) -> None:
        self._ledgers, self._places = ledgers, places
        self.pages, self._page_of = pages_of(places)
        self._all, self._starts = ledgers.read(self.pages)
        self._rows = self._rows_of(places, self._page_of)

    def _rows_of(self, places: Ints, page_of: Ints) -> Ints:
        if len(self.pages) == 1:
            return places - self.pages[0] * SLOTS
        starts: Ints = np.array(self._starts)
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
        """There is no need to `write` if `mark_learned` follows, which writes every row."""
        at = self._rows[rows]
        self._all["stage"][at] = stage
        if outcomes is not None:
            self._all["outcome"][at] = outcomes
        if write:
            self._write(rows)

    def clear(self, flag: int) -> None:
        self._all["flags"][self._rows] &= ~np.uint8(flag)
        self._write(slice(None))

    def mark_learned(self, places: Ints, learned_before: int, time: float, batch: int) -> None:
        """Note that some of its places are learned now, in this order, `batch` at a time."""
        at = self._rows
        if places is not self._places:
            at = self._rows_of(places, np.searchsorted(self.pages, places // SLOTS))
        first = learned_before + 1.0
        self._all["learned_as"][at] = np.arange(first, first + len(at))
        self._all["learned_time"][at] = time
        self._all["flags"][at[::batch]] |= OPENS_BATCH
        self._write(slice(None))

    def _write(self, rows: Ints | slice) -> None:
        pages, starts, page_of = self.pages, self._starts, self._page_of[rows]
        changed = range(len(pages)) if len(page_of) == len(self._rows) else set(page_of.tolist())
        if self._ledgers.should_log(len(page_of), len(changed)):
            self._ledgers.edit(self._places[rows], self._all.take(self._rows[rows]))
        else:
            found = self._all
            self._ledgers.write(
                {pages[p]: found[starts[p] : starts[p + 1]].tobytes() for p in changed}
            )

    def finished_pages(self) -> list[int]:
        """Those in which no event is still to be learned."""
        unlearned = self._all["stage"].tobytes().translate(_IS_UNLEARNED)
        spans = zip(self.pages, self._starts, self._starts[1:], strict=False)
        return [page for page, start, end in spans if unlearned.find(1, start, end) < 0]


def entries(count: int, stage: Stage, time: float, outcomes: Floats | None = None) -> Entries:
    one = struct.pack("<B4dB", stage, time, np.nan, np.nan, np.nan, 0)
    made = np.frombuffer(bytearray(one * count), ENTRY)
    if outcomes is not None:
        made["outcome"] = outcomes
    return made
