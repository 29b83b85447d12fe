"""Events in the store: pages of up to 64, with one record for each column of a page.

A batch costs a few records, and an outcome that comes alone reads a few kilobytes and rewrites only
the page's small ledger.
"""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, groupby
from typing import Any

import numpy as np

from onlinesvc.core.types import Bools, Ints
from onlinesvc.engine.edits import Edits, EditsCache
from onlinesvc.engine.features import Features
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import Layouts, TicketLayout
from onlinesvc.engine.ledger import ENTRY, LEDGER, Entries, Ledger, Ledgers, Stage
from onlinesvc.engine.places import SLOTS, page_names, pages_of
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.engine.tickets import Rows, Tickets, merge

_PAGE_BYTES, _FEATURE_BYTES = 14_000, 200_000
TICKETS, IDS, KEYS, TIMES, FEATURES = "t", "i", "k", "a", "features:"
AMENDED, BACKFILLED, REVISIONS = "p", "b", "v"
# Before a page's tickets: a bit for each slot that still has its row, and their layout.
HEADER = struct.Struct("<QQ")

_PAGES_AT_ONCE = 2_048  # of tickets, in a read
_ALL_SLOTS = 2**SLOTS - 1


class Pages:
    def __init__(self, plan: Plan, records: Records, head: Head, edits: EditsCache) -> None:
        self._plan, self._records, self._head = plan, records, head
        self._layouts = Layouts(records, head)
        self.ledgers = Ledgers(records, Edits(records, head.edits, edits))

    @property
    def text_columns(self) -> tuple[str, ...]:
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
        row = 1 if tickets is None else tickets.itemsize
        row += features.row_bytes() if features else 0
        size = max(1, min(SLOTS, _PAGE_BYTES // row))
        for_all = self._plan.keeps_features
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
                    written[f"{column}{page}"] = pack_texts(cells[rows])
            if features and (for_all or tickets is None or tickets["asked"][rows].any()):
                written[f"{FEATURES}{page}"] = features.take(rows).dump()
        places = np.arange(first * SLOTS, first * SLOTS + len(entries))
        if len(starts) > 1:
            places += np.arange(len(entries)) // size * (step * SLOTS - size)
        self._records.put(written)
        return places, len(starts)

    def ledger(self, places: Ints) -> Ledger:
        return Ledger(self.ledgers, places)

    def scan(self, pages: Sequence[int]) -> tuple[Ints, Entries]:
        """Every event of these pages, in order."""
        found, starts = self.ledgers.read(pages)
        rows = np.array(starts)
        first_places = np.array(pages, np.int64) * SLOTS - rows[:-1]
        return first_places.repeat(rows[1:] - rows[:-1]) + np.arange(len(found)), found

    def first_kept(self, pages: range, remembered: bool = False) -> int:
        """The first of these pages that is not gone, or has a `remembered` event; or their end."""
        start, step = pages.start, 16
        while some := range(start, min(start + step, pages.stop)):
            for page, ledger in zip(some, self.ledgers.each(some), strict=True):
                if set(ledger[:: ENTRY.itemsize]) - {Stage.FORGOTTEN} if remembered else ledger:
                    return page
            start, step = some.stop, 2 * step
        return pages.stop

    def tickets(self, places: Ints, wanted: TicketLayout | None = None) -> Tickets:
        """In the wanted layout, or in one that has every expert of theirs."""
        pages, page_of = pages_of(places)
        if len(pages) > _PAGES_AT_ONCE:  # scattered outcomes could need gigabytes of pages
            halves = np.flatnonzero(early := page_of < len(pages) // 2), np.flatnonzero(~early)
            pieces = [(at, self.tickets(places[at], wanted)) for at in halves]
            layout = wanted or self.covering([its.layout for _, its in pieces])
            return merge(layout, len(places), pieces)
        stored = self._records.get(page_names(TICKETS, pages))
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
        pages, page_of = pages_of(places)
        stored = [unpack_texts(data) for data in self._records.get(page_names(column, pages))]
        starts = np.array([0, *accumulate(map(len, stored))])
        flat = list(chain.from_iterable(stored))
        return list(map(flat.__getitem__, (starts[page_of] + places % SLOTS).tolist()))

    def features(self, places: Ints) -> list[tuple[Ints, Features]]:
        """Runs of rows whose features have one layout."""
        pages, page_of = pages_of(places)
        stored = [
            data and Features.load(data) for data in self._records.get(page_names(FEATURES, pages))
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
        columns = TICKETS, *self.text_columns, *[FEATURES] * kept
        self._records.done_with([f"{column}{page}" for page in done for column in columns])
        if features and not kept:
            self._records.put({f"{FEATURES}{page}": b"" for page in done})

    def pending(self, places: Ints) -> Bools:
        """Which of these still lack an outcome. Their pages may be gone."""
        pending: Bools = self._stages(places) == Stage.PENDING
        return pending

    def live(self, places: Ints) -> Bools:
        """Which of these have not been forgotten. Their pages may be gone."""
        head = self._head
        live: Bools = places >= (head.forgotten_page + 1) * SLOTS
        doubtful = ~live & ((places < 0) | (places >= head.oldest_page * SLOTS))
        if len(rows := doubtful.nonzero()[0]):
            live[rows] = self._stages(places[rows]) != Stage.FORGOTTEN
        return live

    def _stages(self, places: Ints) -> Ints:
        """An event whose page is gone counts as forgotten."""
        pages, page_of = pages_of(places)
        found, starts = self.ledgers.read(pages)
        bounds, stages = np.array(starts), np.full(len(places), Stage.FORGOTTEN)
        rows = bounds[page_of] + places % SLOTS
        there = rows < bounds[page_of + 1]
        stages[there] = found["stage"][rows[there]]
        return stages

    def backdate(self, pages: range, time: float) -> None:
        """Make no event later than `time`. The pages come newest first."""
        for start in range(0, len(pages), SLOTS):
            some = pages[start : start + SLOTS]
            for page, stored in zip(some, self.ledgers.each(some), strict=True):
                ledger = np.frombuffer(stored, ENTRY).copy()
                if len(ledger) and ledger["time"][0] <= time:
                    return
                ledger["time"] = time
                self.ledgers.write({page: ledger.tobytes()})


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


def pack_texts(texts: Sequence[str]) -> bytes:
    return ("\n".join(texts) + "\n").encode()  # ids and keys have no control characters


def unpack_texts(data: bytes) -> list[str]:
    return data.decode().split("\n")[:-1] if data else [""] * SLOTS
