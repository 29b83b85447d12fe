"""The calls of a pool that predict and choose."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from onlinesvc import names
from onlinesvc.client import encode, frames, singles
from onlinesvc.client.fallback import Fallback, checked, choices, predictions
from onlinesvc.client.feedback import FeedbackCalls, W
from onlinesvc.client.modes import operation
from onlinesvc.client.outage import Hurry, Limit, Unsent
from onlinesvc.client.results import Choice, Choices, Prediction, Predictions
from onlinesvc.client.rows import Rows
from onlinesvc.client.standby import OUTAGES
from onlinesvc.client.values import Id, levels_of
from onlinesvc.errors import Error, Exhausted, Refused, Unavailable
from onlinesvc.v1 import service_pb2 as pb

T = TypeVar("T")
Answers = TypeVar("Answers", Predictions, Choices)


class ServingCalls(FeedbackCalls[W]):
    """With a `fallback`, a call is answered within its `timeout` even if the pool is down."""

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
        fallback: Fallback = None,
        timeout: float | None = None,
    ) -> Prediction:
        """Blend one event's advice. With no id, one is made; it is in the result.

        `fallback` is True to blend by the last weights seen, or else the answer to give.
        """
        fallback, limit = await self._prepare(False, fallback, timeout, advice)
        given = (id, advice, features, key, None, at, horizon)
        request = await self._encoded(limit, singles.event, *given)
        result: Prediction = await self._serve_one(Predictions, request, fallback, limit)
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
        fallback: Fallback = None,
        timeout: float | None = None,
    ) -> Predictions:
        """Advice and features are each an array, a data frame, or a dict of columns.

        `at` is the time that each forecast is for, by which `actuals` finds it. Intervals are
        learned by `horizons`, in steps ahead: by default, the rank of `at` within its key here.
        """
        fallback, limit = await self._prepare(False, fallback, timeout, advice, features)
        given = (ids, advice, features, keys, None, at, horizons)
        rows = await self._encoded(limit, encode.events, *given)
        return await self._serve(Predictions, rows, fallback, limit)

    predict_many = operation(_predict_many)

    @operation
    async def blend(self, frame: T, name: str = "blend", *, timeout: float | None = None) -> T:
        """Predict the rows of a frame in Nixtla's layout, and return it with the blend as a column.

        Quantiles and intervals come as `-lo-` and `-hi-` columns.
        The same frame again gets the same answers.
        """
        ids, advice, given = await self._encoded(timeout, frames.forecasts, frame, name)
        served = await self._predict_many(
            ids, advice or None, **given, fallback=False, timeout=timeout
        )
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
        fallback: Fallback = None,
        timeout: float | None = None,
    ) -> Choice:
        """Draw an arm. `current` is the one that your own policy would choose; see `follow`.

        An expert's advice is its estimate of each arm's reward, or under `exp4` probabilities.
        `fallback` is your default arm, or True for `current` or else the arm that last led.
        """
        fallback, limit = await self._prepare(True, fallback, timeout)
        given = (id, advice, features, key, eligible, None, None, current)
        request = await self._encoded(limit, singles.event, *given)
        result: Choice = await self._serve_one(Choices, request, fallback, limit)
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
        fallback: Fallback = None,
        timeout: float | None = None,
    ) -> Choices:
        """`eligible` is a list of arms, such a list for each event, or a table of booleans."""
        fallback, limit = await self._prepare(True, fallback, timeout, None, features)
        given = (ids, advice, features, keys, eligible, None, None, current)
        rows = await self._encoded(limit, encode.events, *given)
        return await self._serve(Choices, rows, fallback, limit)

    async def _prepare(
        self,
        bandit: bool,
        fallback: Fallback,
        timeout: float | None,
        advice: Any = None,
        features: Any = None,
    ) -> tuple[Fallback, Limit]:
        """The call's fallback, or None, and the timeout of its requests."""
        fallback = self._fallback if fallback is None else fallback
        wanted = fallback is not None and fallback is not False
        limit = self._link.hurry(timeout) if wanted and self._remote else timeout
        if self._provisional or features is not None:
            with suppress(*OUTAGES if isinstance(limit, Hurry) else ()):
                await self._catch_up(limit)
                await self._ask_features(features, limit)
            if self._provisional and isinstance(limit, Hurry):
                limit = limit._replace(seconds=0)  # what such settings write must not be sent
        if bool(self.arms) != bandit and not self._roster.is_blank:
            verb = "choose" if self.arms else "predict"
            raise Refused(f"pool {names.quoted(self.name)} answers `{verb}`")
        if not wanted:
            return None, limit
        if fallback is True:
            self._touch(watch=True)
        return await self._encoded(limit, checked, fallback, bandit, advice is not None), limit

    async def _ask_features(self, features: Any, timeout: Limit) -> None:
        """A level of an index is a feature if a model names it. Learners take whatever comes."""
        if not levels_of(features):
            return
        hosted = {expert.model for expert in self.settings.experts if expert.model}
        if hosted != self._roster.models:
            models = (await self._call("ListModels", pb.Empty(), timeout)).models
            used = [model for model in models if model.reference in hosted]
            self._roster.features = {name for model in used for name in model.features}
            self._roster.models = hosted

    async def _serve_one(
        self, kind: type[Answers], request: pb.PredictRequest, fallback: Fallback, limit: Limit
    ) -> Any:
        try:
            return await self._link.gathered("Predict", request, kind, limit)
        except OUTAGES as error:
            if not isinstance(limit, Hurry):
                raise
            return kind(request.ids, self._fall_back([request], kind, fallback, limit, error), 1)[0]

    async def _serve(
        self, kind: type[Answers], rows: Rows, fallback: Fallback, limit: Limit
    ) -> Answers:
        cuts, replies = self._cuts(rows), []
        if isinstance(limit, Hurry):
            width = 10 + max(len(self.experts), 1) * self._roster.depth  # an id costs about 10
            limit = limit.for_batch(len(rows.ids) * width)
        for at, cut in enumerate(cuts):
            try:
                replies.append(await self._link.call("Predict", self._request(rows, cut), limit))
            except OUTAGES as error:
                if not isinstance(limit, Hurry):
                    raise
                left: list[pb.PredictRequest] = [self._request(rows, later) for later in cuts[at:]]
                replies += self._fall_back(left, kind, fallback, limit, error)
                return kind(rows.ids, replies, len(rows.ids) - cut.start)
        return kind(rows.ids, replies)

    def _request(self, rows: Rows, cut: slice) -> pb.PredictRequest:
        return rows.write(pb.PredictRequest(pool=self.name), cut)

    def _fall_back(
        self,
        requests: Sequence[pb.PredictRequest],
        kind: type[Answers],
        fallback: Fallback,
        hurry: Hurry,
        error: Error,
    ) -> list[pb.PredictResponse]:
        standby, reply = self._standby, choices if kind is Choices else predictions
        if kind is Choices:
            for at, request in enumerate(requests):
                sent = at == 0 and not isinstance(error, Unsent | Exhausted)
                standby.owe(request.ids, hurry.begun, sent)
            self._link.wake()
        standby.warn(error)
        settings = standby.settings or self.settings
        try:
            return [reply(settings, standby.weights, one, fallback) for one in requests]
        except Unavailable as lack:
            raise Unavailable(f"{error}; and {lack}") from None
