"""Keeping `fork` and gRPC apart.

gRPC pauses its own threads for a fork, but not ours. If one of ours is inside it, the child
inherits locks that nobody will release. So a fork waits for the calls under way, and new ones wait
for the fork.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import grpc

T = TypeVar("T")
_PATIENCE = 1.0  # seconds that a fork waits for a call, before it is interrupted and sent again


class _Gate:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._forks = 0
        self._inside: dict[object, Callable[[], None]] = {}  # how to interrupt each

    def through(self, work: Callable[[], T], interrupt: Callable[[], None]) -> T:
        """Do something in gRPC. If it returns a future, it lasts until that is done."""
        ticket, result = object(), None

        def leave(_: Any = None) -> None:
            with self._changed:
                self._inside.pop(ticket, None)
                if self._forks:
                    self._changed.notify_all()

        try:
            with self._changed:
                while self._forks:
                    self._changed.wait()
                self._inside[ticket] = interrupt
            result = work()
            return result
        finally:
            if when_done := getattr(result, "add_done_callback", None):
                when_done(leave)
            else:
                leave()

    def close(self) -> None:
        with self._changed:
            self._forks += 1
        for _ in range(5):  # bounded, since a signal handler may fork inside a call
            with self._changed:
                if self._changed.wait_for(lambda: not self._inside, _PATIENCE):
                    return
                slow = set(self._inside.values())
            for interrupt in slow:
                interrupt()

    def open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


gate = _Gate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gate.close, after_in_parent=gate.open, after_in_child=gate.reset)


@cache
def keep_grpc_running() -> grpc.Channel:
    """A channel that never connects and is never closed.

    When its last channel closes, gRPC shuts down on a thread of its own. A fork at that moment
    leaves the child, and at times the parent, waiting for a lock that nobody will release.
    """
    return grpc.insecure_channel("unused.invalid")
