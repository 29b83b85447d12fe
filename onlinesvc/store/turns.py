"""Waiting for a turn, the same way on every store.

A store keeps a queue of tokens for each space. The first has the turn until it leaves or `LENGTH`
seconds pass since it last asked, and only a commit that shows that token succeeds meanwhile.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from onlinesvc.errors import Error

LENGTH = 2.0  # seconds: also the longest that a writer's death holds up the others
_RENEWALS = 120  # each a quarter of a length after the last
_POLL = 0.002


def new_token() -> str:
    """Names a version, a turn or a dump. A counter would repeat after a restore or failover."""
    return secrets.token_hex(12)


class Queue(NamedTuple):
    """Who waits for one space. Redis runs the same steps in scripts/turn.lua."""

    tokens: str = ""  # with spaces between
    ends: float = 0.0  # when the turn of the first does

    @property
    def first(self) -> str:
        return self.tokens.partition(" ")[0]

    def admits(self, token: str, now: float) -> bool:
        return not self.tokens or now >= self.ends or self.first == token

    def after(self, token: str, wanted: bool, now: float) -> "Queue":
        """The queue once `token` has joined it, renewed its turn, or left."""
        tokens, ends = self.tokens.split(), self.ends
        if now >= ends:
            tokens = tokens[1:] if now < ends + LENGTH else []  # or nobody waits any more
        if not wanted:
            tokens = [other for other in tokens if other != token]
        elif token not in tokens:
            tokens.append(token)
        if tokens and (tokens[0] != self.first or now >= ends or tokens[0] == token):
            ends = now + LENGTH
        return Queue(" ".join(tokens), ends)


class Turns(threading.local):
    """The turns that the calling thread holds."""

    def __init__(self, queue: Callable[[str, str, bool], bool]) -> None:
        """`queue(space, token, wanted)` joins or leaves, and says whether the token is first."""
        self._queue = queue
        self._held: dict[str, str] = {}

    def token(self, space: str) -> str:
        return self._held.get(space, "")

    @contextmanager
    def take(self, space: str, renew: bool) -> Iterator[None]:
        token, done = new_token(), threading.Event()
        renewer = threading.Thread(target=self._renew, args=(space, token, done)) if renew else None
        try:
            while not self._queue(space, token, True):
                time.sleep(_POLL)
            self._held[space] = token
            if renewer:
                renewer.start()
            yield
        finally:
            done.set()
            if renewer and renewer.is_alive():
                renewer.join()  # or it might queue again after the token has left
            self._held.pop(space, None)
            with suppress(Error):  # the turn expires anyway, and the commit's result must stand
                self._queue(space, token, False)

    def _renew(self, space: str, token: str, done: threading.Event) -> None:
        with suppress(Error):
            for _ in range(_RENEWALS):
                if done.wait(LENGTH / 4) or not self._queue(space, token, True):
                    return
