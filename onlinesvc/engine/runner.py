"""Loaded models, and calling them under a deadline. One runner serves all of a server's pools."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import experts

_CACHE_BYTES = 512 << 20  # of model files and snapshots


class Model(NamedTuple):
    """An expert is wholly given by these, so a loaded one can never be out of date."""

    reference: str
    classes: tuple[str, ...]
    snapshot: bytes = b""  # of one that learns, once it has


Call = Callable[[Any], Any]


class Done(NamedTuple):
    result: Any  # or the exception
    snapshot: bytes  # after the call


class Runner:
    def __init__(self, fetch: Callable[[str], bytes]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._loaded: OrderedDict[Model, tuple[experts.Expert, int]] = OrderedDict()
        self._size = 0
        self._overdue: dict[tuple[str, str], SimpleQueue[Done]] = {}
        self._idle: list[SimpleQueue[Callable[[], None]]] = []

    def run(
        self, pool: str, calls: Sequence[tuple[Model, Call]], seconds: float, teaching: bool
    ) -> list[Done]:
        """Call the models at once, each on its own thread. Loading is outside the deadline."""
        answers: list[SimpleQueue[Done]] = [SimpleQueue() for _ in calls]
        for (model, call), answer in zip(calls, answers, strict=True):
            try:
                if not teaching:
                    self._check_idle(pool, model)
                self._start(partial(self._call, model, call, teaching, *self._take(model), answer))
            except (experts.ModelError, TimeoutError) as error:
                answer.put(Done(error, model.snapshot))
        deadline, done = time.monotonic() + seconds, []
        for (model, _), answer in zip(calls, answers, strict=True):
            try:
                done.append(answer.get(timeout=max(deadline - time.monotonic(), 0)))
            except Empty:
                self._overdue[pool, model.reference] = answer
                done.append(Done(TimeoutError(f"no answer in {seconds:g} s"), model.snapshot))
        return done

    def _check_idle(self, pool: str, model: Model) -> None:
        """A thread cannot be stopped, so a model that hangs is not given another."""
        if overdue := self._overdue.get((pool, model.reference)):
            if overdue.empty():
                raise TimeoutError("it is still busy with an earlier batch")
            del self._overdue[pool, model.reference]

    def _take(self, model: Model) -> tuple[experts.Expert, int]:
        with self._lock:
            if found := self._loaded.get(model):
                self._loaded.move_to_end(model)
                if hasattr(found[0], "snapshot"):  # one with state serves one thread at a time
                    self._size -= self._loaded.pop(model)[1]
                return found
        data = self._fetch(model.reference)
        expert = experts.load(data, model.classes)
        if model.snapshot and isinstance(expert, experts.Learning):
            expert.restore(model.snapshot)
        return expert, len(data)

    def _call(
        self,
        model: Model,
        call: Call,
        teaching: bool,
        expert: Any,
        size: int,
        answer: "SimpleQueue[Done]",
    ) -> None:
        changes = hasattr(expert, "snapshot") and (teaching or expert.changes_on_see)
        try:
            result = call(expert)
            if changes:
                model = model._replace(snapshot=expert.snapshot())
        except Exception as error:
            result = error
        if not (changes and isinstance(result, Exception)):  # or it may be half changed
            self._keep(model, expert, max(size, len(model.snapshot)))
        answer.put(Done(result, model.snapshot))

    def _keep(self, model: Model, expert: experts.Expert, size: int) -> None:
        with self._lock:
            if model not in self._loaded:
                self._loaded[model] = expert, size
                self._size += size
            while self._size > _CACHE_BYTES and len(self._loaded) > 1:
                self._size -= self._loaded.popitem(last=False)[1][1]

    def _start(self, work: Callable[[], None]) -> None:
        """Daemon threads, unlike an executor's, let the server stop while a model hangs."""
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="expert", daemon=True).start()
        inbox.put(work)

    def _work(self, inbox: "SimpleQueue[Callable[[], None]]") -> None:
        while True:
            inbox.get()()
            with self._lock:
                self._idle.append(inbox)
