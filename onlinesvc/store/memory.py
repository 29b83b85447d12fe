"""Spaces in the memory of one process. Each store starts empty, and ends with the process."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from onlinesvc.errors import AlreadyExists, InvalidInput, NotFound
from onlinesvc.store import pieces, turns
from onlinesvc.store.contract import Changes, Commit, Conflict, Fault, Snapshot, Store
from onlinesvc.store.inbox import Inbox


@dataclass
class _Space:
    version: str | None = None
    due: float | None = None
    records: dict[str, bytes] = field(default_factory=dict)
    queue: turns.Queue = field(default_factory=turns.Queue)

    def apply(self, changes: Changes) -> None:
        for name in changes.dropped_records:
            self.records.pop(name, None)
        self.records.update(changes.records)
        self.version, self.due = turns.new_token(), changes.due


class MemoryStore(Store):
    def __init__(self, url: str = "memory://", create: bool = True) -> None:
        if url != "memory://":
            raise InvalidInput("write memory:// with nothing after it")
        if not create:
            raise NotFound("memory:// is a new, empty store each time that it is opened")
        self._lock = threading.Lock()
        self._spaces: dict[str, _Space] = {}
        self._turns = turns.Turns(self._queue)

    def read(self, space: str, records: Sequence[str] = ()) -> Snapshot:
        with self._lock:
            its = self._spaces.get(space) or _Space()
            return Snapshot(its.version, time.time(), list(map(its.records.get, records)))

    def commit_all(self, commits: Sequence[Commit]) -> list[Snapshot | Exception]:
        with self._lock:
            return [self._commit(*commit) for commit in commits]

    def turn(
        self, space: str, renew: bool = False, once: bool = False
    ) -> AbstractContextManager[Snapshot]:
        return self._turns.take(space, renew, once=False)  # leaving costs nothing here

    def spaces(self) -> dict[str, float | None]:
        with self._lock:
            return {name: its.due for name, its in self._spaces.items()}

    def delete(self, space: str) -> bool:
        with self._lock:
            return self._spaces.pop(space, None) is not None

    def dump(self, space: str) -> Iterator[Changes]:
        with self._lock:
            if not (its := self._spaces.get(space)):
                return
            records, due = its.records.copy(), its.due
        yield Changes(due=due)
        yield from (Changes(piece, due=due) for piece in pieces.of_records(records.items()))

    def load(self, space: str, pieces: Iterable[Changes], replace: bool) -> None:
        loaded = _Space(turns.new_token())
        for piece in pieces:
            loaded.apply(piece)
        with self._lock:
            if not replace and space in self._spaces:
                raise AlreadyExists(f'"{space}" is in the store already')
            self._spaces[space] = loaded

    def drop_old_index(self, space: str, version: str) -> None:
        if self.read(space).version != version:
            raise Conflict

    def inbox(self) -> Inbox | None:
        return None

    def probe(self) -> Fault | None:
        return None

    def describe(self) -> dict[str, str]:
        return {"store": "memory", "persistence": "none"}

    def close(self) -> None:
        pass

    def _commit(self, space: str, version: str | None, changes: Changes) -> Snapshot | Exception:
        its, now = self._spaces.get(space) or _Space(), time.time()
        if its.version != version or not its.queue.admits(self._turns.held(space).token, now):
            return Conflict()
        its.apply(changes)
        self._spaces[space] = its
        return Snapshot(its.version, now)

    def _queue(self, space: str, token: str, wanted: bool) -> Snapshot | None:
        with self._lock:
            its, now = self._spaces.get(space) or _Space(), time.time()
            its.queue = its.queue.after(token, wanted, now)
            return Snapshot(its.version, now) if its.queue.first == token else None
