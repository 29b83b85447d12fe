"""The calls of a pool that report, revise and retract outcomes."""

import time
from copy import copy
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from onlinesvc.client import corrections, encode, frames, singles
from onlinesvc.client.buffer import Kind, Part
from onlinesvc.client.export import event_pages
from onlinesvc.client.handle import Handle
from onlinesvc.client.modes import operation
from onlinesvc.client.results import Receipt, Receipts, Status
from onlinesvc.client.rows import Rows, message
from onlinesvc.client.values import Id, Outcome
from onlinesvc.client.writer import BaseWriter
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import calendar_order
from onlinesvc.v1 import service_pb2 as pb

W = TypeVar("W", bound=BaseWriter)
_ACTUALS = 4_000  # in a request: each may resolve dozens of forecasts
_SLOW = 0.25  # seconds for a call


class FeedbackCalls(Handle, Generic[W]):
    _writer: ClassVar[type[Any]]

    @operation
    async def feedback(
        self,
        id: Id,
        outcome: Outcome,
        *,
        revise: bool | str = False,
        happened: Any = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Report an outcome, or `revise` the event's. A malformed one raises `InvalidInput`."""
        await self._catch_up(timeout)
        if revise or happened is not None:
            many = self._feedback_many([id], [outcome], timeout, revise=revise, happened=happened)
            receipt: Receipt = (await many)[0]
        else:
            request = singles.outcome(self._roster, id, outcome)
            receipt = await self._link.gathered("Feedback", request, Receipts, timeout)
            self._touch()
        if receipt.status is Status.INVALID:
            raise InvalidInput(receipt.cause)
        return receipt

    async def _feedback_many(
        self,
        ids: Any,
        outcomes: Any,
        timeout: float | None = None,
        *,
        revise: bool | str = False,
        happened: Any = None,
        source: str = "",
        offset: int = 0,
    ) -> Receipts:
        """Report outcomes. Each gets a receipt, and a malformed one does not stop the rest.

        With a `source`, the pool remembers how far into that log it is, and skips what it has had.
        """
        await self._catch_up(timeout)
        rows = encode.outcomes(self._roster, ids, outcomes, happened)
        template = corrections.template(self.name, revise)
        if source:
            template.MergeFrom(message(pb.FeedbackRequest, source=source, offset=offset))
        return await self._report(template, rows, timeout)

    feedback_many = operation(_feedback_many)

    async def _report(
        self, template: pb.FeedbackRequest, rows: Rows, timeout: float | None
    ) -> Receipts:
        by_id, replies = "at" not in rows.columns, []
        for cut in rows.cuts() if by_id else rows.cuts(_ACTUALS):
            request = rows.write(copy(template), cut, by_id)
            request.offset += cut.start if template.source else 0
            replies.append(await self._call("Feedback", request, timeout))
        self._touch()
        return Receipts(rows.ids, replies)

    async def _report_actuals(
        self, template: pb.FeedbackRequest, rows: Rows, timeout: float | None
    ) -> Receipts:
        order = calendar_order(rows.columns["at"], rows.columns["keys"])
        sent = list(await self._report(template, rows.take(order), timeout))
        back = np.argsort(order).tolist()
        statuses, causes = [sent[at].status for at in back], [sent[at].cause for at in back]
        return Receipts(rows.ids, [pb.FeedbackResponse(statuses=statuses, causes=causes)])

    @operation
    async def actuals(
        self,
        frame: Any = None,
        *,
        at: Any = None,
        outcomes: Any = None,
        keys: Any = None,
        revise: bool | str = False,
        happened: Any = None,
        timeout: float | None = 300.0,
    ) -> Receipts:
        """Report outcomes by series and time. Each resolves all its forecasts, even later ones.

        Give `at`, `outcomes` and any `keys`, or a frame with `ds`, `y` and any `unique_id`.
        """
        await self._catch_up(timeout)
        if frame is not None:
            at, outcomes, keys = frames.actuals(frame)
        rows = encode.actuals(self._roster, at, outcomes, keys, happened)
        return await self._report_actuals(corrections.template(self.name, revise), rows, timeout)

    @operation
    async def retract(
        self,
        ids: Any = None,
        *,
        at: Any = None,
        keys: Any = None,
        since: Any = None,
        until: Any = None,
        by: str = "learned",
        timeout: float | None = 300.0,
    ) -> Receipts:
        """Unlearn events: by id, by series and time, or all from `since` up to `until`.

        A span is of when they were "learned", or `by="predicted"`.
        """
        ways = ids is not None, at is not None, since is not None
        if (
            sum(ways) != 1
            or (keys is not None and at is None)
            or (until is not None and not ways[2])
        ):
            raise InvalidInput(
                "retract: give ids, or `at` and any `keys`, or `since` and any `until`"
            )
        template = corrections.template(self.name, True, retract=True)
        if at is not None:
            return await self._report_actuals(template, encode.targets(at, keys), timeout)
        if since is not None:
            ids = await self._within(since, until, by)
        return await self._report(template, encode.named(ids), timeout)

    @operation
    async def revise(
        self,
        outcome: Outcome,
        *,
        since: Any,
        until: Any = None,
        by: str = "learned",
        name: str = "",
        timeout: float | None = 300.0,
    ) -> Receipts:
        """Give one outcome to all events from `since` up to `until`, a span as in `retract`.

        With a `name`, running it again does not undo a later revision.
        """
        if np.ndim(outcome):
            raise InvalidInput("outcome: give one for all events, or use `feedback_many`")
        ids = await self._within(since, until, by)
        receipts = await self._feedback_many(
            ids, [outcome] * len(ids), timeout, revise=name or True
        )
        if receipts.counts[Status.INVALID]:
            raise InvalidInput(receipts[receipts.statuses.index(Status.INVALID)].cause)
        return receipts

    async def _within(self, since: Any, until: Any, by: str) -> list[str]:
        within = corrections.span(since, until, by)
        return [id_ async for page in event_pages(self._call, self.name) for id_ in within(page)]

    async def _send_buffered(self, part: Part, timeout: float) -> Receipts:
        """Outcomes carry their ages, not their times, so the two clocks need not agree."""
        await self._catch_up(timeout)
        _, ids, outcomes, given = map(list, zip(*part.entries, strict=True))
        retract = part.kind is Kind.RETRACTION
        rows = Rows(ids) if retract else encode.outcomes(self._roster, ids, outcomes)
        ages = (sent := time.monotonic()) - np.array(given)
        if part.kind:  # one that has hardly waited is ordered by its arrival, which is exact
            rows.add("ages", np.where(ages < _SLOW, 0, ages))
            template = corrections.template(self.name, part.name, retract)
            return await self._report(template, rows, timeout)
        template = pb.FeedbackRequest(pool=self.name)
        rows.add("ages", ages)
        receipts = await self._report(template, rows, timeout)
        if not (receipts.counts[Status.LATE] or receipts.counts[Status.CONFLICT]):
            return receipts
        statuses = np.array(receipts.statuses)
        if (taken := time.monotonic() - sent) >= _SLOW:
            # They may have become late on the way, such as in the socket of a server that hung.
            rows = rows.take(late := np.flatnonzero(statuses == Status.LATE))
            rows.columns["ages"] += taken
            statuses[late] = (await self._report(template, rows, timeout)).statuses
        # The reward of a fallback is not learned, and is no fault of the caller's.
        fell_back = np.array([id_ in self._standby.retracted for id_ in ids])
        statuses[fell_back & (statuses == Status.CONFLICT)] = Status.LATE
        causes = [receipt.cause for receipt in receipts]
        return Receipts(ids, [pb.FeedbackResponse(statuses=statuses.tolist(), causes=causes)])

    def writer(self, capacity: int = 100_000, timeout: float = 60.0) -> W:
        """A buffer that sends feedback in the background. Closing the client flushes it."""
        writer: W = self._writer(self._link.mode, self._send_buffered, capacity, timeout)
        self._link.writers.add(writer)
        return writer
