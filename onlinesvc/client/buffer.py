"""What a writer holds, and the requests in which it may go."""

import math
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from onlinesvc.client.results import Receipts
from onlinesvc.client.values import Outcome
from onlinesvc.identity import canonical

_BATCH = 20_000
_STEP = 200  # entries whose ids are spelled at once


class Kind(IntEnum):
    """In the order in which a batch sends them."""

    OUTCOME = 0
    REVISION = 1
    RETRACTION = 2


class Entry(NamedTuple):
    kind: Kind
    id: str
    outcome: Outcome
    given: float  # when, by the monotonic clock


@dataclass
class Part:
    """One request. Every try has the same rows and name, by which the pool knows a retry."""

    kind: Kind
    entries: list[Entry]
    name: str = field(default_factory=lambda: secrets.token_hex(12))
    receipts: Receipts | None = None


class Buffer:
    """Entries in the order given. Those at the front are the batch that is being sent."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._parts: list[Part] = []
        self._corrected: dict[str, float] = {}  # by id: when its last correction was answered

    def batch(self) -> list[Part]:
        """The same until `finish`. A part that has its receipts must not go again."""
        if not self._parts:
            entries = self._front()
            parts = (Part(kind, [one for one in entries if one.kind is kind]) for kind in Kind)
            self._parts = [part for part in parts if part.entries]
        return self._parts

    def finish(self) -> int:
        """Drop the batch, and say how many entries it had."""
        parts, self._parts = self._parts, []
        del self.entries[: (count := sum(len(part.entries) for part in parts))]
        corrected = _ids(one for part in parts if part.kind for one in part.entries)
        self._corrected |= dict.fromkeys(corrected, now := time.monotonic())
        oldest = self.entries[0].given if self.entries else now
        self._corrected = {id_: at for id_, at in self._corrected.items() if at > oldest}
        return count

    def _front(self) -> list[Entry]:
        """The entries up to the first that follows a correction of its own event."""
        if not any(entry.kind for entry in islice(self.entries, _BATCH)):
            return self.entries[:_BATCH]
        front: list[Entry] = []
        corrected = set()
        for start in range(0, min(len(self.entries), _BATCH), _STEP):
            entries = self.entries[start : start + _STEP]
            for id_, entry in zip(_ids(entries), entries, strict=True):
                if id_ in corrected:
                    return front
                if entry.kind:
                    corrected.add(id_)
                    # The pool may have dated the one before it as late as its answer.
                    if (answered := self._corrected.get(id_, -math.inf)) > entry.given:
                        entry = entry._replace(given=answered)
                front.append(entry)
        return front


def _ids(entries: Iterable[Entry]) -> list[str]:
    return canonical([entry.id for entry in entries])
