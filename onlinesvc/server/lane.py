"""The commit loop of one pool: take all that is waiting, compute once, commit once."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from onlinesvc import wire
from onlinesvc.api.calls import give_feedback, predict
from onlinesvc.engine.pool import NoPool, Pool
from onlinesvc.engine.transactions import Transactions
from onlinesvc.errors import Error, Overloaded, Unavailable
from onlinesvc.v1 import service_pb2 as pb

Work = Callable[[Pool], Any]
Batch = pb.PredictRequest | pb.FeedbackRequest

SERVER_BYTES = 128 << 20  # held for all pools' calls
POOL_BYTES = 32 << 20  # for one pool's
_GROUP_EVENTS = 20_000  # joined into one commit


@dataclass(slots=True)
class Job:
    """A batch, which may share a commit with others, or any other work, which runs alone."""

    task: Batch | Work
    size: int  # bytes held until it is answered
    future: "asyncio.Future[Any]"
    writes: bool = True


@dataclass
class Budget:
    """The bytes that all the lanes of a server hold."""

    held: int = 0

    def check(self, lane_holds: int, size: int) -> None:
        """A pool may hold half as much as is left free, so busy ones never take all the room."""
        free = SERVER_BYTES - self.held
        if size > free:
            raise Overloaded("the server's queues are full; slow down and try again")
        if lane_holds and lane_holds + size > min(POOL_BYTES, free // 2):
            raise Overloaded("this pool's queue is full; slow down and try again")


class Lane:
    def __init__(
        self,
        transactions: Transactions,
        workers: Executor,
        budget: Budget,
        stepped: Callable[[], None],
    ) -> None:
        """`stepped` is called after each commit, and once more on falling idle."""
        self.transactions, self._workers = transactions, workers
        self._budget, self._stepped = budget, stepped
        self._queue: OrderedDict[asyncio.Future[Any], Job] = OrderedDict()
        self.held = 0  # bytes
        self.draining: asyncio.Task[None] | None = None

    def submit(self, job: Job, first: bool = False) -> None:
        self._queue[job.future] = job
        self._queue.move_to_end(job.future, last=not first)
        self._hold(job.size)
        job.future.add_done_callback(self._withdraw)
        # A task of its own, so that a caller's deadline never cancels a commit.
        self.draining = self.draining or asyncio.create_task(self._drain())

    def _hold(self, size: int) -> None:
        self.held += size
        self._budget.held += size

    def _withdraw(self, future: "asyncio.Future[Any]") -> None:
        """A caller that gives up while it waits frees its room at once."""
        if job := self._queue.pop(future, None):
            self._hold(-job.size)

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while jobs := self._take():
            results = await loop.run_in_executor(self._workers, self._run, jobs)
            self._hold(-sum(job.size for job in jobs))
            for job, result in zip(jobs, results, strict=True):
                if job.future.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.future.set_exception(result)
                else:
                    job.future.set_result(result)
            self._stepped()
        self.draining = None
        self._stepped()

    def _take(self) -> list[Job]:
        jobs: list[Job] = []
        events = 0
        for job in self._queue.values():
            if job.future.cancelled():
                continue
            events += _GROUP_EVENTS if callable(job.task) else max(1, wire.events(job.task))
            if jobs and events > _GROUP_EVENTS:
                break
            jobs.append(job)
        for job in jobs:
            del self._queue[job.future]
        return jobs

    def _run(self, jobs: Sequence[Job]) -> list[Any]:
        """Each job's result or error. A group that fails is halved, until the culprit is alone."""
        try:
            if callable(task := jobs[0].task):
                return [self.transactions.run(task, jobs[0].writes)]
            return self.transactions.run(partial(_serve, [job.task for job in jobs]))
        except Exception as error:
            if isinstance(error, Error):  # its frames would keep the requests alive in a cycle
                error.__traceback__ = error.__context__ = error.__cause__ = None
            if len(jobs) == 1 or isinstance(error, Unavailable | NoPool):
                return [error] * len(jobs)
        half = len(jobs) // 2
        return self._run(jobs[:half]) + self._run(jobs[half:])


def _serve(requests: Sequence[Any], pool: Pool) -> list[Any]:
    replies: list[Any] = [None] * len(requests)
    for kind, step in ((pb.PredictRequest, predict), (pb.FeedbackRequest, give_feedback)):
        rows = [row for row, request in enumerate(requests) if isinstance(request, kind)]
        for run in _joinable(requests, rows):
            batch = [requests[row] for row in run]
            reply = step(pool, wire.join(batch))
            pieces = wire.split(reply, list(map(wire.events, batch)))
            for row, piece in zip(run, pieces, strict=True):
                replies[row] = piece
    return replies


def _joinable(requests: Sequence[Any], rows: list[int]) -> list[list[int]]:
    """Runs of neighbours with one layout. Only neighbours, so that a stream keeps its order."""
    if len(rows) == 1:
        return [rows]
    return [list(run) for _, run in groupby(rows, lambda row: wire.layout(requests[row]))]
