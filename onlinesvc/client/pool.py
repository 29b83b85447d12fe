"""The calls of a pool that predict, change it and read it."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from onlinesvc import limits, names
from onlinesvc.client import encode, frames
from onlinesvc.client.export import read_export
from onlinesvc.client.feedback import Feedback, W
from onlinesvc.client.modes import Awaiting, Blocking, operation
from onlinesvc.client.reports import Event, Model, Preview, Stats, read_event, read_stats
from onlinesvc.client.results import (
    Choice,
    Choices,
    Observed,
    Prediction,
    Predictions,
)
from onlinesvc.client.rows import Rows, message
from onlinesvc.client.values import Id, by_name, levels_of, text
from onlinesvc.client.writer import AsyncWriter, Writer
from onlinesvc.errors import InvalidInput, Refused
from onlinesvc.v1 import service_pb2 as pb

T = TypeVar("T")
Seconds = float | timedelta


def seconds(wait: Seconds | None) -> float | None:
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


class BasePool(Feedback[W]):
    """Every call that takes `timeout` tries again until that many seconds have passed.

    Large batches go as several requests, each committed by itself. After an error, send the whole
    batch again with the same ids.
    """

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
        features: Any = None,
        eligible: Iterable[str] | None = None,
        current: str | None = None,
        advice: Mapping[str, Any] | None = None,
        key: Id | None = None,
        timeout: float | None = None,
    ) -> Choice:
        """Draw an arm. `current` is the one that your own policy would choose; see `follow`.

        An expert's advice is its estimate of each arm's reward, or under `exp4` probabilities.
        """
        self._expect(bandit=True)
        given = (id, advice, features, key, eligible, None, None, current)
        request = await self._encoded(encode.event, *given)
        result: Choice = await self._link.gathered("Predict", request, Choices, timeout)
        return result

    @operation
    async def choose_many(
        self,
        ids: Any,
        *,
        features: Any = None,
        eligible: Any = None,
        current: Any = None,
        advice: Any = None,
        keys: Any = None,
        timeout: float | None = None,
    ) -> Choices:
        """`eligible` is a list of arms, such a list for each event, or a table of booleans."""
        self._expect(bandit=True)
        await self._ask_features(features, timeout)
        given = (ids, advice, features, keys, eligible, None, None, current)
        rows = await self._encoded(encode.events, *given)
        return Choices(rows.ids, await self._serve(rows, timeout))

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
        cap: float | None = None,
    ) -> None:
        """Add an expert, hosted if it has a model. A bandit gets an arm, unless `expert`.

        `cap` is the most weight that the expert may have: 0 shadows it, and 0.05 is a canary.
        """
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

    async def _serve(self, rows: Rows, timeout: float | None) -> list[pb.PredictResponse]:
        requests = (rows.write(pb.PredictRequest(pool=self.name), c) for c in self._cuts(rows))
        return [await self._link.call("Predict", request, timeout) for request in requests]


class Pool(BasePool[Writer], Blocking):
    _writer = Writer


class AsyncPool(BasePool[AsyncWriter], Awaiting):
    _writer = AsyncWriter
