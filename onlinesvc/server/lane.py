"""The commit loop of one pool: take all that is waiting, compute once, commit once."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from onlinesvc import wire
from onlinesvc.errors import Overloaded, Unavailable
from onlinesvc.pool.feedback import feedback
from onlinesvc.pool.pool import NoPool, Pool
from onlinesvc.pool.predict import predict
from onlinesvc.server.transactions import Transactions
from onlinesvc.v1 import service_pb2 as pb

Work = Callable[[Pool], Any]
Batch = pb.PredictRequest | pb.FeedbackRequest

QUEUE_BYTES = 64 << 20  # waiting for one pool
_GROUP_EVENTS = 20_000  # joined into one commit


@dataclass(slots=True)
class Job:
    """A batch, which may share a commit with others, or any other work, which runs alone."""

    task: Batch | Work
    size: int  # bytes held while it waits
    future: "asyncio.Future[Any]"
    writes: bool = True


class Lane:
    def __init__(
        self, transactions: Transactions, workers: Executor, stepped: Callable[[], None]
    ) -> None:
        self.transactions, self._workers, self._stepped = transactions, workers, stepped
        self._queue: deque[Job] = deque()
        self.queued = 0  # bytes
        self.draining: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> None:
        if self.queued and self.queued + job.size > QUEUE_BYTES:
            raise Overloaded("this pool's queue is full; slow down and try again")
        self._queue.append(job)
        self.queued += job.size
        # A task of its own, so that a caller's deadline never cancels a commit.
        self.draining = self.draining or asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while jobs := self._take():
            results = await loop.run_in_executor(self._workers, self._run, jobs)
            for job, result in zip(jobs, results, strict=True):
                if job.future.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.future.set_exception(result)
                else:
                    job.future.set_result(result)
            self._stepped()
        self.draining = None

    def _take(self) -> list[Job]:
        jobs: list[Job] = []
        events = 0
        while self._queue:
            task = self._queue[0].task
            events += _GROUP_EVENTS if callable(task) else max(1, len(task.ids))
            if jobs and events > _GROUP_EVENTS:
                break
            job = self._queue.popleft()
            self.queued -= job.size
            if not job.future.cancelled():
                jobs.append(job)
        return jobs

    def _run(self, jobs: Sequence[Job]) -> list[Any]:
        """Each job's result or error. A group that fails is halved, until the culprit is alone."""
        try:
            if callable(task := jobs[0].task):
                return [self.transactions.run(task, jobs[0].writes)]
            return self.transactions.run(partial(_serve, [job.task for job in jobs]))
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, Unavailable | NoPool):
                return [error] * len(jobs)
        half = len(jobs) // 2
        return self._run(jobs[:half]) + self._run(jobs[half:])


def _serve(requests: Sequence[Any], pool: Pool) -> list[Any]:
    replies: list[Any] = [None] * len(requests)
    for kind, step in ((pb.PredictRequest, predict), (pb.FeedbackRequest, feedback)):
        rows = [row for row, request in enumerate(requests) if isinstance(request, kind)]
        for run in _joinable(requests, rows):
            batch = [requests[row] for row in run]
            reply = step(pool, wire.join(batch))
            pieces = wire.split(reply, [len(request.ids) for request in batch])
            for row, piece in zip(run, pieces, strict=True):
                replies[row] = piece
    return replies


def _joinable(requests: Sequence[Any], rows: list[int]) -> list[list[int]]:
    """Runs of neighbours with one layout. Only neighbours, so that a stream keeps its order."""
    if len(rows) == 1:
        return [rows]
    return [list(run) for _, run in groupby(rows, lambda row: wire.layout(requests[row]))]
