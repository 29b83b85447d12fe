"""Sends commands to the Redis node that has their key, and never sends one twice.

redis-py's clients resend a command whose reply was lost, and cannot put `WAIT` on the connection of
a redirected write. So this uses its connections directly. A lone Redis is a cluster that never
redirects.
"""

import hashlib
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

import hiredis
from redis import exceptions
from redis.connection import Connection
from redis.crc import key_slot

from onlinesvc.errors import Error, Exhausted, Refused, Unavailable
from onlinesvc.store.redis.address import Address, Node

Argument = str | bytes | int | float
Command = tuple[Argument, ...]
Request = tuple[str | Node, Command]  # with the key that it names, or the node that is to run it

_LATER = {"TRYAGAIN", "CLUSTERDOWN", "BUSY"}  # nothing ran, and it may work in a moment
_REFUSALS = {"NOPERM", "WRONGTYPE", "ERR"}
_SOURCES: dict[Argument, str] = {}  # of scripts, by digest


class _Try(NamedTuple):
    row: int
    node: Node
    commands: list[Command]  # the last is the one that was asked for


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: dict[Node, deque[Connection]] = defaultdict(deque)  # at most one a thread
        self._owners: dict[int, Node] = {}  # by slot, as learned from redirections
        self._guide = address.node  # asked when a slot's owner is unknown
        self._nodes = [address.node]

    def call(self, key: str | Node, *command: Argument) -> Any:
        """Run a command on the node that has a key, or on a given node."""
        return _raised(self.each([(key, command)])[0])

    def script(self, name: str, keys: Sequence[str], *args: Argument, confirm: bool = False) -> Any:
        return _raised(self.each([scripted(name, keys, args)], confirm)[0])

    def each(self, requests: Sequence[Request], confirm: bool = False) -> list[Any]:
        """Run commands in one round trip for each node. A reply may be an `Error`.

        With `confirm`, wait for the replicas that the URL asks for. A command is sent again only
        if Redis has answered that it did not run.
        """
        replies: list[Any] = [None] * len(requests)
        deadline = time.monotonic() + self.address.timeout
        tries = [
            _Try(row, self._owner(key), [command]) for row, (key, command) in enumerate(requests)
        ]
        while tries:
            answered, tries, pause = self._round(tries, confirm), [], False
            for (row, node, commands), reply in answered:
                if isinstance(reply, exceptions.ResponseError):
                    key, command = requests[row][0], commands[-1]
                    if time.monotonic() > deadline:
                        pass
                    elif isinstance(reply, exceptions.NoScriptError):
                        whole = ("EVAL", _SOURCES[command[1]], *command[2:])
                        tries.append(_Try(row, node, [*commands[:-1], whole]))
                    elif isinstance(reply, exceptions.MovedError):
                        self._owners[_slot(key)] = owner = (reply.host or node[0], reply.port)
                        tries.append(_Try(row, owner, [command]))
                    elif isinstance(reply, exceptions.AskError):
                        owner = (reply.host or node[0], reply.port)
                        tries.append(_Try(row, owner, [("ASKING",), command]))
                    elif reply.status_code in _LATER:
                        tries.append(_Try(row, self._owner(key), [command]))
                        pause = True
                    elif isinstance(reply, exceptions.ReadOnlyError):
                        self.close()  # after a failover, the host name leads to the new primary
                    reply = _explain(node, reply)
                replies[row] = reply
            if pause:
                time.sleep(0.01)
        return replies

    def together(self, key: str, *commands: Command) -> list[Any]:
        """Run reads on the node that has `key`, in one round trip. The first must name it."""
        return list(map(_raised, self.each([(key, command) for command in commands])))

    def ask(self, node: Node, *command: Argument) -> Any:
        """Run a command that has no key on one node."""
        return self.call(node, *command)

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

    def _round(self, tries: list[_Try], confirm: bool) -> list[tuple[_Try, Any]]:
        by_node = defaultdict(list)
        for one in tries:
            by_node[one.node].append(one)
        replicas = self.address.replicas if confirm else 0
        # WAIT counts only the writes of its own connection.
        wait = [("WAIT", replicas, max(1, int(self.address.timeout * 500)))] if replicas else []
        exchanges = [
            self._exchange(node, [command for one in its for command in one.commands] + wait)
            for node, its in by_node.items()
        ]
        for exchange in exchanges:  # the nodes work at the same time
            next(exchange)
        answered = []
        for (node, its), exchange in zip(by_node.items(), exchanges, strict=True):
            [replies] = exchange
            doubt = _unconfirmed(node, replies[-1], replicas) if replicas else None
            end = 0
            for one in its:
                end += len(one.commands)
                reply = replies[end - 1]
                answered.append((one, reply if isinstance(reply, Exception) else doubt or reply))
        return answered

    def _exchange(self, node: Node, commands: Sequence[Command]) -> Iterator[list[Any]]:
        """Sends and yields nothing of note, then receives and yields the replies."""
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]
        connection = self._connection(node)
        replies: list[Any] = []
        sent = False
        try:
            connection.send_packed_command([packed], False)  # type: ignore[no-untyped-call]
            sent = True
            yield []
            for _ in commands:
                try:
                    replies.append(connection.read_response())
                except exceptions.ResponseError as error:
                    replies.append(error.with_traceback(None))
            self._idle[node].append(connection)
        except (exceptions.RedisError, OSError) as error:
            connection.disconnect()  # type: ignore[no-untyped-call]
            replies = [self._failure(node, error) for _ in commands]
            if not sent:
                yield []
        yield replies

    def _failure(self, node: Node, error: Exception) -> Exception:
        if not isinstance(error, exceptions.ResponseError | exceptions.AuthenticationError):
            self._avoid(node)
            return _explain(node, error)
        # The greeting failed, so no command was sent.
        if isinstance(error, exceptions.ResponseError) and error.status_code in _LATER:
            return error.with_traceback(None)
        # Redis's words for that can quote the password.
        return Refused(
            f"{_name(node)} did not accept the user, password or database in the store URL"
        )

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


def scripted(
    name: str, keys: Sequence[str], args: Sequence[Argument], when_full: bool = False
) -> Request:
    """Runs `scripts/NAME.lua`. `when_full` gives the flag allow-oom to a script that has none."""
    return keys[0], ("EVALSHA", _script(name, when_full)[1], len(keys), *keys, *args)


def _raised(reply: Any) -> Any:
    if isinstance(reply, Exception):
        raise reply
    return reply


def _unconfirmed(node: Node, copies: Any, wanted: int) -> Unavailable | None:
    if isinstance(copies, Exception):
        return Unavailable(f"{_name(node)} cannot wait for replicas: {copies}")
    if copies < wanted:
        return Unavailable(f"only {copies} of {wanted} replicas of {_name(node)} answered")
    return None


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
    digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
    _SOURCES[digest] = source
    return source, digest
