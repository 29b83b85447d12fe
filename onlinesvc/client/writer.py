"""Feedback sent in the background, for code that cannot wait for receipts."""

import asyncio
import atexit
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self
from weakref import WeakSet

import numpy as np

from onlinesvc import limits, names
from onlinesvc.client.buffer import Buffer, Entry, Kind, Part
from onlinesvc.client.modes import Awaiting, Blocking, Future, Mode, Running, operation, settle
from onlinesvc.client.results import Receipt, Receipts, Status
from onlinesvc.client.values import Id, Outcome, text
from onlinesvc.errors import Error, Exhausted, InvalidInput, Refused, Timeout, Unavailable

log = logging.getLogger("onlinesvc")
Send = Callable[[Part, float], Awaitable[Receipts]]
_FAILURES = (Status.INVALID, Status.CONFLICT)
_KEPT = 1_000  # failed receipts
_PAUSE = 0.5  # seconds after a failure


class Unaccepted(InvalidInput):
    """A writer got INVALID, CONFLICT, or LATE for a correction. `receipts` has the first 1,000."""

    def __init__(self, receipts: list[Receipt]) -> None:
        super().__init__(receipts)
        self.receipts = receipts

    def __str__(self) -> str:
        first = self.receipts[0]
        cause = (
            first.cause or f"event {names.quoted(first.id)} has another outcome, or is retracted"
        )
        return f"some outcomes were not accepted; the first: {cause}"


@dataclass
class _Outbox:
    lock: threading.Lock = field(default_factory=threading.Lock)
    buffer: Buffer = field(default_factory=Buffer)
    answered: int = 0
    sender: Running | None = None
    turn: int = 0  # of the sender, since one that its loop left behind may wake again
    given_up: bool = False  # on a server that stayed away as the program or its loop ended
    watchers: list[Future] = field(default_factory=list)
    failed: list[Receipt] = field(default_factory=list)
    counts: Counter[Status] = field(default_factory=Counter)

    @property
    def unsent(self) -> int:
        return len(self.buffer.entries)

    def take_in(self, parts: list[Part]) -> None:
        self.answered += self.buffer.finish()
        for part in parts:
            assert part.receipts is not None
            self._count(part.receipts, (*_FAILURES, Status.LATE) if part.kind else _FAILURES)

    def _count(self, receipts: Receipts, failures: tuple[Status, ...]) -> None:
        self.counts += receipts.counts
        if any(receipts.counts[status] for status in failures):
            failed = [one for one in receipts if one.status in failures]
            if not self.failed:  # there may never be a flush to raise it
                log.warning("%s", Unaccepted(failed))
            self.failed = (self.failed + failed)[:_KEPT]


