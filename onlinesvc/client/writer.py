"""Feedback sent in the background, for code that cannot wait for receipts."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Self

from onlinesvc import names
from onlinesvc.client.modes import Awaiting, Blocking, Future, Mode, operation, settle
from onlinesvc.client.results import Receipt, Receipts, Status
from onlinesvc.client.rows import Id, Outcome
from onlinesvc.errors import Error, InvalidInput, Timeout

log = logging.getLogger("onlinesvc")
Send = Callable[[list[Id], list[Outcome], float], Awaitable[Receipts]]
_FAILURES = (Status.INVALID, Status.CONFLICT)
_KEPT = 1_000  # failed receipts


class Unaccepted(InvalidInput):
    """Outcomes that a writer sent were INVALID or in CONFLICT. `receipts` has the first 1,000."""

    def __init__(self, receipts: list[Receipt]) -> None:
        super().__init__(receipts)
        self.receipts = receipts

    def __str__(self) -> str:
        first = self.receipts[0]
        cause = first.cause or f"event {names.quoted(first.id)} has another outcome already"
        return f"some outcomes were not accepted; the first: {cause}"


class BaseWriter:
    """An outcome leaves the buffer only with a receipt, so a failure loses nothing."""

    def __init__(self, mode: Mode, send: Send, capacity: int, patience: float) -> None:
        self._mode, self._send = mode, send
        self._capacity, self._patience = max(capacity, 1), patience
        self._empty()

    def _empty(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._ids: list[Id] = []
        self._outcomes: list[Outcome] = []
        self._accepted = 0
        self._sending = False
        self._watchers: list[Future] = []
        self._failed: list[Receipt] = []
        self.counts: Counter[Status] = Counter()

    @operation
    async def send(self, id: Id, outcome: Outcome) -> None:
        """Buffer an outcome. Waits only while the buffer is full, and raises if it stays so."""
        self._leave_parent()
        while True:
            with self._lock:
                if len(self._ids) < self._capacity:
                    self._ids.append(id)
                    self._outcomes.append(outcome)
                    self._accepted += 1
                    self._start()
                    return
                watcher = self._watch()
            await self._progress(watcher)

    async def _flush(self) -> None:
        """Wait until all that was sent so far is committed, and raise for any that failed."""
        self._leave_parent()
        target = self._accepted
        while True:
            with self._lock:
                if self.counts.total() >= target:
                    failed, self._failed = self._failed, []
                    break
                watcher = self._watch()
            await self._progress(watcher)
        if failed:
            raise Unaccepted(failed)

    flush = operation(_flush)

    def _leave_parent(self) -> None:
        """After a fork the buffer, and the thread that sends it, are the parent's."""
        if self._pid != os.getpid():
            self._empty()

    def _start(self) -> None:
        if not self._sending:
            self._mode.spawn(self._drain())
            self._sending = True

    def _watch(self) -> Future:
        self._start()
        self._watchers.append(self._mode.future())
        return self._watchers[-1]

    async def _progress(self, watcher: Future) -> None:
        try:
            await self._mode.wait(watcher, 2 * self._patience + 1)
        except TimeoutError:
            raise Timeout("the buffered outcomes are still not sent") from None

    async def _drain(self) -> None:
        going = True
        while going:
            with self._lock:
                ids, outcomes = self._ids[:], self._outcomes[:]
            try:
                receipts, error = await self._send(ids, outcomes, self._patience), None
            except Exception as failure:
                receipts, error = Receipts([], []), failure
                level = log.error if isinstance(failure, Error) else log.exception
                level("%d outcomes are still buffered: %s", len(ids), failure)
            with self._lock:
                del self._ids[: len(receipts)], self._outcomes[: len(receipts)]
                self.counts += receipts.counts
                if any(receipts.counts[status] for status in _FAILURES):
                    self._failed += [one for one in receipts if one.status in _FAILURES]
                    del self._failed[_KEPT:]
                going = self._sending = bool(self._ids) and not error
                watchers, self._watchers = self._watchers, []
            for watcher in watchers:
                settle(watcher, error)


class Writer(BaseWriter, Blocking):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()


class AsyncWriter(BaseWriter, Awaiting):
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.flush()
