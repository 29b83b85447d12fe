"""How far an earlier load of the same history got."""

import hashlib
import itertools
import zlib
from typing import Any

import numpy as np

from onlinesvc import identity
from onlinesvc.analysis.backtest.history import History
from onlinesvc.analysis.backtest.loading.overlap import coarse
from onlinesvc.client.pool import Pool
from onlinesvc.core.types import Floats, Ints


class Position:
    """How many of a history's first events a pool has had from an earlier load.

    A mark is "events:answered:digest". The digest covers the events' ids, or their advice if they
    have none, and the outcomes up to the first open row, since later ones may yet be filled in.
    """

    def __init__(self, pool: Pool, history: History, ids: list[str]) -> None:
        content = coarse(_content(history)).astype("<i8")
        self._outcomes, self._events = content[:, :1].copy(), content[:, 1:].copy()
        if ids:
            hashes = [zlib.crc32(one.encode()) for one in identity.canonical(ids)]
            self._events = np.array(hashes, "<i8")
        self._answered = int(np.append(np.isnan(history.outcomes), True).argmax())
        first = _digest(self._events[:1])[:16]
        for attempt in itertools.count():  # other histories may start with the same event
            self.source = f"replay-{first}.{attempt}"
            self._offset, mark = pool.position(self.source)
            self._digests, self._hashed = (hashlib.sha256(), hashlib.sha256()), (0, 0)
            if not self._offset:
                self.loaded = _loaded_by_release_0_1(pool, history)
                return
            self.loaded, answered = map(int, mark.split(":")[:2] if mark else (0, 0))
            if self.loaded <= len(history.rows) and mark == self._mark(self.loaded, answered):
                return

    def advance(self, stop: int, count: int) -> dict[str, Any]:
        """The arguments with which `observe` of so many events takes the position to `stop`."""
        self._offset += count
        mark = self._mark(stop, min(stop, self._answered))
        return {"source": self.source, "offset": self._offset - count, "mark": mark}

    def _mark(self, events: int, answered: int) -> str:
        self._digests[0].update(self._events[self._hashed[0] : events].tobytes())
        self._digests[1].update(self._outcomes[self._hashed[1] : answered].tobytes())
        self._hashed = events, answered
        return f"{events}:{answered}:" + "".join(one.hexdigest()[:32] for one in self._digests)


def _loaded_by_release_0_1(pool: Pool, history: History) -> int:
    """Its positions count answered events, and are named by the content of the first 1 to 64."""
    answered = np.flatnonzero(~np.isnan(history.outcomes))
    content = coarse(_content(history)[answered], 16).astype("<i8")
    for length in range(min(len(answered), 64), 0, -1):
        done, mark = pool.position(f"replay-{_digest(content[:length])[:20]}")
        if done and _digest(content[:done]) == mark:
            return done if answered[done - 1] == done - 1 else 0  # it passed over open rows
    return 0


def _digest(numbers: Ints) -> str:
    return hashlib.sha256(numbers.tobytes()).hexdigest()


def _content(history: History) -> Floats:
    """Each event's outcome, advice and key, whatever the order of the table's columns."""
    advice, outcomes = history.advice[:, np.argsort(history.experts)], history.outcomes
    if history.classes:
        order = np.argsort(history.classes)
        ranks = np.append(np.argsort(order), np.nan)
        advice, outcomes = advice[..., order], ranks[np.nan_to_num(outcomes, nan=-1).astype(int)]
    columns = [outcomes, advice.reshape(len(advice), -1)]
    if history.keys is not None:
        hashes = [zlib.crc32(key.encode()) for key in [*history.key_names, ""]]
        columns.append(np.array(hashes, float)[history.keys])
    return np.ascontiguousarray(np.column_stack(columns))