class BaseWriter:
    """An outcome leaves the buffer only with a receipt, so a failure loses nothing."""

    _unsent: ClassVar[set["BaseWriter"]] = set()
    _exiting: ClassVar[bool] = False

    def __init__(self, mode: Mode, send: Send, capacity: int, patience: float) -> None:
        self._mode, self._send = mode, send
        self._capacity, self._patience = max(capacity, 1), patience
        self._outboxes: dict[int, _Outbox] = {}
        self._closed = False

    def _outbox(self) -> _Outbox:
        """One for each process: after a fork, the parent sends what it had buffered."""
        pid = os.getpid()
        return self._outboxes.get(pid) or self._outboxes.setdefault(pid, _Outbox())

    @property
    def counts(self) -> Counter[Status]:
        """The receipts so far."""
        outbox = self._outbox()
        with outbox.lock:
            return outbox.counts.copy()

    @operation
    async def send(self, id: Id, outcome: Outcome, *, revise: bool = False) -> None:
        """Buffer an outcome. Waits only while the buffer is full, and raises if it stays so."""
        if not isinstance(outcome, float | Real | np.bool_):
            outcome = _sendable("outcome", outcome)
        await self._put(Kind.REVISION if revise else Kind.OUTCOME, id, outcome)

    @operation
    async def retract(self, id: Id) -> None:
        """Buffer a retraction. It follows all that was sent for this event before."""
        await self._put(Kind.RETRACTION, id, "")

    async def _put(self, kind: Kind, id: Id, outcome: Outcome) -> None:
        outbox, entry = self._outbox(), Entry(kind, _sendable("id", id), outcome, time.monotonic())
        while True:
            with outbox.lock:
                if self._closed:
                    raise Refused("the client is closed")
                self._start(outbox)
                if outbox.unsent < self._capacity:
                    outbox.buffer.entries.append(entry)
                    break
                outbox.watchers.append(watcher := self._mode.future())
            await self._progress(watcher)
        if self._exiting:  # nothing will wait for the background any more
            await self._flush()

    async def _flush(self) -> None:
        """Wait until all that was sent so far is committed, and raise for any that failed."""
        outbox = self._outbox()
        with outbox.lock:
            target = outbox.answered + outbox.unsent
        while True:
            with outbox.lock:
                if outbox.answered >= target:
                    failed, outbox.failed = outbox.failed, []
                    break
                self._start(outbox)
                outbox.watchers.append(watcher := self._mode.future())
            await self._progress(watcher)
        if failed:
            raise Unaccepted(failed)

    flush = operation(_flush)

    def _start(self, outbox: _Outbox) -> None:
        if not (outbox.sender and outbox.sender()):
            outbox.turn += 1
            outbox.sender = self._mode.spawn(self._drain(outbox, outbox.turn))
            outbox.given_up = False
            self._unsent.add(self)

    @classmethod
    def _at_exit(cls) -> None:
        """Python waits neither for threads that exit handlers start, nor for tasks left behind."""
        cls._exiting = True
        for writer in list(cls._unsent):
            outbox = writer._outbox()
            if outbox.unsent and not outbox.given_up:
                with suppress(Error, RuntimeError):  # the sender logs the cause
                    writer._mode.complete(writer._flush())
            if outbox.unsent:
                log.error("%d outcomes were never sent, and are lost", outbox.unsent)

    async def _progress(self, watcher: Future) -> None:
        try:
            await self._mode.wait(watcher, 2 * self._patience + 1)
        except Timeout as error:
            raise Timeout(f"the buffered outcomes are still not sent: {error}") from None

    async def _drain(self, outbox: _Outbox, turn: int) -> None:
        try:
            # The main thread stops being alive when the program ends and waits for this one.
            await self._empty(outbox, turn, threading.main_thread().is_alive)
        except asyncio.CancelledError:  # so does `asyncio.run`, for the tasks that it cancels
            await self._empty(outbox, turn, lambda: False)

    async def _empty(self, outbox: _Outbox, turn: int, persist: Callable[[], bool]) -> None:
        while True:
            with outbox.lock:
                if outbox.turn != turn:
                    return
                parts, error = outbox.buffer.batch(), None
            try:
                for part in parts:
                    if part.receipts is None:
                        part.receipts = await self._send(part, self._patience)
            except Exception as failure:
                error = failure
                level = log.error if isinstance(failure, Error) else log.exception
                level("%d outcomes are still buffered: %s", outbox.unsent, failure)
            passing = isinstance(error, Unavailable | Exhausted | Timeout)
            with outbox.lock:
                if outbox.turn != turn:
                    return
                if not error:
                    outbox.take_in(parts)
                going = bool(outbox.unsent) and (not error or (passing and persist()))
                if not going:
                    outbox.sender, outbox.given_up = None, passing
                if not outbox.unsent:
                    self._unsent.discard(self)
                watchers, outbox.watchers = outbox.watchers, []
            settle(watchers, [error] * len(watchers))
            if not going:
                return
            if error:
                await self._mode.sleep(_PAUSE)


atexit.register(BaseWriter._at_exit)


class Writers:
    """Those of one client. One with work left is held by `BaseWriter._unsent`."""

    def __init__(self) -> None:
        self._open: WeakSet[BaseWriter] = WeakSet()
        self._closed = False

    def add(self, writer: BaseWriter) -> None:
        self._open.add(writer)
        writer._closed = self._closed

    async def close(self) -> None:
        """Refuse more outcomes, and flush."""
        self._closed = True
        async with AsyncExitStack() as stack:  # each flush runs, even if one before it fails
            for writer in list(self._open):
                writer._closed = True
                stack.push_async_callback(writer._flush)


def _sendable(what: str, value: Any) -> str:
    """Text that no request could carry is refused now, or it would hold up the whole buffer."""
    given = text(value)
    if len(given) > limits.ID:
        raise InvalidInput(f"{what}: {names.quoted(given)} is longer than {limits.ID} characters")
    try:
        given.encode()
    except UnicodeError as error:
        raise InvalidInput(f"{what}: {error}") from None
    return given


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
