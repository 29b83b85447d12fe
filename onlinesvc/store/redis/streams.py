"""The inbox on Redis Streams."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from onlinesvc.errors import Unavailable
from onlinesvc.store.inbox import Entry
from onlinesvc.store.redis.keys import keys
from onlinesvc.store.redis.link import Link

ABANDONED = 3.0  # seconds after which an unfinished entry is delivered again
DEAD_LETTERS = 10_000  # the newest are kept

# Every server uses one consumer name: entries are taken over by age, and no dead name piles up.
_GROUP, _CONSUMER = "onlinesvc", "server"
_POLL = 0.05
_REST = 0.25


class Streams:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._resting: dict[str, float] = {}  # until when; their entries are with other servers

    def ready(self, spaces: Sequence[str], timeout: float) -> list[str]:
        """Polls, since a blocking read cannot span the slots of a cluster."""
        deadline = time.monotonic() + timeout
        while True:
            now, spent = time.monotonic(), time.thread_time()
            self._resting = {name: end for name, end in self._resting.copy().items() if end > now}
            awake = [space for space in spaces if space not in self._resting]
            streams = [keys(space).feedback for space in awake]
            lengths = self._link.each([(stream, ("XLEN", stream)) for stream in streams])
            found = [
                space
                for space, length in zip(awake, lengths, strict=True)
                if length and isinstance(length, int)  # not a key that someone gave another type
            ]
            if not found and (down := [one for one in lengths if isinstance(one, Unavailable)]):
                raise down[0]
            left = deadline - time.monotonic()
            if found or left <= 0:
                return found
            # However many streams there are, looking at them takes a fiftieth of the time.
            pause = max(_POLL, 50 * (time.thread_time() - spent))
            time.sleep(min(left, pause))
            if pause >= left:
                return []

    def take(self, space: str, count: int) -> list[Entry]:
        taken = self._take(keys(space).feedback, count)
        if not taken:
            self._resting[space] = time.monotonic() + _REST
        return [
            Entry(name.decode(), _time(name), dict(zip(flat[::2], flat[1::2], strict=True)))
            for name, flat in taken
        ]

    def finish(self, space: str, entries: Sequence[Entry], dead: Mapping[str, str]) -> None:
        its = keys(space)
        streams = [its.feedback, its.dead] if dead else [its.feedback]
        names = json.dumps([entry.id for entry in entries])
        self._link.run("finish", streams, _GROUP, names, json.dumps([*dead.items()]), DEAD_LETTERS)

    def backlog(self, space: str) -> tuple[int, float | None]:
        stream = keys(space).feedback
        length, oldest = self._link.together(
            stream, ("XLEN", stream), ("XRANGE", stream, "-", "+", "COUNT", 1)
        )
        return (max(length, 1), _time(oldest[0][0])) if oldest else (0, None)

    def _take(self, stream: str, count: int) -> list[Any]:
        member, idle = (_GROUP, _CONSUMER), int(ABANDONED * 1000)
        taken: list[Any] | None = self._link.run("claim", [stream], *member, idle, count)
        if taken is None:
            return []
        if room := count - len(taken):
            read = ("XREADGROUP", "GROUP", *member, "COUNT", room, "STREAMS", stream, ">")
            for _, fresh in self._link.call(stream, *read) or ():
                taken += fresh
        return taken


def _time(entry: bytes) -> float:
    return int(entry.partition(b"-")[0]) / 1000
