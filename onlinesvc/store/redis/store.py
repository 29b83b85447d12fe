"""Spaces in Redis.

A space is one hash, so a read is one atomic command, and a slot that is being moved never has half
of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain
from typing import Any

from onlinesvc.errors import AlreadyExists, Error, Exhausted, Refused, Unavailable
from onlinesvc.store import turns
from onlinesvc.store.contract import Changes, Commit, Conflict, Fault, Snapshot, Store, raised
from onlinesvc.store.inbox import Inbox
from onlinesvc.store.pieces import BYTES
from onlinesvc.store.redis import address, checks
from onlinesvc.store.redis.keys import FORMAT, SPACES, keys
from onlinesvc.store.redis.link import Link, Request
from onlinesvc.store.redis.scripting import Argument, Command, script
from onlinesvc.store.redis.streams import Streams

_RECORD, _VERSION, _DUE = b"\xff", b"\xfeversion", b"\xfedue"  # as in scripts/shared.lua
_LEASE = 120  # seconds after which an abandoned dump or load is cleared away
_LARGE = 64 << 10  # bytes of a commit, past which a second round trip is quicker than Lua's copies
_HSET = 32  # arguments at a time, so that Redis reads some while the next are packed


class RedisStore(Store):
    def __init__(self, url: str, create: bool = True) -> None:
        self._link = Link(address.parse(url))
        self._turns = turns.Turns(self._queue)
        self._streams = Streams(self._link)
        self._full = False  # since a commit found no room, until a probe finds some
        try:
            checks.check(self._link, to_keep=create)
        except BaseException:
            self.close()
            raise

    def read(self, space: str, records: Sequence[str] = ()) -> Snapshot:
        key = keys(space).data
        (version, *values), clock = self._link.together(
            key, ("HMGET", key, _VERSION, *_fields(records)), ("TIME",)
        )
        if self._link.address.replicas:
            # A caller may answer a retry from what it reads, so that too must be on the replicas.
            self._link.run("touch", [key], turns.new_token(), confirm=True)
        return Snapshot(version and version.decode(), int(clock[0]) + int(clock[1]) / 1e6, values)

    def commit_all(self, commits: Sequence[Commit]) -> list[Snapshot | Exception]:
        fresh = turns.new_token()
        new = [commit.space for commit in commits if commit.version is None]
        unlisted = self._register_all(new)
        sent = iter(self._send([one for one in commits if one.space not in unlisted], fresh))
        replies = {one.space: unlisted.get(one.space) or next(sent) for one in commits}
        replies |= self._register_all([space for space in new if isinstance(replies[space], int)])
        results = [self._result(reply, fresh) for reply in replies.values()]
        self._turns.note(commits, results)
        return results

    def turn(
        self, space: str, renew: bool = False, once: bool = False
    ) -> AbstractContextManager[Snapshot]:
        return self._turns.take(space, renew, once)

    def spaces(self) -> dict[str, float | None]:
        names = [name.decode() for name in self._link.call(SPACES, "HKEYS", SPACES)]
        hashes = [keys(name).data for name in names]
        replies = self._link.each([(key, ("HMGET", key, _VERSION, _DUE)) for key in hashes])
        found = zip(names, map(raised, replies), strict=True)
        return {name: _due(due) for name, (version, due) in found if version}

    def delete(self, space: str) -> bool:
        its = keys(space)
        # One key at a time, since a moving slot refuses a command if only some of its keys exist.
        existed, *_ = [
            self._link.run("delete", [key], confirm=True)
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
        due = self._link.run("dump_begin", [*both, its.absent], token, _LEASE)
        if due is None:
            return
        try:
            for part in ("live", "undo"):
                cursor, count = b"0", 8
                while True:
                    step = self._link.run("dump_step", both, token, _LEASE, part, cursor, count)
                    if step is None:
                        raise Refused(
                            f'"{space}" was deleted, replaced or migrated during its backup, or '
                            "another backup of it began; try again"
                        )
                    cursor, flat = step
                    records = dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
                    yield Changes(records, due=_due(due))
                    if cursor == b"0":
                        break
                    size = 1 + sum(map(len, flat))
                    count = max(1, min(2 * count, 2000, count * BYTES // size))
        finally:
            with suppress(Error):  # the lease runs out anyway
                self._link.run("dump_end", both, token)

    def load(self, space: str, pieces: Iterable[Changes], replace: bool) -> None:
        its, fresh = keys(space), turns.new_token()
        staged = f"{its.loading}:{fresh}"
        lost = Unavailable(f'Redis dropped the unfinished copy of "{space}"; try again')
        try:
            for number, piece in enumerate(chain([Changes()], pieces)):
                if not self._link.run("stage", [staged], number, _LEASE, *_pairs(piece, fresh)):
                    raise lost
            self._register(space)
            reply = self._link.run(
                "swap", [staged, its.data, its.absent], int(replace), confirm=True
            )
            if reply == b"lost":
                raise lost
            if reply == b"exists":
                raise AlreadyExists(f'"{space}" is in the store already')
            self._register(space)
        finally:
            with suppress(Error):  # it expires anyway
                self._link.run("delete", [staged])

    def drop_old_index(self, space: str, version: str) -> None:
        step = partial(self._link.run, "drop_old_index", [keys(space).data], version)
        cursor = b"0"
        while (cursor := step(cursor)) != b"0":
            if cursor is None:
                raise Conflict

    def inbox(self) -> Inbox | None:
        return self._streams

    def probe(self) -> Fault | None:
        was_full = self._full
        fault = checks.probe(self._link, was_full)
        if was_full and not fault:
            self._full = False
        return fault

    def describe(self) -> dict[str, str]:
        return checks.describe(self._link)

    def close(self) -> None:
        self._link.close()

    def _send(self, commits: Sequence[Commit], fresh: str) -> list[Any]:
        """Each reply is the time in microseconds, an error, or a word from scripts/commit.lua."""
        if len(commits) == 1 and (reply := self._send_large(commits[0], fresh)):
            return [reply]
        replies = self._link.each([self._request(one, fresh) for one in commits], confirm=True)
        if b"dumping" in replies:
            rows = [row for row, reply in enumerate(replies) if reply == b"dumping"]
            again = [self._request(commits[row], fresh, dumping=True) for row in rows]
            for row, reply in zip(rows, self._link.each(again, confirm=True), strict=True):
                replies[row] = reply
        return replies

    def _request(self, commit: Commit, fresh: str, dumping: bool = False) -> Request:
        space, version, changes = commit
        its, turn = keys(space), self._turns.held(space)
        return its.data, script(
            "commit",
            (its.data, its.undo) if dumping else (its.data,),
            version or "",
            turn.token,
            turns.LENGTH if turn.once else "",
            len(changes.dropped_records),
            *_fields(changes.dropped_records),
            *_pairs(changes, fresh),
            when_full=changes.frees_room,
        )

    def _send_large(self, commit: Commit, fresh: str) -> int | Error | None:
        """Have the script only check, and write under WATCH. None leaves it all to the script."""
        space, version, changes = commit
        if sum(map(len, changes.records.values())) < _LARGE:
            return None
        key, turn = keys(space).data, self._turns.held(space)

        def writes() -> Iterator[Command]:
            pairs = _pairs(changes, fresh)
            for start in range(0, len(pairs), _HSET):
                yield ("HSET", key, *pairs[start : start + _HSET])
            if changes.dropped_records:
                yield ("HDEL", key, *_fields(changes.dropped_records))
            if turn.once:
                yield script("commit", [key], fresh, turn.token, turns.LENGTH, 0)

        check = script("commit", [key], version or "", turn.token, "", 0)
        return self._link.transact(key, check, writes())

    def _result(self, reply: Any, fresh: str) -> Snapshot | Exception:
        if isinstance(reply, int):
            return Snapshot(fresh, reply / 1e6)
        if isinstance(reply, Exhausted):
            self._full = True
        return reply if isinstance(reply, Exception) else Conflict()

    def _queue(self, space: str, token: str, wanted: bool) -> Snapshot | None:
        granted = self._link.run("turn", [keys(space).data], token, int(wanted), turns.LENGTH)
        return Snapshot(granted[0].decode() or None, granted[1] / 1e6) if granted else None

    def _register(self, space: str) -> None:
        raised(self._register_all([space]).get(space))

    def _register_all(self, spaces: Sequence[str]) -> dict[str, Error]:
        """List spaces, and return the errors of those that could not be.

        The list is in another slot, so it cannot change in the same script. Doing it before a
        creation covers a crash, and again after it covers a racing delete. A name with no space
        behind it does no harm.
        """
        if not spaces:
            return {}
        requests = [(SPACES, script("register", [SPACES], space, FORMAT)) for space in spaces]
        replies = self._link.each(requests, confirm=True)
        return {space: error for space, error in zip(spaces, replies, strict=True) if error}


def _due(field: bytes | None) -> float | None:
    return float(field) if field else None


def _fields(names: Iterable[str]) -> list[bytes]:
    return [_RECORD + name.encode() for name in names]


def _pairs(changes: Changes, version: str) -> list[Argument]:
    """The fields that it sets, each followed by its value."""
    due = "" if changes.due is None else repr(float(changes.due))
    pairs: list[Argument] = [_VERSION, version, _DUE, due]
    for name, value in changes.records.items():
        pairs += _RECORD + name.encode(), value
    return pairs
