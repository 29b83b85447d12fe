"""Real Redis servers on free loopback ports, for tests and benchmarks."""

import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

PROGRAM = os.environ.get("REDIS_SERVER", "redis-server")  # or valkey-server
_TRIED = count(secrets.randbelow(12_000))


def free_port():
    """One below those that the system hands out, so that it stays free while its server is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := 20_000 + next(_TRIED) % 12_000))
            return port


def wait_until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


class RedisServer:
    """Syncs each commit unless `extra_args` say otherwise. Restarts on the same port and data."""

    def __init__(self, folder, *extra_args):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.process = None
        self._args = [str(arg) for arg in extra_args]
        if ("--appendonly", "no") in pairwise(self._args):
            self.url += "?allow_data_loss=true"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = [PROGRAM, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "always", *self._args]
        with (self.folder / "redis.log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_until(self._answers, "Redis to start")
        except BaseException:
            self.kill()
            raise

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def client(self, **options):
        """A redis-py client, to be used in a `with`."""
        return redis.Redis(
            "127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), protocol=2, **options
        )

    def call(self, *command):
        with self.client(socket_timeout=60) as client:
            return client.execute_command(*command)

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "redis.log").read_text())
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as probe:
            probe.sendall(b"PING\r\n")
            return probe.recv(100).startswith((b"+PONG", b"-NOAUTH"))
        return False


class RedisCluster:
    """Three primaries, in `nodes`."""

    def __init__(self, folder, *extra_args, own_args=((), (), ())):
        self._buses = [free_port() for _ in range(3)]
        self.nodes = [
            RedisServer(
                Path(folder) / f"node{number}",
                *("--cluster-enabled", "yes", "--cluster-port", bus, *extra_args),
                *own_args[number],
            )
            for number, bus in enumerate(self._buses)
        ]
        self.url = f"redis+cluster://127.0.0.1:{self.nodes[0].port}"

    def __enter__(self):
        with ExitStack() as stack:
            for number, node in enumerate(self.nodes):
                stack.enter_context(node)
                first, end = (16384 * edge // 3 for edge in (number, number + 1))
                node.call("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
                node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
                for other, bus in zip(self.nodes[:number], self._buses, strict=False):
                    node.call("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
            wait_until(self.is_whole, "the cluster to form")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def is_whole(self):
        return all(b"cluster_state:ok" in node.call("CLUSTER", "INFO") for node in self.nodes)

    def move_slot(self, key):
        """Move the slot of `key` to the next node as resharding does, pausing after each step."""
        slot = self.nodes[0].call("CLUSTER", "KEYSLOT", key)
        source = next(node for node in self.nodes if self._owns(node, slot))
        target = self.nodes[(self.nodes.index(source) + 1) % 3]
        source_id, target_id = (node.call("CLUSTER", "MYID") for node in (source, target))
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        yield
        while found := source.call("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.call("MIGRATE", "127.0.0.1", target.port, found[0], 0, 10_000)
            yield
        for node in sorted(self.nodes, key=lambda node: (node is not target, node is not source)):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        yield

    @staticmethod
    def _owns(node, slot):
        ranges = node.call("CLUSTER", "SLOTS")
        return any(low <= slot <= high and owner[1] == node.port for low, high, owner, *_ in ranges)
