"""Hosted experts' advice for a lane. One batch is advised while another is being committed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from onlinesvc import wire
from onlinesvc.api.messages import request
from onlinesvc.engine.advising import add_late
from onlinesvc.engine.batch import read_batch
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.runner import Fetched, Runner
from onlinesvc.engine.seats import Question
from onlinesvc.errors import Error
from onlinesvc.server.jobs import Job


def can_be_asked_ahead(plan: Plan | None) -> bool:
    """A detector takes in what it scores, so it is asked only about events known to be new."""
    return bool(plan and plan.hosted and not set(plan.learners) & set(plan.detectors))


class Adviser:
    def __init__(self, runner: Runner, submit_first: Callable[[Job], None]) -> None:
        self._runner, self._submit_first = runner, submit_first
        self.lagging: dict[asyncio.Task[None], set[str]] = {}  # ids that shadows are still on

    async def ask_ahead(self, plan: Plan, jobs: Sequence[Job]) -> None:
        """A request that is refused gets no advice here, and its error from the transaction."""
        alike: dict[Hashable, list[Job]] = defaultdict(list)
        for job in jobs:
            alike[job.layout if len(jobs) > 1 else None].append(job)
        for some in alike.values():
            try:
                batch = read_batch(plan, request(wire.join([job.request for job in some])))
                ends = list(accumulate(wire.events(job.request) for job in some))
                fetched = await self.ask(Question(plan, batch, requests=ends), some)
            except Error:
                continue
            for job in some:
                job.fetched, job.ahead = [fetched], fetched

    async def ask(self, question: Question, jobs: Sequence[Job]) -> Fetched:
        fetched = await self._runner.advise(question, shadows_may_lag=question.outcomes is None)
        if fetched.late:
            task = asyncio.create_task(self._deliver(fetched, [job.future for job in jobs]))
            self.lagging[task] = set(question.batch.indexed)
        return fetched

    def holds_back(self, plan: Plan | None, ids: Sequence[str]) -> bool:
        """Outcomes wait for the shadows' advice on their events, so that it is scored."""
        indexed = plan.indexed(list(ids)) if plan else ids
        return any(not waiting.isdisjoint(indexed) for waiting in self.lagging.values())

    async def _deliver(self, fetched: Fetched, replies: Sequence["asyncio.Future[Any]"]) -> None:
        await asyncio.wait([*replies, *fetched.late.values()])
        answers = {at: ask.result() for at, ask in fetched.late.items() if not ask.exception()}
        added = asyncio.get_running_loop().create_future()
        added.add_done_callback(asyncio.Future.exception)  # a shadow is then not scored
        del self.lagging[asyncio.current_task()]  # type: ignore[arg-type]
        self._submit_first(Job(partial(add_late, fetched.question, answers), 0, added))
