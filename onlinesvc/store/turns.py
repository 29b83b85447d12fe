"""Waiting for a turn, the same way on every store.

A store keeps a queue of tokens for each space. The first has the turn until it leaves or `LENGTH`
seconds pass, and only a commit that shows that token succeeds meanwhile.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from onlinesvc.errors import Error

LENGTH = 2.0  # seconds: also the longest that a writer's death holds up the others
_POLL = 0.002


def new_token() -> str:
    """Names a version, a turn or a dump. A counter would repeat after a restore or failover."""
    return secrets.token_hex(12)


class Turns(threading.local):
    """The turns that the calling thread holds."""

    def __init__(self, queue: Callable[[str, str, bool], bool]) -> None:
        """`queue(space, token, wanted)` joins or leaves, and says whether the token is first."""
        self._queue = queue
        self._held: dict[str, str] = {}

    def token(self, space: str) -> str:
        return self._held.get(space, "")

    @contextmanager
    def take(self, space: str) -> Iterator[None]:
        token = new_token()
        try:
            while not self._queue(space, token, True):
                time.sleep(_POLL)
            self._held[space] = token
            yield
        finally:
            self._held.pop(space, None)
            with suppress(Error):  # the turn expires anyway, and the commit's result must stand
                self._queue(space, token, False)
