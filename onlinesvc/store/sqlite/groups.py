"""Group commit: the writes that wait together share one transaction, and so one sync."""

import threading
from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Job(Generic[T]):
    """One atomic write. It may decline, by `Conflict` or `AlreadyExists`, before it writes."""

    result: T

    def __init__(self, work: Callable[[Connection], T], frees_room: bool) -> None:
        self.work, self.frees_room = work, frees_room
        self.error: BaseException | None = None
        self.done = False
        self.wake = threading.Lock()
        self.wake.acquire()

    def outcome(self) -> T | Exception:
        if self.error is None:
            return self.result
        if not isinstance(self.error, Exception):
            raise self.error
        return self.error


class Groups:
    """One of the waiting threads leads: it runs the jobs of all, then wakes the next leader."""

    def __init__(self, using: threading.Lock, settle: Callable[[list[Job[Any]]], None]) -> None:
        """`settle` runs under the lock `using`, and gives each job its result or error."""
        self._using, self._settle = using, settle
        self._queueing = threading.Lock()  # guards the two below
        self._jobs: list[Job[Any]] = []
        self._led = False

    def run(self, jobs: Sequence[Job[T]]) -> list[T | Exception]:
        if not jobs:
            return []
        with self._queueing:
            self._jobs += jobs
            follows, self._led = self._led, True
        if follows:
            jobs[0].wake.acquire()
        if not jobs[0].done:
            self._lead()
        return [job.outcome() for job in jobs]

    def _lead(self) -> None:
        with self._using:
            with self._queueing:
                jobs, self._jobs = self._jobs, []
            self._settle(jobs)
        with self._queueing:
            self._led = bool(self._jobs)
            if self._led:
                self._jobs[0].wake.release()
        for job in jobs:
            job.done = True
            job.wake.release()
