"""A stream for each space, which other programs append to and servers drain."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    id: str
    time: float  # when it was added, by the store's clock, in seconds since the epoch
    fields: dict[bytes, bytes]


class Inbox(Protocol):
    """Delivers each entry at least once: it stays in its stream until someone finishes it."""

    def ready(self, spaces: Sequence[str], timeout: float) -> list[str]:
        """Those of `spaces` that have entries, waiting up to `timeout` seconds for any."""

    def take(self, space: str, count: int) -> list[Entry]:
        """Up to `count` entries: first those taken a few seconds ago and never finished."""

    def finish(self, space: str, entries: Sequence[Entry], dead: Mapping[str, str]) -> None:
        """Remove `entries`, moving those whose ids are in `dead` to the dead letters, at once.

        `dead` gives the cause for each. This works when the store is full.
        """

    def backlog(self, space: str) -> tuple[int, float | None]:
        """How many entries are unfinished, and the time of the oldest."""
