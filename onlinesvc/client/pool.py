"""A handle on one pool."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from datetime import timedelta
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from onlinesvc import limits, names
from onlinesvc.client import corrections, encode, frames
from onlinesvc.client.export import read_export
from onlinesvc.client.link import Link
from onlinesvc.client.modes import Awaiting, Blocking, operation
from onlinesvc.client.reports import Event, Model, Preview, Stats, read_event, read_stats
from onlinesvc.client.results import (
    Choice,
    Choices,
    Observed,
    Prediction,
    Predictions,
    Receipt,
    Receipts,
    Status,
)
from onlinesvc.client.roster import Roster
from onlinesvc.client.rows import Rows, message
from onlinesvc.client.values import Id, Outcome, levels_of, text
from onlinesvc.client.writer import AsyncWriter, BaseWriter, Writer
from onlinesvc.errors import InvalidInput, Refused
from onlinesvc.identity import calendar_order, canonical
from onlinesvc.v1 import service_pb2 as pb

T = TypeVar("T")
W = TypeVar("W", bound=BaseWriter)
_ACTUALS = 4_000  # in a request: each may resolve dozens of forecasts
_SLOW = 0.25  # seconds for a call
Seconds = float | timedelta


def seconds(wait: Seconds | None) -> float | None:
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


class BasePool(Generic[W]):
    """Every call that takes `timeout` tries again until that many seconds have passed.

    Large batches go as several requests, each committed by itself. After an error, send the whole
    batch again with the same ids.
    """

    _writer: ClassVar[type[Any]]

    def __init__(self, link: Link, settings: pb.Pool, declared: pb.Pool | None = None) -> None:
        self._link = link
        self.name = settings.name
        self._roster = Roster(declared or settings, settings)
        self._adopt(settings)

    def _adopt(self, settings: pb.Pool) -> None:
        self.settings = settings
        self._roster.hear(settings)
        self.experts = [expert.name for expert in settings.experts if not expert.retired]
        self.classes = settings.classes[:]
        self.arms = [arm.name for arm in settings.arms if not arm.retired]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    @operation
    async def predict(
        self,
        id: Id | None = None,
        advice: Mapping[str, Any] | Iterable[Any] | None = None,
        *,
        features: Mapping[str, Any] | None = None,
        key: Id | None = None,
        at: Any = None,
        horizon: int | None = None,
        timeout: float | None = None,
    ) -> Prediction:
        """Blend one event's advice. With no id, one is made; it is in the result."""
        self._expect(bandit=False)
        request = await self._encoded(encode.event, id, advice, features, key, None, at, horizon)
        result: Prediction = await self._link.gathered("Predict", request, Predictions, timeout)
        return result

    async def _predict_many(
        self,
        ids: Any,
        advice: Any = None,
        *,
        features: Any = None,
        keys: Any = None,
        at: Any = None,
        horizons: Any = None,
        timeout: float | None = None,
    ) -> Predictions:
        """Advice and features are each an array, a data frame, or a dict of columns.

        `at` is the time that each forecast is for, by which `actuals` finds it. Intervals are
        learned by `horizons`, in steps ahead: by default, the rank of `at` within its key here.
        """
        self._expect(bandit=False)
        await self._ask_features(features, timeout)
        rows = await self._encoded(encode.events, ids, advice, features, keys, None, at, horizons)
        return Predictions(rows.ids, await self._serve(rows, timeout))

    predict_many = operation(_predict_many)

    @operation
    async def blend(self, frame: T, name: str = "blend", *, timeout: float | None = None) -> T:
        """Predict the rows of a frame in Nixtla's layout, and return it with the blend as a column.

        Quantiles and intervals come as `-lo-` and `-hi-` columns.
        The same frame again gets the same answers.
        """
        ids, advice, given = await self._encoded(frames.forecasts, frame, name)
        served = await self._predict_many(ids, advice or None, **given, timeout=timeout)
        blended: T = frames.with_columns(frame, frames.results(served, name))
        return blended

    @operation
    async def choose(
        self,
        id: Id | None = None,
        *,
        eligible: Iterable[str] | None = None,
        advice: Mapping[str, Any] | None = None,
        key: Id | None = None,
        timeout: float | None = None,
    ) -> Choice:
        """Draw an arm. Only the rule `exp4` takes advice."""
        self._expect(bandit=True)
        request = await self._encoded(encode.event, id, advice, None, key, eligible)
        result: Choice = await self._link.gathered("Predict", request, Choices, timeout)
        return result

    @operation
    async def choose_many(
        self,
        ids: Any,
        *,
        eligible: Any = None,
        advice: Any = None,
        keys: Any = None,
        timeout: float | None = None,
    ) -> Choices:
        """`eligible` is a list of arms, such a list for each event, or a table of booleans."""
        self._expect(bandit=True)
        rows = await self._encoded(encode.events, ids, advice, None, keys, eligible)
        return Choices(rows.ids, await self._serve(rows, timeout))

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
        if revise or happened is not None:
            many = self._feedback_many([id], [outcome], timeout, revise=revise, happened=happened)
            receipt: Receipt = (await many)[0]
        else:
            if type(outcome) is float and type(id) is str and id.isascii() and not self.classes:
                request = pb.FeedbackRequest(pool=self.name, ids=[id], values=[outcome])
            else:
                rows = encode.outcomes(self._roster, [id], [outcome])
                request = rows.write(pb.FeedbackRequest(pool=self.name), slice(None))
            receipt = await self._link.gathered("Feedback", request, Receipts, timeout)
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
        rows = encode.outcomes(self._roster, ids, outcomes, happened)
        heading = corrections.heading(self.name, revise)
        if source:
            heading.MergeFrom(message(pb.FeedbackRequest, source=source, offset=offset))
        return await self._report(heading, rows, timeout)

    feedback_many = operation(_feedback_many)

    async def _report(
        self, heading: pb.FeedbackRequest, rows: Rows, timeout: float | None
    ) -> Receipts:
        by_id, replies = "at" not in rows.columns, []
        for cut in rows.cuts() if by_id else rows.cuts(_ACTUALS):
            request = rows.write(copy(heading), cut, by_id)
            request.offset += cut.start if heading.source else 0
            replies.append(await self._link.call("Feedback", request, timeout))
        return Receipts(rows.ids, replies)

    async def _report_actuals(
        self, heading: pb.FeedbackRequest, rows: Rows, timeout: float | None
    ) -> Receipts:
        order = calendar_order(rows.columns["at"], rows.columns["keys"])
        sent = list(await self._report(heading, rows.take(order), timeout))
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
        if frame is not None:
            at, outcomes, keys = frames.actuals(frame)
        rows = encode.actuals(self._roster, at, outcomes, keys, happened)
        return await self._report_actuals(corrections.heading(self.name, revise), rows, timeout)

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
        heading = corrections.heading(self.name, True, retract=True)
        if at is not None:
            return await self._report_actuals(heading, encode.targets(at, keys), timeout)
        if since is not None:
            pages = await self._pages(advice=False)
            ids = [id_ for page in pages for id_ in corrections.within(page, since, until, by)]
        return await self._report(heading, encode.named(ids), timeout)

    @operation
    async def backfill(self, ids: Any, advice: Any, *, timeout: float | None = 300.0) -> int:
        """Give experts that joined late their advice for earlier events, which are relearned.

        Returns how many of the events the pool still has.
        """
        rows = await self._encoded(encode.events, ids, advice, None, None, None)
        requests = (rows.write(pb.PredictRequest(pool=self.name), c) for c in self._cuts(rows))
        return sum([(await self._link.call("Backfill", one, timeout)).events for one in requests])

    @operation
    async def settle(self, timeout: float | None = 600.0) -> None:
        """Wait until the revisions, retractions and changes of rule so far have been learned."""
        await self._link.call("Settle", pb.PoolName(pool=self.name), timeout)

    @operation
    async def preview(
        self,
        *,
        rule: str | None = None,
        params: Mapping[str, float] | None = None,
        loss: str | None = None,
        timeout: float | None = 600.0,
    ) -> Preview:
        """How `update` with these would score on the remembered events. It changes nothing."""
        request = message(pb.UpdatePoolRequest, pool=self.name, rule=rule, params=params, loss=loss)
        reply = await self._link.call("Preview", request, timeout)
        return Preview(reply.events, reply.loss, reply.regret, dict(reply.weights))

    async def _send_buffered(
        self, ids: list[Id], outcomes: list[Outcome], given: list[float], timeout: float
    ) -> Receipts:
        """Each says how long it has waited, which takes no agreement between clocks."""
        rows = encode.outcomes(self._roster, ids, outcomes)
        heading, sent = pb.FeedbackRequest(pool=self.name), time.monotonic()
        rows.add("ages", sent - np.array(given))
        receipts = await self._report(heading, rows, timeout)
        if (taken := time.monotonic() - sent) < _SLOW or not receipts.counts[Status.LATE]:
            return receipts
        # They may have become late on the way, such as in the socket of a server that hung.
        statuses = np.array(receipts.statuses)
        rows = rows.take(late := np.flatnonzero(statuses == Status.LATE))
        rows.columns["ages"] += taken
        statuses[late] = (await self._report(heading, rows, timeout)).statuses
        causes = [receipt.cause for receipt in receipts]
        return Receipts(
            receipts.ids, [pb.FeedbackResponse(statuses=statuses.tolist(), causes=causes)]
        )

    def writer(self, capacity: int = 100_000, timeout: float = 60.0) -> W:
        """A buffer that sends feedback in the background. Closing the client flushes it."""
        writer: W = self._writer(self._link.mode, self._send_buffered, capacity, timeout)
        self._link.writers.add(writer)
        return writer

    @operation
    async def observe(
        self,
        ids: Any,
        advice: Any,
        outcomes: Any,
        *,
        features: Any = None,
        keys: Any = None,
        at: Any = None,
        horizons: Any = None,
        rounds: Any = None,
        source: str = "",
        offset: int = 0,
        mark: str = "",
        timeout: float | None = 300.0,
    ) -> Observed:
        """Learn from history: each row, or each run of rows in one round, is predicted first.

        With a `source`, the pool remembers how many of its rows it has had, and skips those.
        """
        await self._ask_features(features, timeout)
        given = (ids, advice, features, keys, outcomes, rounds, at, horizons)
        rows, answers = await self._encoded(encode.history, *given)
        learned = skipped = 0
        for cut in self._cuts(rows, answers.columns.get("rounds")):
            request = message(pb.ObserveRequest, source=source, offset=offset + cut.start)
            request.mark = mark if cut.stop >= len(rows.ids) else ""
            request.events.pool = self.name
            rows.write(request.events, cut)
            answers.write(request, cut, ids=False)
            reply = await self._link.call("Observe", request, timeout)
            learned, skipped = learned + reply.learned, skipped + reply.skipped
        return Observed(learned, skipped)

    @operation
    async def position(self, source: str) -> tuple[int, str]:
        """How many rows of a source were observed, and the mark given with the last of them."""
        request = pb.PositionRequest(pool=self.name, source=source)
        reply = await self._link.call("GetPosition", request)
        return reply.rows, reply.mark

    @operation
    async def add(
        self,
        name: str,
        model: Model | str | None = None,
        *,
        detector: bool = False,
        expert: bool = False,
    ) -> None:
        """Add an expert, hosted if it has a model. A bandit gets an arm, unless `expert`."""
        if self.arms and not (model or detector or expert):
            await self._update(add_arms=[name])
        else:
            member = message(pb.Expert, name=name, model=str(model or ""), detector=detector)
            await self._update(add_experts=[member])

    @operation
    async def retire(self, name: str) -> None:
        """Retire an expert or an arm. Its pending events are still learned."""
        await self._update(retire=[name])

    @operation
    async def update(
        self,
        *,
        wait: Seconds | None = None,
        max_pending: int | None = None,
        memory: int | None = None,
        deadline: Seconds | None = None,
        confidence: float | None = None,
        label_budget: float | None = None,
        intervals: Iterable[float] = (),
        rule: str | None = None,
        params: Mapping[str, float] | None = None,
        loss: str | None = None,
        score_when_full: bool | None = None,
        confirm: bool = False,
    ) -> None:
        """Change the settings that may change. A wait of 0 is for ever.

        A new rule, parameters or loss take over once they have learned the remembered events.
        """
        await self._update(
            rule=rule,
            params=params,
            loss=loss,
            score_when_full=score_when_full,
            confirm=confirm,
            wait=seconds(wait),
            max_pending=max_pending,
            memory=memory,
            deadline=seconds(deadline),
            confidence=confidence,
            label_budget=label_budget,
            intervals=intervals,
        )

    @operation
    async def stats(self, key: Id | None = None, *, timeout: float | None = None) -> Stats:
        request = pb.StatsRequest(pool=self.name, key=text(key))
        return read_stats(await self._link.call("GetStats", request, timeout))

    @operation
    async def event(self, id: Id) -> Event:
        """What was known and served for an event that is pending or remembered."""
        request = pb.EventRequest(pool=self.name, id=text(id))
        return read_event(await self._link.call("GetEvent", request))

    @operation
    async def export(self) -> dict[str, Any]:
        """The pending and remembered events, oldest first, as a dict of columns."""
        pages = await self._pages(advice=True)
        # Read last, so that it has every arm of the pages.
        self._adopt(await self._link.call("GetPool", pb.PoolName(pool=self.name)))
        return read_export(self.settings, [page for page in pages if page.ids])

    @operation
    async def review(self, limit: int = 100) -> list[Event]:
        """The oldest pending events whose outcomes the pool asks for. Answer with `feedback`."""
        found: list[Event] = []
        request = pb.ReviewRequest(pool=self.name)
        while len(found) < limit:
            request.limit = min(limit - len(found), limits.REVIEW)
            page = await self._link.call("Review", request)
            found += map(read_event, page.events)
            if not page.next:
                break
            request.cursor = page.next
        return found

    async def _pages(self, advice: bool) -> list[pb.EventPage]:
        request, pages = pb.ListEventsRequest(pool=self.name, advice=advice), list[pb.EventPage]()
        while not pages or request.cursor:
            pages.append(await self._link.call("ListEvents", request))
            request.cursor = pages[-1].next
        return pages

    async def _update(self, **changes: Any) -> None:
        request = message(pb.UpdatePoolRequest, pool=self.name, **changes)
        settings = await self._link.call("UpdatePool", request)
        self._roster.change(request)
        self._adopt(settings)

    def _expect(self, bandit: bool) -> None:
        if bool(self.arms) != bandit:
            verb = "choose" if self.arms else "predict"
            raise Refused(f"pool {names.quoted(self.name)} answers `{verb}`")

    async def _ask_features(self, features: Any, timeout: float | None) -> None:
        """A level of an index is a feature if a model names it. Learners take whatever comes."""
        if not levels_of(features):
            return
        hosted = {expert.model for expert in self.settings.experts if expert.model}
        if hosted != self._roster.models:
            models = (await self._link.call("ListModels", pb.Empty(), timeout)).models
            used = [model for model in models if model.reference in hosted]
            self._roster.features = {name for model in used for name in model.features}
            self._roster.models = hosted

    async def _encoded(self, write: Callable[..., T], *given: Any) -> T:
        given = tuple(list(one) if hasattr(one, "__next__") else one for one in given)
        try:
            return write(self._roster, *given)
        except InvalidInput:  # the pool may have changed since this handle last heard
            self._adopt(await self._link.call("GetPool", pb.PoolName(pool=self.name)))
            return write(self._roster, *given)

    def _cuts(self, rows: Rows, rounds: Any = None) -> list[slice]:
        options = len(self.classes) + len(self.settings.arms) + len(self.settings.quantiles)
        # Half of the limit leaves room for experts added since this handle last heard.
        cuts = rows.cuts(
            limits.events_per_request(len(self.settings.experts), options) // 2, rounds
        )
        if len(cuts) > 1:
            names.check("ids", rows.ids, limits.ID)  # no one request might see a repeat
            if (spelled := canonical(rows.ids)) is not rows.ids:
                names.check("ids", spelled, sys.maxsize)
        return cuts

    async def _serve(self, rows: Rows, timeout: float | None) -> list[pb.PredictResponse]:
        requests = (rows.write(pb.PredictRequest(pool=self.name), c) for c in self._cuts(rows))
        return [await self._link.call("Predict", request, timeout) for request in requests]


class Pool(BasePool[Writer], Blocking):
    _writer = Writer


class AsyncPool(BasePool[AsyncWriter], Awaiting):
    _writer = AsyncWriter
