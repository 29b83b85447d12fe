"""A request that waits in a lane."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from onlinesvc import wire
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.runner import Fetched
from onlinesvc.v1 import service_pb2 as pb

Work = Callable[[Pool], Any]
Batch = pb.PredictRequest | pb.FeedbackRequest
COMMIT_EVENTS = 20_000  # the most that are joined into one commit


@dataclass(slots=True)
class Job:
    """A batch, which may share a commit with others, or any other work, which runs alone."""

    task: Batch | Work
    size: int  # bytes held until it is answered
    future: "asyncio.Future[Any]"
    writes: bool = True
    fetched: Sequence[Fetched] = ()  # hosted experts' advice
    ahead: Fetched | None = None  # that which was fetched for its group, before any transaction
    events: int = field(init=False)
    _layout: Hashable = None

    def __post_init__(self) -> None:
        self.events = COMMIT_EVENTS if callable(self.task) else max(1, wire.events(self.task))

    @property
    def request(self) -> Any:
        """The task, where it is known to be a batch."""
        return self.task

    @property
    def layout(self) -> Hashable:
        self._layout = self._layout or wire.layout(self.request)
        return self._layout


Waiting = OrderedDict["asyncio.Future[Any]", Job]


def take(waiting: Waiting, ready: Iterable[Job]) -> list[Job]:
    """As many of the ready jobs as one commit may have."""
    jobs: list[Job] = []
    events = 0
    for job in ready:
        if job.future.cancelled():
            continue
        events += job.events
        if jobs and events > COMMIT_EVENTS:
            break
        jobs.append(job)
    for job in jobs:
        del waiting[job.future]
    return jobs
