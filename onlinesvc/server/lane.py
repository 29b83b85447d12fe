"""The commit loop of one pool: take all that is waiting, compute once, commit once."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from onlinesvc import wire
from onlinesvc.api.calls import give_feedback, predict
from onlinesvc.api.messages import write
from onlinesvc.engine.hosted import Unadvised
from onlinesvc.engine.pool import NoPool, Pool
from onlinesvc.engine.questions import Question
from onlinesvc.engine.runner import Fetched, Runner
from onlinesvc.engine.serving import serve
from onlinesvc.engine.transactions import QUESTIONS, RunAlone, Transaction, Transactions
from onlinesvc.errors import Overloaded, Unavailable
from onlinesvc.server.advisers import Adviser, already_read
from onlinesvc.server.groups import Groups
from onlinesvc.server.jobs import Job, Waiting, take
from onlinesvc.v1 import service_pb2 as pb

SERVER_BYTES = 128 << 20  # held for all pools' calls
POOL_BYTES = 32 << 20  # for one pool's
_SMALL = 128  # events in a transaction that may share a thread with other pools' own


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
        runner: Runner,
        groups: Groups,
        budget: Budget,
        stepped: Callable[[], None],
    ) -> None:
        """`stepped` is called after each commit, and once more on falling idle."""
        self.transactions, self._groups = transactions, groups
        self._budget, self._stepped = budget, stepped
        self.adviser = Adviser(runner, transactions, self._start, self._enqueue)
        self._queue: Waiting = OrderedDict()
        self.held = 0  # bytes
        self.tasks: set[asyncio.Task[None]] = set()  # none if it is idle
        self._draining = False

    def submit(self, job: Job, first: bool = False) -> None:
        self._hold(job.size)
        job.future.add_done_callback(self._withdraw)
        if not self.adviser.accept(job):
            self._enqueue(job, first)

    def _enqueue(self, job: Job, first: bool = False) -> None:
        if job.future.cancelled():
            self._hold(-job.size)
            return
        self._queue[job.future] = job
        self._queue.move_to_end(job.future, last=not first)
        if not self._draining:
            self._draining = True
            self._start(self._drain())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        """A task of its own, so that a caller's deadline never cancels a commit."""
        self.tasks.add(asyncio.create_task(self._tracked(work)))

    async def _tracked(self, work: Coroutine[Any, Any, None]) -> None:
        await work
        self.tasks.discard(asyncio.current_task())
        if not self.tasks:
            self._stepped()

    def _hold(self, size: int) -> None:
        self.held += size
        self._budget.held += size

    def _withdraw(self, future: "asyncio.Future[Any]") -> None:
        """A caller that gives up while it waits frees its room at once."""
        if job := self._queue.pop(future, None) or self.adviser.waiting.pop(future, None):
            self._hold(-job.size)

    async def _drain(self) -> None:
        while jobs := take(self._queue, self._ready()):
            self._answer(jobs, await self._run(jobs))
            self._stepped()
        self._draining = False

    def _ready(self) -> Iterator[Job]:
        """Feedback keeps its order, also when some has to wait."""
        held = False
        for job in self._queue.values():
            if self.adviser.lagging and isinstance(job.task, pb.FeedbackRequest):
                held = held or self.adviser.holds_back(job.task.ids)
                if held:
                    continue
            yield job

    def _answer(self, jobs: Sequence[Job], results: Sequence[Any]) -> None:
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, Unadvised):
                self._start(self._advise_aside(job, result.question))
                continue
            self._hold(-job.size)
            if job.future.cancelled():
                continue
            if isinstance(result, Exception):
                job.future.set_exception(result)
            else:
                job.future.set_result(result)

    async def _advise_aside(self, job: Job, question: Question) -> None:
        """A history may take its learners minutes, and the lane goes on meanwhile."""
        asking = asyncio.create_task(self.adviser.ask(question, [job]))
        job.future.add_done_callback(lambda _: asking.cancel())
        await asyncio.wait([asking])
        if asking.cancelled() or asking.exception():
            self._answer([job], [None if asking.cancelled() else asking.exception()])
        else:
            job.fetched = [*job.fetched, asking.result()]
            self._enqueue(job)

    async def _run(self, jobs: Sequence[Job], halved: bool = False) -> list[Any]:
        """Each job's result or error. A group that fails is halved, until the culprit is alone."""
        fetched = list({id(one): one for job in jobs for one in job.fetched}.values())
        if halved:  # another request's features may be what an expert failed on
            fetched = [one for one in fetched if not one.blames_rows()]
        for asked in range(QUESTIONS + 1):
            result = await self._transact(jobs, fetched)
            if not isinstance(result, Unadvised):
                break
            if callable(jobs[0].task) and len(fetched) < QUESTIONS:
                return [result]
            if asked == QUESTIONS or callable(jobs[0].task):
                result = Unavailable("the pool kept changing while its experts were asked")
                break
            try:
                fetched.append(await self.adviser.ask(result.question, jobs))
            except Exception as error:
                return [error] * len(jobs)
        if not isinstance(result, Exception):
            return list(result)
        if len(jobs) == 1 or (isinstance(result, Unavailable | NoPool) and asked < QUESTIONS):
            return [result] * len(jobs)
        for job in jobs:
            job.fetched = fetched
        half = len(jobs) // 2
        return await self._run(jobs[:half], True) + await self._run(jobs[half:], True)

    async def _transact(self, jobs: Sequence[Job], fetched: Sequence[Fetched]) -> Any:
        """The jobs' results, or one error."""
        first = jobs[0].task
        work = (lambda pool: [first(pool)]) if callable(first) else partial(_serve, jobs)
        transaction = Transaction(self.transactions, work, fetched)
        small = sum(job.events for job in jobs) <= _SMALL
        if small and self.transactions.is_quick:
            result = await self._groups.join(transaction)
            if not isinstance(result, RunAlone):
                return result
        return await self._groups.alone(transaction, jobs[0].writes)


def _serve(jobs: Sequence[Job], pool: Pool) -> list[Any]:
    if len(jobs) == 1 and not jobs[0].ahead:
        request = jobs[0].request
        return [(predict if type(request) is pb.PredictRequest else give_feedback)(pool, request)]
    replies: list[Any] = [None] * len(jobs)
    for kind, step in ((pb.PredictRequest, predict), (pb.FeedbackRequest, give_feedback)):
        rows = [row for row, job in enumerate(jobs) if isinstance(job.task, kind)]
        for run in _joinable(jobs, rows):
            batch = [jobs[row].request for row in run]
            if read := already_read([jobs[row] for row in run], pool.plan):
                reply: Any = write(pb.PredictResponse(), serve(pool, read))
            else:
                reply = step(pool, wire.join(batch))
            pieces = wire.split(reply, list(map(wire.events, batch)))
            for row, piece in zip(run, pieces, strict=True):
                replies[row] = piece
    return replies


def _joinable(jobs: Sequence[Job], rows: list[int]) -> list[list[int]]:
    """Runs of neighbours with one layout. Only neighbours, so that a stream keeps its order."""
    if len(rows) == 1:
        return [rows]
    return [list(run) for _, run in groupby(rows, lambda row: jobs[row].layout)]
