"""Events in the store: pages of up to 64, with one record for each column of a page.

An event's *place* is its page times 64, plus its slot. Pages of tickets count up from 1, and pages
of waiting outcomes down from -1. A batch costs a few records, and an outcome that comes alone reads
a few kilobytes and rewrites only the page's small ledger.
"""

import struct
from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import accumulate, chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.engine.features import Features
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import Layouts, TicketLayout
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.engine.targets import Targets, record_names
from onlinesvc.engine.tickets import Rows, Tickets, merge

SLOTS = 64
_PAGE_BYTES, _FEATURE_BYTES = 14_000, 200_000
LEDGER, TICKETS, IDS, KEYS, TIMES, FEATURES = "L", "t", "i", "k", "a", "features:"
AMENDED, BACKFILLED, REVISIONS = "p", "b", "v"
OPENS_BATCH, EARLY = 1, 2  # flags: the first of those learned together; its outcome came before it
# `learned_as` counts the pool's learned events from 1. What is not known yet is NaN.
_FLOATS = ("time", "outcome", "learned_as", "learned_time")
_ENTRY = np.dtype([("stage", "u1"), *((name, "<f8") for name in _FLOATS), ("flags", "u1")])
# Before a page's tickets: a bit for each slot that still has its row, and their layout.
HEADER = struct.Struct("<QQ")

