"""Sends commands to the Redis node that has their key, and never runs one twice.

redis-py's clients resend a command whose reply was lost, and cannot put `WAIT` on the connection of
a redirected write. So this uses its connections directly. A lone Redis is a cluster that never
redirects.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import hiredis
from redis import exceptions
from redis.crc import key_slot
from redis.exceptions import ResponseError

from onlinesvc.errors import Error, Exhausted, Refused, Unavailable
from onlinesvc.store.contract import raised
from onlinesvc.store.redis.address import Address, Node
from onlinesvc.store.redis.scripting import Argument, Command, script, with_source

Request = tuple[str | Node, Command]  # after the key that it names, or the node that is to run it
_Try = tuple[Node, bool, Command]  # the flag: whether ASKING goes first, as after a redirection
_Connection = Any  # redis-py's, whose methods have no types

_LATER = {"TRYAGAIN", "CLUSTERDOWN", "BUSY"}  # nothing ran, and it may work in a moment
_REFUSALS = {"NOPERM", "WRONGTYPE", "ERR"}


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.default = address.node  # asked when a slot's owner is unknown
        self._idle: dict[Node, deque[_Connection]] = defaultdict(deque)  # at most one a thread
        self._owners: dict[int, Node] = {}  # by slot
        self._nodes = [address.node]
        # WAIT counts only the writes of its own connection.
        wait = ("WAIT", address.replicas, max(1, int(address.timeout * 500)))
        self._wait: list[Command] = [wait] if address.replicas else []

    def call(self, key: str | Node, *command: Argument) -> Any:
        return raised(self.each([(key, command)])[0])

    def run(self, name: str, keys: Sequence[str], *args: Argument, confirm: bool = False) -> Any:
        """Run a script."""
        return raised(self.each([(keys[0], script(name, keys, *args))], confirm)[0])

    def together(self, key: str, *commands: Command) -> list[Any]:
        """Run reads on the node that has `key`, in one round trip."""
        return list(map(raised, self.each([(key, command) for command in commands])))

    def each(self, requests: Sequence[Request], confirm: bool = False) -> list[Any]:
        """Run commands in one round trip for each node. A reply may be an `Error`.

        With `confirm`, wait for the replicas that the URL asks for. A command is sent again only
        if Redis has answered that it did not run.
        """
        tries = [(self._owner(key), False, command) for key, command in requests]
        replies = self._round(tries, confirm)
        deadline = time.monotonic() + self.address.timeout
        while rows := [row for row, one in enumerate(replies) if isinstance(one, ResponseError)]:
            if any(replies[row].status_code in _LATER for row in rows):
                time.sleep(0.01)
            again = {}
            for row in rows:
                if retry := self._retry(requests[row][0], tries[row], replies[row], deadline):
                    tries[row] = again[row] = retry
                else:
                    replies[row] = _explain(tries[row][0], replies[row])
            for row, reply in zip(again, self._round([*again.values()], confirm), strict=True):
                replies[row] = reply
        return replies

    def transact(self, key: str, check: Command, writes: Iterable[Command]) -> int | Error | None:
        """Run `writes` atomically if `check` gives an integer and `key` then stays unchanged.

        Returns that integer once the replicas have them, or None if nothing was written.
        """
        node = self._owner(key)
        # MULTI must be seen to succeed first, or the writes would run one by one, unchecked.
        connection = self._send(node, [_pack([("WATCH", key), check, ("MULTI",)])])
        commands = [*writes, ("EXEC",), *self._wait]
        watching, checked, begun = self._receive(node, connection, 3, done=False)
        if not (watching == begun == b"OK" and isinstance(checked, int)):
            if not isinstance(connection, Exception):
                connection.disconnect()  # which ends the transaction, whatever its state
            return begun if isinstance(begun, Error) else None
        connection = self._send(node, (_pack([one]) for one in commands), connection)
        replies = self._receive(node, connection, len(commands))
        result = self._confirmed(node, replies)[-1] if self._wait else replies[-1]
        if isinstance(result, Error):
            return result
        return checked if isinstance(result, list) else None

    def discover(self) -> list[Node]:
        """A cluster's primaries. Also learns its slots, and who to ask if a node is lost."""
        asked, owners, nodes = self.default, dict[int, Node](), {self.address.node}
        for first, last, *members in self.call(asked, "CLUSTER", "SLOTS"):
            shard = [(host.decode() if host else asked[0], port) for host, port, *_ in members]
            owners |= dict.fromkeys(range(first, last + 1), shard[0])
            nodes.update(shard)
        self._owners, self._nodes = owners, sorted(nodes)
        return sorted(set(owners.values()))

    def close(self) -> None:
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    idle.pop().disconnect()

    def _owner(self, key: str | Node) -> Node:
        if not isinstance(key, str):
            return key
        return self._owners.get(_slot(key), self.default) if self._owners else self.default

    def _retry(
        self, key: str | Node, tried: _Try, error: ResponseError, deadline: float
    ) -> _Try | None:
        """How to send again a command that did not run, if that may help."""
        node, asking, command = tried
        if isinstance(error, exceptions.NoScriptError):
            return node, asking, with_source(command)
        if time.monotonic() > deadline:
            return None
        if isinstance(error, exceptions.AskError):
            owner = error.host or node[0], error.port
            if moved := isinstance(error, exceptions.MovedError):
                self._owners[error.slot_id] = owner
            return owner, not moved, command
        if isinstance(error, exceptions.ReadOnlyError):
            self.close()  # after a failover, the host name leads to the new primary
        return (self._owner(key), False, command) if error.status_code in _LATER else None

    def _round(self, tries: Sequence[_Try], confirm: bool) -> list[Any]:
        """Send to all the nodes before waiting for any."""
        groups: dict[tuple[Node, bool], list[int]] = {}
        for row, (node, asking, _) in enumerate(tries):
            groups.setdefault((node, asking), []).append(row)
        wait, sent = self._wait if confirm else [], []
        for (node, asking), rows in groups.items():
            commands = [tries[row][2] for row in rows]
            if asking:
                commands = [one for command in commands for one in (("ASKING",), command)]
            commands += wait
            sent.append((node, asking, rows, self._send(node, [_pack(commands)]), len(commands)))
        replies: list[Any] = [None] * len(tries)
        for node, asking, rows, connection, count in sent:
            received = self._receive(node, connection, count)
            if wait:
                received = self._confirmed(node, received)
            for row, reply in zip(rows, received[1::2] if asking else received, strict=True):
                replies[row] = reply
        return replies

    def _confirmed(self, node: Node, replies: list[Any]) -> list[Any]:
        """The replies before that of WAIT. None of them stands if too few replicas answered."""
        *replies, copies = replies
        if isinstance(copies, Exception):
            doubt = f"{name_of(node)} cannot wait for replicas: {copies}"
        elif copies < self.address.replicas:
            doubt = f"only {copies} of {self.address.replicas} replicas of {name_of(node)} answered"
        else:
            return replies
        return [one if isinstance(one, Exception) else Unavailable(doubt) for one in replies]

    def _send(
        self, node: Node, packed: Iterable[bytes], connection: _Connection = None
    ) -> _Connection:
        """Returns the connection to read from, or the error that broke it."""
        connection = connection or self._connection(node)
        try:
            connection.send_packed_command(packed, False)
        except (exceptions.RedisError, OSError) as error:
            connection.disconnect()
            return error
        return connection

    def _receive(
        self, node: Node, connection: _Connection, count: int, done: bool = True
    ) -> list[Any]:
        if isinstance(connection, Exception):
            return self._failed(node, connection, count)
        replies = []
        for _ in range(count):
            try:
                replies.append(connection.read_response())
            except ResponseError as error:
                replies.append(error.with_traceback(None))
            except (exceptions.RedisError, OSError) as error:
                connection.disconnect()
                return self._failed(node, error, count)
        if done:
            self._idle[node].append(connection)
        return replies

    def _failed(self, node: Node, error: Exception, count: int) -> list[Exception]:
        """The replies of a broken connection. Redis's own errors come from the greeting."""
        if isinstance(error, ResponseError) and error.status_code in _LATER:
            return [error.with_traceback(None)] * count
        if isinstance(error, ResponseError | exceptions.AuthenticationError):
            # Redis's words for that can quote the password.
            why = f"{name_of(node)} did not accept the user, password or database in the store URL"
            return [Refused(why) for _ in range(count)]
        # Let another node say who has its slots now.
        self._owners = {slot: owner for slot, owner in self._owners.copy().items() if owner != node}
        if node == self.default:
            self.default = next((other for other in self._nodes if other > node), self._nodes[0])
        return [_explain(node, error) for _ in range(count)]

    def _connection(self, node: Node) -> _Connection:
        try:
            connection = self._idle[node].pop()
        except IndexError:
            return self.address.connection(host=node[0], port=node[1], **self.address.options)
        try:
            closed = connection.can_read()
        except exceptions.RedisError:
            closed = True
        if closed:  # by Redis, while it was idle; it connects again when used
            connection.disconnect()
        return connection


def name_of(node: Node) -> str:
    return f"Redis at {node[0]}:{node[1]}"


def _pack(commands: Iterable[Command]) -> bytes:
    return b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]


def _explain(node: Node, error: Exception) -> Error:
    code, name = getattr(error, "status_code", None), name_of(node)
    if code == "OOM":
        return Exhausted(
            f"{name} is full: raise its maxmemory, delete a pool, or lower a pool's memory"
        )
    if code == "MISCONF":
        return Exhausted(f"{name} cannot write to its disk, which may be full: {error}")
    if code in _REFUSALS and isinstance(error, ResponseError):
        return Refused(f"{name} refused a command: {error}")
    return Unavailable(f"{name} is unavailable: {error}")


@lru_cache(maxsize=16_384)
def _slot(key: str) -> int:
    return key_slot(key.encode())
