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
from onlinesvc.client.modes import Awaiting, Blocking, Future, Mode, Running, operation, settle
from onlinesvc.client.results import Receipt, Receipts, Status
from onlinesvc.client.values import Id, Outcome, text
from onlinesvc.errors import Error, Exhausted, InvalidInput, Refused, Timeout, Unavailable

log = logging.getLogger("onlinesvc")
Send = Callable[[list[Id], list[Outcome], list[float], float], Awaitable[Receipts]]
_FAILURES = (Status.INVALID, Status.CONFLICT)
_KEPT = 1_000  # failed receipts
_BATCH = 20_000
_PAUSE = 0.5  # seconds after a failure


class Unaccepted(InvalidInput):
    """Outcomes that a writer sent were INVALID or in CONFLICT. `receipts` has the first 1,000."""

    def __init__(self, receipts: list[Receipt]) -> None:
        super().__init__(receipts)
        self.receipts = receipts

    def __str__(self) -> str:
        first = self.receipts[0]
        cause = first.cause or f"event {names.quoted(first.id)} has another outcome already"
        return f"some outcomes were not accepted; the first: {cause}"


@dataclass
class _Buffer:
    lock: threading.Lock = field(default_factory=threading.Lock)
    ids: list[Id] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    times: list[float] = field(default_factory=list)  # when each was given, by the monotonic clock
    answered: int = 0
    sender: Running | None = None
    turn: int = 0  # of the sender, since one that its loop left behind may wake again
    given_up: bool = False  # on a server that stayed away as the program or its loop ended
    watchers: list[Future] = field(default_factory=list)
    failed: list[Receipt] = field(default_factory=list)
    counts: Counter[Status] = field(default_factory=Counter)

    def take_in(self, receipts: Receipts) -> None:
        del self.ids[: len(receipts)], self.outcomes[: len(receipts)], self.times[: len(receipts)]
        self.answered += len(receipts)
        self.counts += receipts.counts
        if any(receipts.counts[status] for status in _FAILURES):
            failed = [one for one in receipts if one.status in _FAILURES]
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
        self._buffers: dict[int, _Buffer] = {}
        self._closed = False

    def _buffer(self) -> _Buffer:
        """One for each process: after a fork, the parent sends what it had buffered."""
        pid = os.getpid()
        return self._buffers.get(pid) or self._buffers.setdefault(pid, _Buffer())

    @property
    def counts(self) -> Counter[Status]:
        """The receipts so far."""
        buffer = self._buffer()
        with buffer.lock:
            return buffer.counts.copy()

    @operation
    async def send(self, id: Id, outcome: Outcome) -> None:
        """Buffer an outcome. Waits only while the buffer is full, and raises if it stays so."""
        buffer, id = self._buffer(), _sendable("id", id)
        given = time.monotonic()
        if not isinstance(outcome, float | Real | np.bool_):
            outcome = _sendable("outcome", outcome)
        while True:
            with buffer.lock:
                if self._closed:
                    raise Refused("the client is closed")
                self._start(buffer)
                if len(buffer.ids) < self._capacity:
                    buffer.ids.append(id)
                    buffer.outcomes.append(outcome)
                    buffer.times.append(given)
                    break
                buffer.watchers.append(watcher := self._mode.future())
            await self._progress(watcher)
        if self._exiting:  # nothing will wait for the background any more
            await self._flush()

    async def _flush(self) -> None:
        """Wait until all that was sent so far is committed, and raise for any that failed."""
        buffer = self._buffer()
        with buffer.lock:
            target = buffer.answered + len(buffer.ids)
        while True:
            with buffer.lock:
                if buffer.answered >= target:
                    failed, buffer.failed = buffer.failed, []
                    break
                self._start(buffer)
                buffer.watchers.append(watcher := self._mode.future())
            await self._progress(watcher)
        if failed:
            raise Unaccepted(failed)

    flush = operation(_flush)

    def _start(self, buffer: _Buffer) -> None:
        if not (buffer.sender and buffer.sender()):
            buffer.turn += 1
            buffer.sender = self._mode.spawn(self._drain(buffer, buffer.turn))
            buffer.given_up = False
            self._unsent.add(self)

    @classmethod
    def _at_exit(cls) -> None:
        """Python waits neither for threads that exit handlers start, nor for tasks left behind."""
        cls._exiting = True
        for writer in list(cls._unsent):
            buffer = writer._buffer()
            if buffer.ids and not buffer.given_up:
                with suppress(Error, RuntimeError):  # the sender logs the cause
                    writer._mode.complete(writer._flush())
            if buffer.ids:
                log.error("%d outcomes were never sent, and are lost", len(buffer.ids))

    async def _progress(self, watcher: Future) -> None:
        try:
            await self._mode.wait(watcher, 2 * self._patience + 1)
        except TimeoutError:
            raise Timeout("the buffered outcomes are still not sent") from None

    async def _drain(self, buffer: _Buffer, turn: int) -> None:
        try:
            # The main thread stops being alive when the program ends and waits for this one.
            await self._empty(buffer, turn, threading.main_thread().is_alive)
        except asyncio.CancelledError:  # so does `asyncio.run`, for the tasks that it cancels
            await self._empty(buffer, turn, lambda: False)

    async def _empty(self, buffer: _Buffer, turn: int, persist: Callable[[], bool]) -> None:
        while True:
            with buffer.lock:
                if buffer.turn != turn:
                    return
                batch = buffer.ids[:_BATCH], buffer.outcomes[:_BATCH], buffer.times[:_BATCH]
            try:
                receipts, error = await self._send(*batch, self._patience), None
            except Exception as failure:
                receipts, error = Receipts([], []), failure
                level = log.error if isinstance(failure, Error) else log.exception
                level("%d outcomes are still buffered: %s", len(buffer.ids), failure)
            passing = isinstance(error, Unavailable | Exhausted | Timeout)
            with buffer.lock:
                if buffer.turn != turn:
                    return
                buffer.take_in(receipts)
                going = bool(buffer.ids) and (not error or (passing and persist()))
                if not going:
                    buffer.sender, buffer.given_up = None, passing
                if not buffer.ids:
                    self._unsent.discard(self)
                watchers, buffer.watchers = buffer.watchers, []
            for watcher in watchers:
                settle(watcher, error)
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