_ALL_SLOTS = 2**SLOTS - 1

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
        self.pages, self._page_of = _pages_of(places)
        self._names = _names(LEDGER, self.pages)
        stored = records.get(self._names)
        self._ends = [0, *accumulate(map(len, stored))]
        self._bytes = bytearray().join(stored)
        self._all = np.frombuffer(self._bytes, _ENTRY)
        self._rows = self._rows_of(places, self._page_of)

    def _rows_of(self, places: Ints, page_of: Ints) -> Ints:
        if len(self.pages) == 1:
            return places - self.pages[0] * SLOTS
        starts: Ints = np.array(self._ends) // _ENTRY.itemsize
        return starts[page_of] + places % SLOTS

    @property
    def entries(self) -> Entries:
        """A copy, as they are now."""
        return self._all.take(self._rows)

    def mark(
        self, rows: Ints | slice, stage: Stage | Ints, outcomes: Floats | float | None = None
    ) -> None:
        self.set(rows, stage, outcomes)
        self._write(self._page_of[rows])

    def set(self, rows: Ints | slice, stage: int | Ints, outcomes: Floats | float | None) -> None:
        """As `mark`, but it is left to `number` to write them."""
        at = self._rows[rows]
        self._all["stage"][at] = stage
        if outcomes is not None:
            self._all["outcome"][at] = outcomes

    def clear(self, flag: int) -> None:
        self._all["flags"][self._rows] &= ~np.uint8(flag)
        self._write(self._page_of)

    def number(self, places: Ints, learned_before: int, time: float, batch: int) -> None:
        """Note that some of its places are learned now, in this order, so many at a time."""
        at = self._rows
        if places is not self._places:
            at = self._rows_of(places, np.searchsorted(self.pages, places // SLOTS))
        first = learned_before + 1.0
        self._all["learned_as"][at] = np.arange(first, first + len(at))
        self._all["learned_time"][at] = time
        for row in at[::batch].tolist():
            self._bytes[(row + 1) * _ENTRY.itemsize - 1] |= OPENS_BATCH
        self._write(self._page_of)

    def _write(self, pages: Ints) -> None:
        data, ends, names = memoryview(self._bytes), self._ends, self._names
        changed = range(len(names)) if len(pages) == len(self._rows) else set(pages.tolist())
        self._records.put({names[p]: data[ends[p] : ends[p + 1]].tobytes() for p in changed})

    def finished_pages(self) -> list[int]:
        """Those in which no event is still to be learned."""
        stages, size = self._bytes[:: _ENTRY.itemsize], _ENTRY.itemsize
        unlearned = stages.translate(_IS_UNLEARNED)
        spans = zip(self.pages, self._ends, self._ends[1:], strict=False)
        return [page for page, a, b in spans if unlearned.find(1, a // size, b // size) < 0]


class Pages:
    def __init__(self, plan: Plan, records: Records, head: Head) -> None:
        self._plan, self._records, self._head = plan, records, head
        self._layouts = Layouts(records, head)

    @property
    def _texts(self) -> tuple[str, ...]:
        return (IDS, KEYS, TIMES) if self._head.timed else (IDS, KEYS)

    def append(
        self,
        first: int,
        entries: Entries,
        texts: Mapping[str, Sequence[str]],
        tickets: Rows | None = None,
        features: Features | None = None,
    ) -> tuple[Ints, int]:
        """Write new pages from number `first`, away from zero. Returns places, and pages used."""
        row = (1 if tickets is None else tickets.itemsize) + (
            features.row_bytes() if features else 0
        )
        size = max(1, min(SLOTS, _PAGE_BYTES // row))
        for_all = self._plan.learners or self._plan.task.learns_features
        if features and for_all:  # each page repeats their names
            size = max(size, min(SLOTS // 4, _FEATURE_BYTES // row))
        step = 1 if first > 0 else -1
        if tickets is not None:
            header = HEADER.pack(_ALL_SLOTS, self._layouts.declare("ticket", self._plan.tickets))
        written = {}
        starts = range(0, len(entries), size)
        for number, start in enumerate(starts):
            page, rows = first + step * number, slice(start, start + size)
            written[f"{LEDGER}{page}"] = entries[rows].tobytes()
            if tickets is not None:
                written[f"{TICKETS}{page}"] = header + tickets[rows].tobytes()
            for column, cells in texts.items():
                if cells:
                    written[f"{column}{page}"] = _pack(cells[rows])
            if features and (for_all or tickets is None or tickets["asked"][rows].any()):
                written[f"{FEATURES}{page}"] = features.take(rows).dump()
        places = np.arange(first * SLOTS, first * SLOTS + len(entries))
        if len(starts) > 1:
            places += np.arange(len(entries)) // size * (step * SLOTS - size)
        self._records.put(written)
        return places, len(starts)

    def ledger(self, places: Ints) -> Ledger:
        return Ledger(self._records, places)

    def scan(self, pages: Sequence[int]) -> tuple[Ints, Entries]:
        """Every event of these pages, in order."""
        stored = self._records.get(_names(LEDGER, pages))
        counts = np.array(list(map(len, stored)), np.int64) // _ENTRY.itemsize
        first_places = np.array(pages, np.int64) * SLOTS - (np.cumsum(counts) - counts)
        places = np.repeat(first_places, counts) + np.arange(counts.sum())
        return places, np.frombuffer(b"".join(stored), _ENTRY)

    def first_kept(self, pages: range, remembered: bool = False) -> int:
        """The first of these pages that is not gone, or has a `remembered` event; or their end."""
        start, step = pages.start, 16
        while some := range(start, min(start + step, pages.stop)):
            for page, ledger in zip(some, self._records.get(_names(LEDGER, some)), strict=True):
                if set(ledger[:: _ENTRY.itemsize]) - {Stage.FORGOTTEN} if remembered else ledger:
                    return page
            start, step = some.stop, 2 * step
        return pages.stop

    def tickets(self, places: Ints, wanted: TicketLayout | None = None) -> Tickets:
        """In the wanted layout, or in one that has every expert of theirs."""
        pages, page_of = _pages_of(places)
        stored = self._records.get(_names(TICKETS, pages))
        headers, present = list(map(HEADER.unpack_from, stored)), self._plan.tickets
        if (wanted or present) is present and set(headers) == {(_ALL_SLOTS, present.number)}:
            found = _gather(stored, page_of, places % SLOTS, present.dtype)
            return Tickets(found, present, present.serving)
        kept, numbers = np.array(headers, np.uint64)[page_of].T
        before = (np.uint64(1) << (places % SLOTS).astype(np.uint64)) - np.uint64(1)
        rows, pieces = np.bitwise_count(kept & before).astype(np.int64), []
        for number in {header[1] for header in headers}:
            layout, at = self._layouts.find(number, present), np.flatnonzero(numbers == number)
            found = _gather(stored, page_of[at], rows[at], layout.dtype)
            pieces.append((at, Tickets(found, layout, layout.serving)))
        return merge(wanted or self.covering([t.layout for _, t in pieces]), len(places), pieces)

    def covering(self, layouts: Sequence[TicketLayout]) -> TicketLayout:
        if all(layout is self._plan.tickets for layout in layouts):
            return self._plan.tickets
        return self._plan.ticket_layout(sorted(set().union(*(one.experts for one in layouts))))

    def texts(self, column: str, places: Ints) -> list[str]:
        """Ids, keys or times."""
        pages, page_of = _pages_of(places)
        stored = [_unpack(data) for data in self._records.get(_names(column, pages))]
        starts = np.array([0, *accumulate(map(len, stored))])
        flat = list(chain.from_iterable(stored))
        return list(map(flat.__getitem__, (starts[page_of] + places % SLOTS).tolist()))

    def features(self, places: Ints) -> list[tuple[Ints, Features]]:
        """Runs of rows whose features have one layout."""
        pages, page_of = _pages_of(places)
        stored = [
            data and Features.load(data) for data in self._records.get(_names(FEATURES, pages))
        ]
        by_page = np.split(np.arange(len(places)), np.flatnonzero(np.diff(page_of)) + 1)
        found = [
            (rows, kept.take(places[rows] % SLOTS))
            for rows in by_page
            if isinstance(kept := stored[page_of[rows[0]]], Features)
        ]
        runs = (list(run) for _, run in groupby(found, lambda part: part[1].layout()))
        return [
            (np.concatenate([p[0] for p in run]), Features.stack([p[1] for p in run]))
            for run in runs
        ]

    def release(self, ledger: Ledger, features: bool) -> None:
        """Let go of its pages that have nothing left to learn, and drop their `features`."""
        done = ledger.finished_pages()
        kept = features and self._plan.task.learns_features  # for exports, and to learn again
        columns = TICKETS, *self._texts, *[FEATURES] * kept
        self._records.done_with([f"{column}{page}" for page in done for column in columns])
        if features and not kept:
            self._records.put({f"{FEATURES}{page}": b"" for page in done})

    def pending(self, places: Ints) -> Bools:
        """Which of these still lack an outcome. Their pages may be gone."""
        known, found = self.scan(_pages_of(places)[0])
        return np.isin(places, known[found["stage"] == Stage.PENDING])

    def live(self, places: Ints) -> Bools:
        """Which of these have not been forgotten. Their pages may be gone."""
        head = self._head
        live: Bools = places >= (head.forgotten_page + 1) * SLOTS
        if len(
            rows := (~live & ((places < 0) | (places >= head.oldest_page * SLOTS))).nonzero()[0]
        ):
            known, found = self.scan(_pages_of(places[rows])[0])
            live[rows] = np.isin(places[rows], known[found["stage"] != Stage.FORGOTTEN])
        return live

    def backdate(self, pages: range, time: float) -> None:
        """Make no event later than `time`. The pages come newest first."""
        for start in range(0, len(pages), SLOTS):
            names = _names(LEDGER, pages[start : start + SLOTS])
            for name, stored in zip(names, self._records.get(names), strict=True):
                ledger = np.frombuffer(stored, _ENTRY).copy()
                if len(ledger) and ledger["time"][0] <= time:
                    return
                ledger["time"] = time
                self._records.put({name: ledger.tobytes()})

    def forget(self, places: Ints) -> None:
        """Put events out of reach. Waiting outcomes are discarded too."""
        # One that was learned after it had ended comes twice, and its page may be gone by then.
        if len(places := places[self.live(places)]):
            self._forget(places)

    def _forget(self, places: Ints) -> None:
        ledger = self.ledger(places)
        ledger.mark(slice(None), Stage.FORGOTTEN)
        self._head.forgotten_page = max(self._head.forgotten_page, ledger.pages[-1])
        if self._head.timed and any(times := self.texts(TIMES, places)):
            targets = record_names(self._plan, times, self.texts(KEYS, places))
            Targets(self._records, targets).remove(places)
        if places[0] < 0:
            self.discard(places)

    def discard(self, places: Ints) -> None:
        """Free the room of forgotten events, but for those learned since the oldest checkpoint.

        A page goes with its last event, and shrinks if only pending ones stay.
        """
        past = self._head.past
        there, found = self.scan(pages := _pages_of(places)[0])
        stages = found["stage"]
        stay = (stages != Stage.FORGOTTEN) | (found["learned_as"] > past.start.learned)
        used, ended = (
            set((there[these] // SLOTS).tolist()) for these in (stay, stay & (stages > Stage.HELD))
        )
        columns = [LEDGER, TICKETS, *self._texts]
        columns += [AMENDED] * bool(past.amended) + [REVISIONS] * past.revised
        columns += [BACKFILLED] * past.has_later_advice
        columns += [FEATURES] * self._plan.task.learns_features
        empty = set(pages) - used
        self._records.put({f"{column}{page}": b"" for page in empty for column in columns})
        pinned = sorted(used - ended)
        if pinned:
            self._shrink(pinned)

    def _shrink(self, pages: list[int]) -> None:
        columns = (self._records.get(_names(c, pages)) for c in (LEDGER, TICKETS, *self._texts))
        for page, ledger, tickets, *cells in zip(pages, *columns, strict=True):
            stay = np.frombuffer(ledger, _ENTRY)["stage"] != Stage.FORGOTTEN
            kept, number = HEADER.unpack_from(tickets)
            layout = self._layouts.find(number, self._plan.tickets)
            rows = np.frombuffer(tickets, layout.dtype, -1, HEADER.size)
            present = [slot for slot in range(len(stay)) if kept >> slot & 1]
            header = HEADER.pack(sum(1 << slot for slot in present if stay[slot]), number)
            self._records.put({f"{TICKETS}{page}": header + rows[stay[present]].tobytes()})
            for column, texts in zip(self._texts, cells, strict=True):
                if texts:
                    left = [t * s for t, s in zip(_unpack(texts), stay.tolist(), strict=True)]
                    self._records.put({f"{column}{page}": _pack(left)})


def entries(count: int, stage: Stage, time: float, outcomes: Floats | None = None) -> Entries:
    one = struct.pack("<B4dB", stage, time, np.nan, np.nan, np.nan, 0)
    made = np.frombuffer(bytearray(one * count), _ENTRY)
    if outcomes is not None:
        made["outcome"] = outcomes
    return made


def by_page(places: Ints) -> list[tuple[int, Ints]]:
    """Each of their pages, with the rows that are in it."""
    order = np.argsort(places, kind="stable")
    pages, starts = np.unique(places[order] // SLOTS, return_index=True)
    return list(zip(pages.tolist(), np.split(order, starts[1:]), strict=False))


def _pages_of(places: Ints) -> tuple[list[int], Ints]:
    """The distinct pages, and each place's position among them."""
    if len(places) == 1:
        return [int(places[0]) // SLOTS], np.zeros(1, np.int64)
    numbers = places // SLOTS
    ordered, first = np.sort(numbers), np.ones(len(numbers), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return (pages := ordered[first]).tolist(), pages.searchsorted(numbers)


def _names(column: str, pages: Sequence[int]) -> list[str]:
    return [f"{column}{page}" for page in pages]


def _gather(pages: list[bytes], page_of: Ints, rows: Ints, row_type: np.dtype[Any]) -> Rows:
    """These rows of pages of tickets."""
    size = row_type.itemsize
    if len(rows) < 8 * len(pages):  # too few to be worth a copy of their pages
        starts = (HEADER.size + row * size for row in rows.tolist())
        cells = [pages[p][at : at + size] for p, at in zip(page_of.tolist(), starts, strict=True)]
        return np.frombuffer(bytearray().join(cells), row_type)
    data, ends = b"".join(pages), np.array([*accumulate(map(len, pages), initial=HEADER.size)])
    at_any_byte = np.ndarray((len(data) - size + 1,), f"V{size}", data, strides=(1,))
    tickets: Rows = at_any_byte[ends[page_of] + rows * size].view(row_type)
    return tickets


def _pack(texts: Sequence[str]) -> bytes:
    return ("\n".join(texts) + "\n").encode()  # ids and keys have no control characters


def _unpack(data: bytes) -> list[str]:
    return data.decode().split("\n")[:-1] if data else [""] * SLOTS
