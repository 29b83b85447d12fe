"""The workers that have loaded one model: starting them, lending them out, and replacing them."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakSet

from experts import Hosts, ModelError
from experts.hosts import NO_HOSTS
from experts.loading import recognise
from experts.workers import MEMORY, Killed, Worker
from experts.workers.messages import About
from onlinesvc.engine.journal import Mark
from onlinesvc.errors import InvalidInput

LOADING_SECONDS = 120.0
WORKERS = 128
KILLS = 5  # in a row, after which a call is given up


class Hosting(NamedTuple):
    """What the operator allows."""

    memory: int = MEMORY  # bytes for one worker
    workers: int = WORKERS  # past this many, those that have been idle longest are stopped
    hosts: Hosts = NO_HOSTS

    @classmethod
    def of(cls, hosts: str, megabytes: int, workers: int = WORKERS) -> "Hosting":
        if megabytes < 256:
            raise InvalidInput("expert memory: give 256 MB or more")
        try:
            return cls(megabytes << 20, workers, Hosts.parse(hosts))
        except ModelError as error:
            raise InvalidInput(f"remote hosts: {error}") from None


class Launcher:
    """Starts all the workers of one runner. Once it is closed, none is left and none starts."""

    def __init__(self, hosting: Hosting) -> None:
        self.hosting, self._closed = hosting, False
        self._started: WeakSet[Worker] = WeakSet()

    async def start(self, kind: str, in_background: bool) -> Worker:
        if not self._closed:
            worker = await Worker.start(kind, self.hosting.memory, in_background)
            if not self._closed:
                self._started.add(worker)
                return worker
            worker.stop()
        raise ModelError("the server is stopping")

    def close(self) -> None:
        self._closed = True
        for worker in list(self._started):
            worker.stop()


class State(NamedTuple):
    """A learner's. Other models have the empty one."""

    snapshot: bytes = b""
    mark: Mark = Mark()
    lineage: int = 0
    learned: int = 0  # rows since the snapshot was read from the store
    seen: int = 0


@dataclass(eq=False)
class Replica:
    """A worker that has loaded the model."""

    worker: Worker
    about: About
    state: State | None = field(default_factory=State)  # None if it may be half changed
    used: float = field(default_factory=time.monotonic)

    async def restore(self, state: State) -> None:
        self.state = None
        await self.worker.call(LOADING_SECONDS, "restore", state.snapshot)
        self.state = state


@dataclass(eq=False)
class Crew:
    """It grows, up to `most`, while callers find every worker busy."""

    fetch: Callable[[], bytes]  # the model; it blocks
    classes: tuple[str, ...]
    launcher: Launcher
    most: int = 1
    in_background: bool = False
    state: State = field(default_factory=State)  # with which a worker starts

    def __post_init__(self) -> None:
        self.idle: list[Replica] = []  # the longest idle first
        self.size = 0
        self._loading: asyncio.Task[Exception | None] | None = None
        self._changed = asyncio.Event()
        self._closed, self._waiting = False, 0

    async def take(self) -> Replica:
        """Whichever comes first: one that is given back, or a new one."""
        self._waiting += 1
        try:
            while not self.idle:
                loading = self.start()
                self._changed.clear()
                await self._changed.wait()
                if loading and loading.done() and not self.size and (error := loading.result()):
                    raise error
            return self.idle.pop()
        finally:
            self._waiting -= 1
            if self._closed:
                self.close()

    def give(self, replica: Replica) -> None:
        replica.used = time.monotonic()
        self.idle.append(replica)
        if self._closed or not replica.worker.alive:
            self.remove(replica)
        self._changed.set()

    def start(self) -> "asyncio.Task[Exception | None] | None":
        if not self._loading and self.size < self.most:
            self._loading = asyncio.create_task(self._load())
        return self._loading

    def remove(self, replica: Replica) -> None:
        self.idle.remove(replica)
        self.size -= 1
        replica.worker.stop()

    def close(self) -> None:
        """Calls under way may finish, and so may those that wait for a worker."""
        self._closed = True
        for replica in [] if self._waiting else list(self.idle):
            self.remove(replica)

    async def _load(self) -> Exception | None:
        try:
            data = await asyncio.to_thread(self.fetch)
            kind = await asyncio.to_thread(recognise, data)
            for attempt in range(1, KILLS + 1):
                try:
                    replica = await self._start_replica(kind, data)
                    break
                except Killed:
                    if attempt == KILLS:
                        raise
            self.size += 1
            self.idle.append(replica)
            if self._closed:
                self.close()
        except Exception as error:
            return error
        finally:
            self._loading = None
            self._changed.set()
        return None

    async def _start_replica(self, kind: str, data: bytes) -> Replica:
        hosts = self.launcher.hosting.hosts.for_kind(kind)
        worker = await self.launcher.start(kind, self.in_background)
        try:
            replica = Replica(
                worker, await worker.call(LOADING_SECONDS, "load", data, self.classes, hosts)
            )
            if self.state.snapshot:
                await replica.restore(self.state)
        except BaseException:
            worker.stop()
            raise
        if kind == "remote":  # its workers only wait
            self.most = max(self.most, 32)
        return replica
