"""Knowing that the server is down, and finding out in the background when it is back."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple
from weakref import WeakSet

from onlinesvc.client.modes import run
from onlinesvc.client.standby import Call, Standby
from onlinesvc.errors import Error, Refused, Timeout, Unavailable
from onlinesvc.v1 import service_pb2 as pb

PATIENCE = 2.0  # seconds for a call that nobody waits for
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0  # between probes
_TICK = 0.1
_PER_NUMBER = 2e-7  # seconds to blend one, about twice what was measured


class Unsent(Unavailable):
    """The request never left this process."""


class Hurry(NamedTuple):
    """The timeout of a caller who has a fallback. All of its requests share one deadline."""

    begun: float
    seconds: float

    @property
    def deadline(self) -> float:
        return self.begun + self.seconds

    @classmethod
    def within(cls, timeout: float) -> "Hurry":
        """Some of the time is kept back, to make the fallback in."""
        seconds = timeout - min(max(timeout / 10, 0.01), timeout / 2, 1.0)
        return cls(time.monotonic(), seconds)

    def for_batch(self, numbers: int) -> "Hurry":
        """The fallback of a large batch takes longer to make."""
        return self._replace(seconds=max(self.seconds - numbers * _PER_NUMBER, self.seconds / 2))


Limit = float | Hurry | None
Send = Callable[[str, Any, float, bool], Coroutine[Any, Any, Any]]  # as `Link.call_by`


class Monitor:
    """One process's view of the server. Its thread lasts while there is something to do."""

    _all: ClassVar[WeakSet["Monitor"]] = WeakSet()

    def __init__(
        self,
        send: Send,
        standbys: dict[str, Standby],
    ) -> None:
        self.heard = 0.0  # when the last reply came
        self._send, self._standbys, self._pid = send, standbys, os.getpid()
        self._down = ""  # the cause
        self._wanted = 0.0  # seconds that the most patient caller of this outage would wait
        self._pause = 0.0  # it stays long while the server answers probes, but no callers
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._all.add(self)

    @contextmanager
    def guard(self, hurry: Hurry) -> Iterator[None]:
        """Refuse a call at once if the server is down, and learn from one that finds it so."""
        if cause := self._down:
            self._wanted = max(self._wanted, hurry.seconds)
            self.wake()
            raise Unsent(cause)
        if time.monotonic() >= hurry.deadline:
            raise Unsent("the deadline passed")
        try:
            yield
        except (Unavailable, Timeout) as error:
            # While other calls are answered, the trouble is with this pool or this request.
            if self.heard < (hurry.begun + time.monotonic()) / 2:
                self._down, self._wanted = str(error) or "no answer", hurry.seconds
                self.wake()
            raise
        self._pause = 0.0

    def wake(self) -> None:
        with self._lock:
            if not ((self._thread and self._thread.is_alive()) or self._stopped.is_set()):
                thread = threading.Thread(target=self._watch, name="onlinesvc", daemon=True)
                with suppress(RuntimeError):  # Python is shutting down
                    thread.start()
                    self._thread = thread

    def stop(self) -> None:
        self._stopped.set()

    async def leave(self, call: Call) -> None:
        """The last chance to retract. A server that is down is tried only if it may have drawn."""
        for standby in list(self._standbys.values()):
            if standby.in_doubt or not self._down:
                await standby.leave(call)

    def _watch(self) -> None:
        while not self._stopped.wait(self._pause if self._down else 0):
            if self._down and not self._probe():
                continue
            for standby in list(self._standbys.values()):
                if standby.due <= time.monotonic() and not self._stopped.is_set():
                    run(standby.attend(self._call, refresh=not self._down))
            with self._lock:
                if not (self._down or any(one.has_work for one in list(self._standbys.values()))):
                    self._thread = None
                    return
            if not self._down:
                self._stopped.wait(_TICK)

    def _probe(self) -> bool:
        """Whether the server may be there. It is up once it reads its store in a caller's time."""
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        try:
            deadline = time.monotonic() + min(self._wanted, PATIENCE)
            run(self._send("ListPools", pb.Empty(), deadline, True))
        except (Unavailable, Timeout) as error:
            return isinstance(error, Timeout)
        except Error:  # a refusal is an answer too
            pass
        self._down = ""
        return True

    async def _call(self, method: str, request: Any, hurried: bool = True) -> Any:
        try:
            return await self._send(method, request, time.monotonic() + PATIENCE, hurried)
        except Refused as error:
            if self._stopped.is_set():  # the client was closed meanwhile, which needs no warning
                raise Unsent(str(error)) from None
            raise

    @classmethod
    def _at_exit(cls) -> None:
        """No thread may be inside gRPC when Python ends."""
        mine = [monitor for monitor in cls._all if monitor._pid == os.getpid()]
        for monitor in mine:
            closed = monitor._stopped.is_set()
            monitor.stop()
            if thread := monitor._thread:
                thread.join(2 * PATIENCE)
            if not closed:
                run(monitor.leave(partial(monitor._call, hurried=False)))


atexit.register(Monitor._at_exit)
