"""Spaces in Redis.

A space is one hash, so a read is one atomic command, and a slot that is being moved never has half
of it. An id is a field as it stands; other fields start with a byte that no UTF-8 text has.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain
from typing import Any

import orjson

from onlinesvc.errors import AlreadyExists, Error, Exhausted, Refused, Unavailable
from onlinesvc.store import turns
from onlinesvc.store.contract import (
    FORMAT,
    Changes,
    Commit,
    Conflict,
    Fault,
    Snapshot,
    Store,
    Taken,
)
from onlinesvc.store.inbox import Inbox
from onlinesvc.store.pieces import BYTES
from onlinesvc.store.redis import address, fitness
from onlinesvc.store.redis.keys import SPACES, keys
from onlinesvc.store.redis.link import Argument, Link, Request, scripted
from onlinesvc.store.redis.streams import Streams

_RECORD, _VERSION, _DUE = b"\xff", b"\xfeversion", b"\xfedue"  # as in scripts/shared.lua
_LEASE = 120  # seconds after which an abandoned dump or load is cleared away


class RedisStore(Store):
    def __init__(self, url: str, create: bool = True) -> None:
        self._link = Link(address.parse(url))
        self._turns = turns.Turns(self._queue)
        self._streams = Streams(self._link)
        self._full = False  # since a commit found no room, until a probe finds some
        try:
            fitness.check(self._link, to_keep=create)
        except BaseException:
            self.close()
            raise

    def read(self, space: str, records: Sequence[str] = (), ids: Sequence[str] = ()) -> Snapshot:
        key = keys(space).data
        names = [_RECORD + name.encode() for name in records]
        (version, *values), clock = self._link.together(
            key, ("HMGET", key, _VERSION, *names, *ids), ("TIME",)
        )
        if self._link.address.replicas:
            # A caller may answer a retry from what it reads, so that too must be on the replicas.
            self._link.script("touch", [key], turns.new_token(), confirm=True)
        places = [int(place) if place else 0 for place in values[len(names) :]]
        now = int(clock[0]) + int(clock[1]) / 1e6
        return Snapshot(version and version.decode(), now, values[: len(names)], places)

    def commit_all(self, commits: Sequence[Commit]) -> list[Snapshot | Exception]:
        fresh = turns.new_token()
        results: dict[str, Any] = {}
        if new := [commit.space for commit in commits if commit.version is None]:
            results = self._register_all(new)
        waiting = [commit for commit in commits if commit.space not in results]
        for dumping in (False, True):
            requests = [self._request(commit, fresh, dumping) for commit in waiting]
            replies = self._link.each(requests, confirm=True)
            results.update(zip((commit.space for commit in waiting), replies, strict=True))
            if not (waiting := [c for c in waiting if results[c.space] == b"dumping"]):
                break
        if new:
            results |= self._register_all([s for s in new if isinstance(results[s], int)])
        return [self._result(results[commit.space], fresh) for commit in commits]

    def turn(self, space: str, renew: bool = False) -> AbstractContextManager[None]:
        return self._turns.take(space, renew)

    def spaces(self) -> dict[str, float | None]:
        names = [name.decode() for name in self._link.call(SPACES, "HKEYS", SPACES)]
        hashes = [keys(name).data for name in names]
        replies = self._link.each([(key, ("HMGET", key, _VERSION, _DUE)) for key in hashes])
        found = {}
        for name, reply in zip(names, replies, strict=True):
            if isinstance(reply, Error):
                raise reply
            if reply[0]:
                found[name] = _due(reply[1])
        return found

    def delete(self, space: str) -> bool:
        its = keys(space)
        # One key at a time, since a moving slot refuses a command if only some of its keys exist.
        existed, *_ = [
            self._link.script("delete", [key], confirm=True)
            for key in (its.data, its.undo, its.feedback, its.dead)
        ]
        self._link.call(SPACES, "HDEL", SPACES, space)
        if self._link.call(its.data, "EXISTS", its.data):
            self._register(space)
        return bool(existed)

    def dump(self, space: str) -> Iterator[Changes]:
        """Scan the hash while commits set aside what they overwrite: a copy would block Redis."""
        its, token = keys(space), turns.new_token()
        both = [its.data, its.undo]
        due = self._link.script("dump_begin", [*both, its.absent], token, _LEASE)
        if due is None:
            return
        try:
            for part in ("live", "undo"):
                cursor, count = b"0", 8
                while True:
                    step = self._link.script("dump_step", both, token, _LEASE, part, cursor, count)
                    if step is None:
                        raise Refused(
                            f'"{space}" was deleted or replaced during its backup, or another '
                            "backup of it began; try again"
                        )
                    cursor, ids, flat = step
                    records = dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
                    yield Changes(records, ids=orjson.loads(ids), due=_due(due))
                    if cursor == b"0":
                        break
                    size = len(ids) + sum(map(len, flat))
                    count = max(1, min(2 * count, 2000, count * BYTES // size))
        finally:
            with suppress(Error):  # the lease runs out anyway
                self._link.script("dump_end", both, token)

    def load(self, space: str, pieces: Iterable[Changes], replace: bool) -> None:
        its, fresh = keys(space), turns.new_token()
        staged = f"{its.loading}:{fresh}"
        lost = Unavailable(f'Redis dropped the unfinished copy of "{space}"; try again')
        try:
            for number, piece in enumerate(chain([Changes()], pieces)):
                if not self._link.script("stage", [staged], number, fresh, _LEASE, *_pack(piece)):
                    raise lost
            self._register(space)
            reply = self._link.script(
                "swap", [staged, its.data, its.absent], int(replace), confirm=True
            )
            if reply == b"lost":
                raise lost
            if reply == b"exists":
                raise AlreadyExists(f'"{space}" is in the store already')
            self._register(space)
        finally:
            with suppress(Error):  # it expires anyway
                self._link.script("delete", [staged])

    def drop_old_index(self, space: str, version: str) -> None:
        step = partial(self._link.script, "drop_old_index", [keys(space).data], version)
        cursor = b"0"
        while (cursor := step(cursor)) != b"0":
            if cursor is None:
                raise Conflict

    def inbox(self) -> Inbox | None:
        return self._streams

    def probe(self) -> Fault | None:
        was_full = self._full
        fault = fitness.probe(self._link, was_full)
        if was_full and not fault:
            self._full = False
        return fault

    def describe(self) -> dict[str, str]:
        return fitness.describe(self._link)

    def close(self) -> None:
        self._link.close()

    def _request(self, commit: Commit, fresh: str, dumping: bool) -> Request:
        space, version, changes = commit
        its = keys(space)
        args = (version or "", fresh, self._turns.token(space), *_pack(changes))
        return scripted("commit", its[: 1 + dumping], args, changes.frees_room)

    def _result(self, reply: Any, fresh: str) -> Snapshot | Exception:
        if isinstance(reply, int):
            return Snapshot(fresh, reply / 1e6)
        if isinstance(reply, Exhausted):
            self._full = True
        if isinstance(reply, Exception):
            return reply
        return Taken() if reply == b"taken" else Conflict()

    def _register_all(self, spaces: Sequence[str]) -> dict[str, Exception]:
        """The errors of those that could not be listed."""
        requests = [scripted("register", [SPACES], (space, FORMAT)) for space in spaces]
        replies = self._link.each(requests, confirm=True)
        return {space: error for space, error in zip(spaces, replies, strict=True) if error}

    def _queue(self, space: str, token: str, wanted: bool) -> bool:
        return bool(self._link.script("turn", [keys(space).data], token, int(wanted), turns.LENGTH))

    def _register(self, space: str) -> None:
        """List a space. The list is in another slot, so it cannot change in the same script.

        Doing it before a creation covers a crash, and again after it covers a racing delete. A
        name with no space behind it does no harm.
        """
        self._link.script("register", [SPACES], space, FORMAT, confirm=True)


def _due(field: bytes | None) -> float | None:
    return float(field) if field else None


def _pack(changes: Changes) -> Iterator[Argument]:
    """The arguments that `decode` in scripts/shared.lua reads."""
    return chain(
        (
            "" if changes.due is None else repr(float(changes.due)),
            _pairs(changes.new_ids),
            _pairs(changes.ids),
            orjson.dumps(changes.dropped_ids),
            orjson.dumps(changes.dropped_records),
        ),
        chain.from_iterable(changes.records.items()),
    )


def _pairs(places: Mapping[str, int]) -> bytes:
    """`{"a": 1, "b": 2}` as `["a","1","b","2"]`, which Lua hands to HSET without a loop."""
    flat = [""] * (2 * len(places))
    if places:
        flat[::2], flat[1::2] = (
            places,
            orjson.dumps(list(places.values())).decode()[1:-1].split(","),
        )
    return orjson.dumps(flat)
