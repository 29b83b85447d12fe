"""Waiting for a turn, the same way on every store.

A store keeps a queue of tokens for each space. The first has the turn until it leaves or `LENGTH`
seconds pass with no renewal, and only a commit that shows that token succeeds meanwhile.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from onlinesvc.errors import Error
from onlinesvc.store.contract import Commit, Snapshot

LENGTH = 2.0  # seconds: also the longest that a writer's death holds up the others
_RENEWALS = 120  # each a quarter of a length after the last
_POLLS = 0.0002, 0.002  # the least and the most seconds between them


def new_token() -> str:
    """Names a version, a turn or a dump. A counter would repeat after a restore or failover."""
    return os.urandom(12).hex()


class Queue(NamedTuple):
    """Who waits for one space. Redis runs the same steps in scripts/shared.lua."""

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
        # A turn that has only just begun is not renewed, which would cost a sync.
        renews = tokens[:1] == [token] and ends - now < LENGTH * 7 / 8
        if tokens and (tokens[0] != self.first or now >= ends or renews):
            ends = now + LENGTH
        return Queue(" ".join(tokens), ends)


class Turn(NamedTuple):
    token: str = ""
    once: bool = False  # a commit ends it


_NONE = Turn()


class Turns(threading.local):
    """The turns that the calling thread holds."""

    def __init__(self, queue: Callable[[str, str, bool], Snapshot | None]) -> None:
        """`queue(space, token, wanted)` joins or leaves. It gives a snapshot to who is first."""
        self._queue = queue
        self._held: dict[str, Turn] = {}

    def held(self, space: str) -> Turn:
        return self._held.get(space, _NONE)

    def note(self, commits: Sequence[Commit], results: Sequence[Snapshot | Exception]) -> None:
        """Forget the turns that these commits have ended."""
        if self._held:
            for commit, result in zip(commits, results, strict=True):
                if self.held(commit.space).once and isinstance(result, Snapshot):
                    del self._held[commit.space]

    @contextmanager
    def take(self, space: str, renew: bool, once: bool) -> Iterator[Snapshot]:
        token, start = new_token(), time.monotonic()
        self._held[space] = Turn(token, once and not renew)  # a renewal would join the queue again
        try:
            while not (granted := self._queue(space, token, True)):
                time.sleep(min(max(_POLLS[0], (time.monotonic() - start) / 16), _POLLS[1]))
            if renew:
                with self._renewing(space, token):
                    yield granted
            else:
                yield granted
        finally:
            if self._held.pop(space, None):
                with suppress(Error):  # the turn expires anyway, and a commit's result must stand
                    self._queue(space, token, False)

    @contextmanager
    def _renewing(self, space: str, token: str) -> Iterator[None]:
        def renew() -> None:
            with suppress(Error):
                for _ in range(_RENEWALS):
                    if done.wait(LENGTH / 4) or not self._queue(space, token, True):
                        return

        done, renewer = threading.Event(), threading.Thread(target=renew)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()  # or it might join the queue again after the token has left
