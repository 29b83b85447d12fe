"""Sends commands to the Redis node that has their key, and never sends one twice.

redis-py's clients resend a command whose reply was lost, and cannot put `WAIT` on the connection of
a redirected write. So this uses its connections directly. A lone Redis is a cluster that never
redirects.
"""

import hashlib
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import hiredis
from redis import exceptions
from redis.connection import Connection
from redis.crc import key_slot

from onlinesvc.errors import Error, Exhausted, Refused, Unavailable
from onlinesvc.store.redis.address import Address, Node

Argument = str | bytes | int | float
Command = tuple[Argument, ...]

_LATER = {"TRYAGAIN", "CLUSTERDOWN", "BUSY"}  # nothing ran, and it may work in a moment
_REFUSALS = {"NOPERM", "WRONGTYPE", "ERR"}


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: dict[Node, deque[Connection]] = defaultdict(deque)  # at most one a thread
        self._owners: dict[int, Node] = {}  # by slot, as learned from redirections
        self._guide = address.node  # asked when a slot's owner is unknown
        self._nodes = [address.node]

    def call(self, key: str, *command: Argument) -> Any:
        return self._route(key, command, confirm=False)

    def script(
        self,
        name: str,
        keys: Sequence[str],
        *args: Argument,
        confirm: bool = False,
        when_full: bool = False,
    ) -> Any:
        """Run `scripts/NAME.lua`. With `confirm`, wait for the replicas that the URL asks for.

        `when_full` gives the flag allow-oom to a script that has none.
        """
        source, digest = _script(name, when_full)
        try:
            return self._route(keys[0], ("EVALSHA", digest, len(keys), *keys, *args), confirm)
        except exceptions.NoScriptError:
            return self._route(keys[0], ("EVAL", source, len(keys), *keys, *args), confirm)

    def each(self, commands: Sequence[tuple[str, Command]]) -> list[Any]:
        """Run reads, given with their keys, in one round trip a node. A refusal is returned."""
        rows = defaultdict(list)
        for row, (key, _) in enumerate(commands):
            rows[self._owner(key)].append(row)
        replies: list[Any] = [None] * len(commands)
        for node, its_rows in rows.items():
            answers = self._exchange(node, [commands[row][1] for row in its_rows])
            for row, answer in zip(its_rows, answers, strict=True):
                replies[row] = answer
        for row, reply in enumerate(replies):
            if isinstance(reply, exceptions.ResponseError):
                try:
                    replies[row] = self._route(*commands[row], confirm=False)
                except Refused as refusal:
                    replies[row] = refusal
        return replies

    def together(self, key: str, *commands: Command) -> list[Any]:
        """Run reads on the node that has `key`, in one round trip. The first must name it."""
        replies = self.each([(key, command) for command in commands])
        for reply in replies:
            if isinstance(reply, Refused):
                raise reply
        return replies

    def ask(self, node: Node, *command: Argument) -> Any:
        """Run a command that has no key on one node."""
        return self._route(node, command, confirm=False)

    def try_script(self, node: Node, name: str, *args: Argument) -> Any:
        """Run a script with no keys on one node, in both the ways that `script` may."""
        source, digest = _script(name, False)
        self.ask(node, "EVAL", source, 0, *args)
        return self.ask(node, "EVALSHA", digest, 0, *args)

    def discover(self) -> list[Node]:
        """A cluster's primaries. Also learns all its nodes, to stand in for a lost one."""
        asked = self._guide
        shards = [
            [(host.decode() if host else asked[0], port) for host, port, *_ in members]
            for _, _, *members in self.ask(asked, "CLUSTER", "SLOTS")
        ]
        self._nodes = sorted({self.address.node}.union(*shards))
        return sorted({shard[0] for shard in shards})

    def close(self) -> None:
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    idle.pop().disconnect()  # type: ignore[no-untyped-call]

    def _owner(self, key: str | Node) -> Node:
        if not isinstance(key, str):
            return key
        return self._owners.get(_slot(key), self._guide) if self._owners else self._guide

    def _route(self, key: str | Node, command: Command, confirm: bool) -> Any:
        """Send a command to the owner of a key, or to a given node."""
        replicas = self.address.replicas if confirm else 0
        # WAIT counts only the writes of its own connection.
        after = [("WAIT", replicas, max(1, int(self.address.timeout * 500)))] if replicas else []
        before: list[Command] = []
        node, deadline = self._owner(key), time.monotonic() + self.address.timeout
        while True:
            reply, *copies = self._exchange(node, [*before, command, *after])[len(before) :]
            if not isinstance(reply, exceptions.ResponseError):
                break
            if isinstance(reply, exceptions.NoScriptError):
                raise reply
            if time.monotonic() > deadline:
                raise _explain(node, reply)
            if isinstance(reply, exceptions.AskError):
                node, before = (reply.host or node[0], reply.port), [("ASKING",)]
                if isinstance(reply, exceptions.MovedError):
                    self._owners[_slot(key)], before = node, []
            elif reply.status_code in _LATER:
                time.sleep(0.01)
                node, before = self._owner(key), []
            else:
                if isinstance(reply, exceptions.ReadOnlyError):
                    self.close()  # after a failover, the host name leads to the new primary
                raise _explain(node, reply)
        if copies and isinstance(copies[0], exceptions.ResponseError):
            raise Unavailable(f"{_name(node)} cannot wait for replicas: {copies[0]}")
        if copies and copies[0] < replicas:
            raise Unavailable(f"only {copies[0]} of {replicas} replicas of {_name(node)} answered")
        return reply

    def _exchange(self, node: Node, commands: Sequence[Command]) -> list[Any]:
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]
        connection = self._connection(node)
        replies = []
        try:
            connection.send_packed_command([packed], False)  # type: ignore[no-untyped-call]
            for _ in commands:
                try:
                    replies.append(connection.read_response())
                except exceptions.ResponseError as error:
                    replies.append(error.with_traceback(None))
        except (exceptions.ResponseError, exceptions.AuthenticationError) as error:
            connection.disconnect()  # type: ignore[no-untyped-call]
            # The greeting failed, so no command was sent.
            if isinstance(error, exceptions.ResponseError) and error.status_code in _LATER:
                return [error.with_traceback(None)] * len(commands)
            # Redis's words for that can quote the password.
            raise Refused(
                f"{_name(node)} did not accept the user, password or database in the store URL"
            ) from None
        except (exceptions.RedisError, OSError) as error:
            connection.disconnect()  # type: ignore[no-untyped-call]
            self._avoid(node)
            raise _explain(node, error) from None
        self._idle[node].append(connection)
        return replies

    def _connection(self, node: Node) -> Connection:
        try:
            connection = self._idle[node].pop()
        except IndexError:
            return self.address.connection(host=node[0], port=node[1], **self.address.options)
        with suppress(exceptions.RedisError):
            if not connection.can_read():
                return connection
        # Redis closed it while it was idle. It connects again when used.
        connection.disconnect()  # type: ignore[no-untyped-call]
        return connection

    def _avoid(self, node: Node) -> None:
        """Let another node say who has the slots of one that failed."""
        self._owners = {slot: owner for slot, owner in self._owners.copy().items() if owner != node}
        if node == self._guide:
            nodes = self._nodes
            self._guide = next((other for other in nodes if other > node), nodes[0])


def _name(node: Node) -> str:
    return f"Redis at {node[0]}:{node[1]}"


def _explain(node: Node, error: Exception) -> Error:
    code = getattr(error, "status_code", None)
    if code == "OOM":
        return Exhausted(
            f"{_name(node)} is full: raise its maxmemory, delete a pool, or lower a pool's memory"
        )
    if code == "MISCONF":
        return Exhausted(f"{_name(node)} cannot write to its disk, which may be full: {error}")
    if code in _REFUSALS and isinstance(error, exceptions.ResponseError):
        return Refused(f"{_name(node)} refused a command: {error}")
    return Unavailable(f"{_name(node)} is unavailable: {error}")


@lru_cache(maxsize=16_384)
def _slot(key: str) -> int:
    return key_slot(key.encode())


@cache
def _script(name: str, when_full: bool) -> tuple[str, str]:
    """A script, with the shared definitions after its line of flags, and its digest."""
    folder = files(__package__) / "scripts"
    flags, body = (folder / f"{name}.lua").read_text().split("\n", 1)
    if when_full:
        flags += " flags=allow-oom"
    source = "\n".join([flags, (folder / "shared.lua").read_text(), body])
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
