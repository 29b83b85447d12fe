"""A log of changes to ledgers, so that scattered outcomes do not rewrite a page each.

An *edit* is a place and its new entry. A ledger is its record with its edits applied, until the
record is written again, which the log notes.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, repeat, takewhile
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Ints
from onlinesvc.engine.head import EditsHead
from onlinesvc.engine.places import SLOTS
from onlinesvc.engine.queues import Queue
from onlinesvc.engine.records import Records

_LONGEST = 131_072  # entries in the log, beyond which the pages of the oldest are written
_EDIT = np.dtype([("place", "<i8"), ("entry", "V34"), ("written", "?"), ("unused", "V5")])
_WORDS = _EDIT.itemsize // 8
_PAGE_BYTES = 250  # that Python spends on a page in the cache


def is_scattered(changes: int, pages: int) -> bool:
    """Whether it is cheaper to log these changes than to write their pages."""
    return pages >= 8 and changes < min(4 * pages, _LONGEST // 8)


class EditsCache:
    """The edits that still count, by page. Each use checks it against the head."""

    def __init__(self) -> None:
        self.logged = 0, 0  # the log's end and checksum
        self.edits: defaultdict[int, bytearray] = defaultdict(bytearray)
        self.since: dict[int, int] = {}  # the position of a page's first edit, in rising order
        self.size = 0  # in bytes, roughly

    def note(self, new: NDArray[Any], head: EditsHead, whole: bool = False) -> None:
        """Take in the end of the log, or the `whole` of it."""
        self.logged = -1, 0  # Ctrl-C may stop this halfway
        edits, since = self.edits, self.since
        if whole:
            edits.clear()
            since.clear()
        positions = count(head.log.next - _WORDS * len(new), _WORDS)
        columns = new["place"] // SLOTS, new["written"], new.view(f"V{_EDIT.itemsize}")
        for position, page, written, edit in zip(
            positions, *(column.tolist() for column in columns), strict=False
        ):
            if written:
                edits.pop(page, None)
                since.pop(page, None)
            else:
                edits[page] += edit
                since.setdefault(page, position)
        self.logged = head.log.next, head.checksum
        self.size = 8 * (head.log.next - head.log.first) + _PAGE_BYTES * len(since)


class Edits:
    """In one transaction. If that fails, the cache is ahead of the head, and is loaded again."""

    def __init__(self, records: Records, head: EditsHead, cache: EditsCache) -> None:
        self._log, self._head, self._cache = Queue(records, "d", head.log), head, cache

    def __len__(self) -> int:
        return len(self._log) // _WORDS

    def of(self, pages: Sequence[int]) -> tuple[Ints, Ints, NDArray[Any]]:
        """For each edit of these, the oldest first: its page's position, its slot and its entry."""
        found = list(map(self._current().edits.get, pages, repeat(b"")))
        counts = np.fromiter(map(len, found), np.int64, len(found)) // _EDIT.itemsize
        edits = np.frombuffer(b"".join(found), _EDIT)
        return np.arange(len(found)).repeat(counts), edits["place"] % SLOTS, edits["entry"]

    def add(self, places: Ints, entries: NDArray[Any]) -> None:
        edits = np.zeros(len(places), _EDIT)
        edits["place"], edits["entry"] = places, entries.view(_EDIT["entry"])
        self._append(edits)

    def note_written(self, pages: Sequence[int]) -> None:
        """The records of these have all their edits now, or are gone."""
        since = self._current().since
        if edited := list(filter(since.__contains__, pages)):
            notes = np.zeros(len(edited), _EDIT)
            notes["place"], notes["written"] = np.array(edited) * SLOTS, True
            self._append(notes)
            span = self._head.log
            self._log.drop(next(iter(since.values()), span.next) - span.first)

    def overdue(self) -> list[int]:
        """The pages that must be written to keep the log short."""
        since, start = self._current().since, self._head.log.next - _LONGEST * _WORDS
        return list(takewhile(lambda page: since[page] < start, since))

    def _append(self, edits: NDArray[Any]) -> None:
        cache = self._current()
        self._log.append(words := edits.view("<i8"))
        self._head.checksum = crc32(words.data, self._head.checksum)
        cache.note(edits, self._head)

    def _current(self) -> EditsCache:
        """Read what others have logged. After a failed commit or a restore, read it all."""
        cache, head = self._cache, self._head
        if cache.logged != (head.log.next, head.checksum):
            end, checksum = cache.logged
            follows = head.log.first <= end < head.log.next and (
                crc32((new := self._log.rest(end)).data, checksum) == head.checksum
            )
            if not follows:
                new = self._log.rest(head.log.first)
            cache.note(new[len(new) % _WORDS :].view(_EDIT), head, whole=not follows)
        return cache
