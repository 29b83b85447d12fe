"""Hosted experts' advice for a lane: predictions are gathered, advised together, then queued."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

from onlinesvc import wire
from onlinesvc.api.messages import request
from onlinesvc.engine.advising import add_late
from onlinesvc.engine.batch import Batch, read_batch
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.questions import Question
from onlinesvc.engine.runner import Fetched, Runner
from onlinesvc.engine.transactions import Transactions
from onlinesvc.server.jobs import Job, Waiting, take
from onlinesvc.v1 import service_pb2 as pb

_LINGER = 0.004  # seconds that a group waits for callers that have just been answered
_BACK_OFF = 16  # groups that do not wait so, after one that did in vain
_ENOUGH_CALLS, _ENOUGH_EVENTS = 32, 1000  # beside these, a group's fixed cost is small


class Adviser:
    def __init__(
        self,
        runner: Runner,
        transactions: Transactions,
        start: Callable[[Coroutine[Any, Any, None]], None],
        enqueue: Callable[[Job, bool], None],
    ) -> None:
        """The lane's `start` runs a task, and its `enqueue` puts a job last or first."""
        self._runner, self._transactions = runner, transactions
        self._start, self._enqueue = start, enqueue
        self.waiting: Waiting = OrderedDict()
        self.lagging: dict[asyncio.Task[None], set[str]] = {}  # ids that shadows are still on
        self._advising = False
        self._committing = 0  # calls in groups that are advised, and not yet answered
        self._callers, self._answered_at, self._backing_off = 0, 0.0, 0
        self._events = 0  # that have come since the last group left
        self._changed = asyncio.Event()

    def accept(self, job: Job) -> bool:
        """Whether it is a prediction that will be advised first, and then queued."""
        if type(job.task) is not pb.PredictRequest or not (self._advising or self._plan()):
            return False
        self.waiting[job.future] = job
        self._events += job.events
        self._changed.set()
        if not self._advising:
            self._advising = True
            self._start(self._advise())
        return True

    async def ask(self, question: Question, jobs: Sequence[Job]) -> Fetched:
        fetched = await self._runner.advise(question, shadows_may_lag=question.outcomes is None)
        if fetched.late:
            task = asyncio.create_task(self._deliver(fetched, [job.future for job in jobs]))
            self.lagging[task] = set(question.batch.indexed)
        return fetched

    def holds_back(self, ids: Sequence[str]) -> bool:
        """Outcomes wait for the shadows' advice on their events, so that it is scored."""
        indexed = plan.indexed(list(ids)) if (plan := self._transactions.plan) else ids
        return any(not waiting.isdisjoint(indexed) for waiting in self.lagging.values())

    def _plan(self) -> Plan | None:
        """If its experts can be asked before a transaction has found the events to be new.

        A detector cannot, since it takes in what it scores.
        """
        plan = self._transactions.plan
        return (
            plan if plan and plan.hosted and set(plan.learners).isdisjoint(plan.detectors) else None
        )

    async def _advise(self) -> None:
        while self.waiting:
            await self._gather()
            if not (jobs := take(self.waiting, self.waiting.values())):
                break
            self._events = sum(job.events for job in self.waiting.values())
            alike: dict[Hashable, list[Job]] = defaultdict(list)
            for job in jobs:
                alike[job.layout if len(jobs) > 1 else None].append(job)
            for some in alike.values():
                with suppress(Exception):  # the transaction meets it again, and reports it
                    await self._ask_ahead(some)
            self._committing += len(jobs)
            jobs[-1].future.add_done_callback(partial(self._answered, len(jobs)))
            for job in jobs:
                self._enqueue(job, False)
        self._advising = False

    async def _gather(self) -> None:
        """A group costs a trip to each worker and a commit, so let the callers under way join."""
        while self._committing and not self._has(
            self._committing if self._backing_off else _ENOUGH_CALLS
        ):
            await self._change()
        if self._backing_off:
            self._backing_off -= 1
        elif not self._has(self._callers) and (
            (seconds := self._answered_at + _LINGER - time.monotonic()) > 0
        ):
            try:
                async with asyncio.timeout(seconds):
                    while not self._has(self._callers):
                        await self._change()
            except TimeoutError:
                self._backing_off = _BACK_OFF

    def _has(self, calls: int) -> bool:
        return len(self.waiting) >= min(calls, _ENOUGH_CALLS) or self._events >= _ENOUGH_EVENTS

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _answered(self, calls: int, _: object) -> None:
        self._callers, self._answered_at = self._committing + len(self.waiting), time.monotonic()
        self._committing -= calls
        self._changed.set()

    async def _ask_ahead(self, jobs: Sequence[Job]) -> None:
        if plan := self._plan():
            batch = read_batch(plan, request(wire.join([job.request for job in jobs])))
            ends = list(accumulate(job.events for job in jobs))
            fetched = await self.ask(Question(plan, batch, requests=ends), jobs)
            for job in jobs:
                job.fetched, job.ahead = [fetched], fetched

    async def _deliver(self, fetched: Fetched, replies: Sequence["asyncio.Future[Any]"]) -> None:
        await asyncio.wait([*replies, *fetched.late.values()])
        answers = {at: ask.result() for at, ask in fetched.late.items() if not ask.exception()}
        added = asyncio.get_running_loop().create_future()
        added.add_done_callback(asyncio.Future.exception)  # a shadow is then not scored
        del self.lagging[asyncio.current_task()]  # type: ignore[arg-type]
        self._enqueue(Job(partial(add_late, fetched.question, answers), 0, added), True)


def already_read(jobs: Sequence[Job], plan: Plan) -> Batch | None:
    """Their batch, if these very predictions were advised together."""
    if not (ahead := jobs[0].ahead) or ahead.question.plan is not plan:
        return None
    batch, events = ahead.question.batch, sum(job.events for job in jobs)
    if len(batch.ids) != events or any(job.ahead is not ahead for job in jobs):
        return None
    return batch._replace(events=batch.events._replace(advice=batch.events.advice.copy()))
