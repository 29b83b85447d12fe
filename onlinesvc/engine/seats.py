"""One hosted expert of one pool, in this process: asking it, and keeping its worker up to date."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from experts import FeatureError, ModelError
from experts.protocol import AbsentFeature
from experts.workers import Killed, Stopped
from experts.workers.messages import About, Packed
from onlinesvc.core.types import Floats
from onlinesvc.engine.crews import KILLS, Crew, Replica, State
from onlinesvc.engine.features import Columns
from onlinesvc.engine.journal import Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.questions import Answer, Away, Question, may_be_some_rows
from onlinesvc.engine.trainers import Trainer, lesson

_SMALL = 32 << 10  # bytes of a snapshot that a worker restores between two predictions
_BACKLOG_SECONDS = 5.0  # seconds that a first call waits for a learner's backlog
_PROBE_SECONDS = 0.5  # seconds between calls to an expert that keeps being stopped
_IN_VAIN = 256  # parts of batches that fail in a row, after which the model itself seems broken
_FEW_PARTS = 6  # that are still tried then


def is_current(state: State, journal: Journal, exact: bool = False) -> bool:
    """Whether it is of this journal, and has all that `settle` has promised."""
    if exact:
        return state.mark == journal.end
    if not state.mark.lessons:
        return not journal.settled and not journal.saved.lessons
    within = journal.settled <= state.mark.lessons <= journal.end.lessons
    return within and state.lineage == journal.lineage


class Seat:
    def __init__(self, model: str, crew: Crew, exact: bool = False) -> None:
        """An `exact` learner advises only once it has learned every lesson."""
        self.model, self.crew, self._exact = model, crew, exact
        self.trainer: Trainer | None = None
        self.seconds = 0.0  # that its last answer took
        self._sees = self._absent = False
        self._backlog_until, self._in_vain = 0.0, 0
        self._stops: list[ModelError] = []  # the last two in a row
        self._probe: asyncio.Task[None] | None = None

    async def answer(self, question: Question, at: int, columns: Columns, patient: bool) -> Answer:
        """Unless it is `patient`, it does not wait for an expert that is known to be away."""
        if len(self._stops) == 2 and not patient:
            self._probe = self._probe or asyncio.create_task(self._run_probe(question, at, columns))
            return Answer(error=Away(str(self._stops[-1])), sees=self._sees)
        begun = time.monotonic()
        try:
            if not columns:
                raise AbsentFeature("there are none")
            if self.trainer and question.outcomes is not None:
                return await self._rehearse(self.trainer, question)
            try:
                answer = await self._ask(question, at, columns, patient)
            except ModelError as error:
                if not may_be_some_rows(error):
                    raise
                answer = await self._ask_in_parts(question, at, columns, error)
            self._stops, self.seconds = [], time.monotonic() - begun
            return answer
        except ModelError as error:
            if isinstance(error, Stopped) and question.outcomes is None:
                self._stops = [*self._stops[-1:], error]
            return Answer(error=error.with_traceback(None), sees=self._sees)

    async def warm(self) -> None:
        """Load it. A learner also gets a while for its backlog."""
        await self._prepare(None)
        if not (crew := self.crew).size:
            crew.give(await crew.take())

    async def publish(self, state: State, afresh: bool) -> None:
        """A large state is loaded by another worker, while this one goes on serving."""
        old = self.crew
        behind = any(_lags(replica, state) for replica in old.idle) or not (old.idle or self._sees)
        if afresh or (behind and len(state.snapshot) > _SMALL):
            crew = replace(old, state=state)
            try:
                with suppress(ModelError):  # the next call meets it again, and it is counted
                    crew.give(await crew.take())
                self.crew = crew
            finally:
                (old if self.crew is crew else crew).close()
        self.crew.state = state

    def close(self) -> None:
        if self._probe:
            self._probe.cancel()
        if self.trainer:
            self.trainer.close()
            self.crew.close()

    async def _run_probe(self, question: Question, at: int, columns: Columns) -> None:
        """Ask in the background. Once it answers, callers wait for it again."""
        with suppress(Exception):
            if isinstance((await self.answer(question, at, columns, True)).error, Stopped):
                await asyncio.sleep(_PROBE_SECONDS)
            else:
                self._stops = []
        self._probe = None

    async def _prepare(self, journal: Journal | None) -> None:
        if not (trainer := self.trainer):
            return
        self._backlog_until = self._backlog_until or time.monotonic() + _BACKLOG_SECONDS
        if (seconds := self._backlog_until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(trainer.catch_up(), seconds)
            self._backlog_until = -1.0
        state = trainer.state
        if not state or (journal and not is_current(state, journal, self._exact)):
            await trainer.catch_up()

    async def _take(self, journal: Journal | None, seconds: float | None) -> tuple[Crew, Replica]:
        """A worker, within so many seconds. After a timeout, calls take only an idle one."""
        try:
            if self._absent and seconds and not self.crew.idle:
                self.crew.start()
                raise TimeoutError
            ready = self.crew.idle and not self.trainer  # a timer costs more than the rest
            async with asyncio.timeout(None if ready else seconds):
                await self._prepare(journal)
                replica = await (crew := self.crew).take()
        except TimeoutError:
            self._absent = True
            raise Away("its workers are starting, or busy") from None
        except ModelError as error:
            raise Stopped(f"it cannot be loaded: {error}") from None
        self._absent, self._sees = False, replica.about.sees
        return crew, replica

    async def _ask(self, question: Question, at: int, columns: Columns, patient: bool) -> Answer:
        plan, events, kills = question.plan, len(next(iter(columns.values()))), 0
        seconds, journal = question.deadline, (question.journals or {}).get(at)
        while True:
            crew, replica = await self._take(journal, None if patient else seconds)
            state = crew.state
            caught_up = journal and journal.end == state.mark
            if caught_up and replica.state and replica.state.seen > state.seen:
                replica.state = None  # it has seen the rows of a request that was then refused
            try:
                if _lags(replica, state):
                    await replica.restore(state)
                rows = Packed.of(plan.task.hosted_rows(replica.about, columns))
                doubles, shape, untaught = await replica.worker.call(seconds, "advise", *rows)
                given = np.frombuffer(bytearray(doubles)).reshape(shape)
                if self._sees and replica.state:
                    replica.state = replica.state._replace(seen=replica.state.seen + events)
                advice = _in_pools_form(plan, replica.about, given, events)
                self._in_vain = 0
                return Answer(advice, None, state, self._sees, untaught)
            except Killed:
                if (kills := kills + 1) == KILLS:
                    raise
            except ModelError as error:
                if self._sees and not isinstance(error, FeatureError):
                    replica.state = None  # it may have taken in some of the rows
                raise
            finally:
                crew.give(replica)

    async def _ask_in_parts(
        self, question: Question, at: int, columns: Columns, error: ModelError
    ) -> Answer:
        """Halve a batch that has failed, so that it sleeps only on the rows at fault."""
        events, until = len(question.batch.ids), time.monotonic() + question.deadline / 2
        advice = np.full((events, *question.plan.advice_shape(1)), np.nan)[:, 0]
        failed, parts = np.ones(events, bool), deque(_halves(slice(0, events), question.requests))
        question, answer, asked = question._replace(journals=None), None, 0
        while parts and time.monotonic() < until:
            if self._in_vain >= _IN_VAIN and asked >= _FEW_PARTS:
                break
            rows, asked = parts.popleft(), asked + 1
            try:
                some = {name: column[rows] for name, column in columns.items()}
                answer = await self._ask(question, at, some, patient=False)
                advice[rows], failed[rows] = answer.advice, False
            except ModelError as again:
                if not may_be_some_rows(again):
                    break
                self._in_vain += 1
                parts += _halves(rows, question.requests)
        if not answer:
            raise error
        cause = error.with_traceback(None) if failed.any() else None
        return answer._replace(advice=advice, error=cause, failed=failed)

    async def _rehearse(self, trainer: Trainer, question: Question) -> Answer:
        plan, batch, outcomes, rounds, *_ = question
        assert outcomes is not None
        given, events = lesson(plan, batch.features, outcomes, rounds), len(outcomes)
        about, (advice, untaught), rehearsal = await trainer.rehearse(given, events)
        advice = _in_pools_form(plan, about, advice, events)
        return Answer(advice, untaught=untaught, rehearsal=rehearsal)


def _halves(rows: slice, requests: Sequence[int]) -> list[slice]:
    """Cut between two requests, if the rows are of several. One row has no halves."""
    middle = (rows.start + rows.stop) // 2
    between = (end for end in requests if rows.start < end < rows.stop)
    cut = min(between, key=lambda end: abs(end - middle), default=middle)
    return [slice(rows.start, cut), slice(cut, rows.stop)] if cut > rows.start else []


def _lags(replica: Replica, state: State) -> bool:
    """A detector's worker takes in the rows that it scores, so it is usually ahead."""
    held = replica.state
    return held is None or held.learned < state.learned or held.seen < state.seen


def _in_pools_form(plan: Plan, about: About, given: Floats, events: int) -> Floats:
    """Advice that is unfit is a fault like any other."""
    if np.isinf(given).any():
        raise ModelError("its advice was infinite")
    try:
        advice = plan.task.hosted(about, given).reshape(events, *plan.advice_shape(1))
        awake = ~np.isnan(advice.reshape(events, -1)[:, 0])
        if about.output != "score" and awake.any():
            plan.task.check_hosted(advice[awake])
    except (ValueError, IndexError) as error:
        cause = getattr(error, "reason", error)
        raise ModelError(f"its advice is unfit: {cause}") from None
    return advice[:, 0]
