"""The calls of a pool that warm it up, change it and read it."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from onlinesvc import limits
from onlinesvc.client import encode
from onlinesvc.client.export import event_pages, read_export
from onlinesvc.client.feedback import W
from onlinesvc.client.modes import Awaiting, Blocking, operation
from onlinesvc.client.reports import Event, Model, Preview, Stats, read_event, read_stats
from onlinesvc.client.results import Observed
from onlinesvc.client.rows import message
from onlinesvc.client.serving import ServingCalls
from onlinesvc.client.values import Id, by_name, text
from onlinesvc.client.writer import AsyncWriter, Writer
from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb

Seconds = float | timedelta


def seconds(wait: Seconds | None) -> float | None:
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


class BasePool(ServingCalls[W]):
    """Every call that takes `timeout` tries again until that many seconds have passed.

    Large batches go as several requests, each committed by itself. After an error, send the whole
    batch again with the same ids.
    """

    @operation
    async def backfill(self, ids: Any, advice: Any, *, timeout: float | None = 300.0) -> int:
        """Give experts that joined late their advice for earlier events, which are relearned.

        Returns how many of the events the pool still has.
        """
        rows = await self._encoded(timeout, encode.events, ids, advice, None, None, None)
        requests = (self._request(rows, cut) for cut in self._cuts(rows))
        return sum([(await self._call("Backfill", one, timeout)).events for one in requests])

    @operation
    async def settle(self, timeout: float | None = 600.0) -> None:
        """Wait until the revisions, retractions and changes of rule so far have been learned."""
        await self._call("Settle", pb.PoolName(pool=self.name), timeout)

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
        reply = await self._call("Preview", request, timeout)
        return Preview(reply.events, reply.loss, reply.regret, dict(reply.weights))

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
        rows, answers = await self._encoded(timeout, encode.history, *given)
        learned = skipped = 0
        for cut in self._cuts(rows, answers.columns.get("rounds")):
            request = message(pb.ObserveRequest, source=source, offset=offset + cut.start)
            request.mark = mark if cut.stop >= len(rows.ids) else ""
            request.events.pool = self.name
            rows.write(request.events, cut)
            answers.write(request, cut, ids=False)
            reply = await self._call("Observe", request, timeout)
            learned, skipped = learned + reply.learned, skipped + reply.skipped
        self._touch()
        return Observed(learned, skipped)

    @operation
    async def position(self, source: str) -> tuple[int, str]:
        """How many rows of a source were observed, and the mark given with the last of them."""
        request = pb.PositionRequest(pool=self.name, source=source)
        reply = await self._call("GetPosition", request)
        return reply.rows, reply.mark

    @operation
    async def add(
        self,
        name: str,
        model: Model | str | None = None,
        *,
        detector: bool = False,
        expert: bool = False,
        cap: float | None = None,
    ) -> None:
        """Add an expert, hosted if it has a model. A bandit gets an arm, unless `expert`.

        `cap` is the most weight that the expert may have: 0 shadows it, and 0.05 is a canary.
        """
        await self._catch_up(None)
        if self.arms and not (model or detector or expert):
            if cap is not None:
                raise InvalidInput("cap: an arm has none. For an expert, give expert=True")
            await self._update(add_arms=[name])
        else:
            member = message(
                pb.Expert, name=name, model=str(model or ""), detector=detector, cap=cap
            )
            await self._update(add_experts=[member])

    @operation
    async def cap(self, name: str, cap: float) -> None:
        """Set the most weight that an expert may have. At 0 it is still scored; 1 is no limit."""
        await self._update(caps={name: cap})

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
        costs: Mapping[Any, float] | None = None,
        threshold: float | None = None,
        follow: float | None = None,
        confirm: bool = False,
    ) -> None:
        """Change the settings that may change. A wait of 0 is for ever.

        A new rule, parameters or loss take over once they have learned the remembered events.
        `costs` and `threshold` each replace both, and `costs={}` goes back to the likeliest class.
        """
        await self._catch_up(None)
        by_class = by_name("costs", costs, self.classes)
        cleared = costs is not None and not by_class and threshold is None
        await self._update(
            costs=by_class,
            threshold=0 if cleared else threshold,
            follow=follow,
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
        stats = await self._call("GetStats", request, timeout)
        if not request.key:
            self._standby.hear(stats)
        return read_stats(stats)

    @operation
    async def event(self, id: Id) -> Event:
        """What was known and served for an event that is pending or remembered."""
        request = pb.EventRequest(pool=self.name, id=text(id))
        return read_event(await self._call("GetEvent", request))

    @operation
    async def export(self) -> dict[str, Any]:
        """The pending and remembered events, oldest first, as a dict of columns."""
        pages = [page async for page in event_pages(self._call, self.name, advice=True)]
        # Read last, so that it has every arm of the pages.
        self._adopt(await self._call("GetPool", pb.PoolName(pool=self.name)))
        return read_export(self.settings, [page for page in pages if page.ids])

    @operation
    async def review(self, limit: int = 100) -> list[Event]:
        """The oldest pending events whose outcomes the pool asks for. Answer with `feedback`."""
        found: list[Event] = []
        request = pb.ReviewRequest(pool=self.name)
        while len(found) < limit:
            request.limit = min(limit - len(found), limits.REVIEW)
            page = await self._call("Review", request)
            found += map(read_event, page.events)
            if not page.next:
                break
            request.cursor = page.next
        return found


class Pool(BasePool[Writer], Blocking):
    _writer = Writer


class AsyncPool(BasePool[AsyncWriter], Awaiting):
    _writer = AsyncWriter
