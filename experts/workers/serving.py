"""Inside a worker: one model, and one call at a time."""

import os
import pickle
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from experts import trial
from experts.hosts import Hosts
from experts.loading import load
from experts.protocol import FeatureError, Floats, Learning
from experts.workers import messages
from experts.workers.messages import LENGTH, About, Lesson, Packed

_NICENESS = 10  # of a worker that learns


class Calls:
    """What the parent may ask for."""

    def __init__(self, own_process: bool) -> None:
        self._own_process = own_process
        self._expert: Any = None

    def begin(self, path: list[str], memory: int, in_background: bool) -> None:
        if self._own_process:
            sys.path[:] = path
            os.nice(_NICENESS * in_background)
        if self._own_process and sys.platform == "linux":
            import resource

            # Or a worker that wakes would take the core of the server that has just woken it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            # Workers that are each within their limit may together pass a container's.
            with suppress(OSError):  # /proc is read-only
                Path("/proc/self/oom_score_adj").write_text("1000")  # killed before the server
            with suppress(ValueError):  # a lower limit is already in force
                resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    def examine(self, data: bytes, hosts: Hosts) -> dict[str, Any]:
        return trial.examine(data, hosts)

    def load(self, data: bytes, classes: Sequence[str], hosts: Hosts) -> About:
        self._model = data, classes, hosts
        self._expert = expert = load(*self._model)
        learns = isinstance(expert, Learning)
        sees = learns and self._expert.changes_on_see
        return About(expert.output, expert.classes, sees, getattr(expert, "supervised", learns))

    def restore(self, snapshot: bytes) -> None:
        """An empty snapshot is the state that has seen nothing."""
        if snapshot:
            self._expert.restore(snapshot)
        else:
            self._expert = load(*self._model)

    def advise(self, *features: Any) -> tuple[bytes, tuple[int, ...], bool]:
        """Doubles, their shape, and whether it is a learner that has learned nothing."""
        ask = getattr(self._expert, "see", self._expert.advise)
        advice = np.asarray(ask(Packed(*features).unpack()), np.float64)
        return advice.tobytes(), advice.shape, self._untaught()

    def learn(self, lessons: Sequence[Lesson], cpu_seconds: float) -> bytes:
        """Returns the new snapshot."""
        self._limit_cpu(cpu_seconds)
        for lesson in lessons:
            with suppress(FeatureError):  # it was counted as failing when these rows were served
                self._go_through(lesson, advising=self._expert.changes_on_see)
        return self._finish()

    def rehearse(self, lesson: Lesson, cpu_seconds: float) -> tuple[tuple[Floats, bool], bytes]:
        """Returns its advice on the way, whether it began untaught, and the new snapshot."""
        self._limit_cpu(cpu_seconds)
        untaught = self._untaught()
        return (np.concatenate(self._go_through(lesson, advising=True)), untaught), self._finish()

    def _untaught(self) -> bool:
        return getattr(self._expert, "untaught", False)

    def _go_through(self, lesson: Lesson, advising: bool) -> list[Floats]:
        columns, outcomes, advice = lesson.features.unpack(), lesson.outcomes, []
        ends = lesson.rounds if advising else None
        for span in pairwise([0, *(ends or [sys.maxsize])]):
            part = {name: column[slice(*span)] for name, column in columns.items()}
            if ends:
                advice.append(np.asarray(self._expert.see(part), np.float64))
            if outcomes is not None:
                told = outcomes[slice(*span)]
                if (known := told.astype(bool) if told.dtype == object else told == told).any():
                    self._expert.learn({name: part[name][known] for name in part}, told[known])
        return advice

    def _finish(self) -> bytes:
        snapshot: bytes = self._expert.snapshot()
        self._limit_cpu(0)
        return snapshot

    def _limit_cpu(self, seconds: float) -> None:
        """Unlike time on the clock, it is not used up on a busy machine. The signal is fatal."""
        if self._own_process:
            signal.setitimer(signal.ITIMER_PROF, min(seconds, 1e8))


def serve(channel: socket.socket, own_process: bool) -> None:
    calls = Calls(own_process)
    with channel, channel.makefile("rb") as requests, suppress(OSError):
        while header := requests.read(LENGTH.size):
            reply: tuple[type[Exception] | None, Any]
            try:
                name, arguments = pickle.loads(requests.read(*LENGTH.unpack(header)))
                reply = None, getattr(calls, name)(*arguments)
            except Exception as error:
                reply = _reported(error)
            channel.sendall(messages.frame(reply))
            if reply[0] is MemoryError:
                return


def _reported(error: Exception) -> tuple[type[Exception], str]:
    """As a class that the parent knows, since it imports no model's library."""
    found = error.__cause__ if isinstance(error.__cause__, MemoryError) else error
    for known in messages.ERRORS:
        if isinstance(found, known):
            return known, str(error)
    return messages.Raised, f"{type(error).__name__}: {error}"
