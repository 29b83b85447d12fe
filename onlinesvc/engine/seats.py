"""One hosted expert of one pool, in this process: asking it, and keeping its worker up to date."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from experts import FeatureError, ModelError
from experts.workers import Killed, Raised, Stopped
from experts.workers.messages import About, Packed
from onlinesvc.core.types import Floats
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.crews import KILLS, Crew, Hand, State
from onlinesvc.engine.features import Columns
from onlinesvc.engine.journal import Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.trainers import Rehearsal, Trainer, allowance, lesson

_SMALL = 32 << 10  # bytes of a snapshot that a worker restores between two predictions
_WARMING = 5.0  # seconds that a first call waits for a learner's backlog
_PROBES = 0.5  # seconds between calls to an expert that keeps being stopped


class Question(NamedTuple):
    plan: Plan
    batch: Batch
    outcomes: Floats | None = None  # of a history, which learners learn round by round
    rounds: list[int] | None = None  # where each ends
    journals: dict[int, Journal] | None = None  # by column, if a transaction is asking


class Answer(NamedTuple):
    advice: Floats | None = None  # in the pool's form
    error: ModelError | None = None
    state: State | None = None  # which gave it
    sees: bool = False
    untaught: bool = False  # a learner that sleeps because it has learned nothing
    rehearsal: Rehearsal | None = None


class Away(ModelError):
    """It was not asked, or not waited for."""


def is_current(state: State, journal: Journal) -> bool:
    """Whether it is of this journal, and has all that `settle` has promised."""
    if not state.mark.lessons:
        return not journal.settled and not journal.saved.lessons
    within = journal.settled <= state.mark.lessons <= journal.end.lessons
    return within and state.lineage == journal.lineage


class Seat:
    def __init__(self, model: str, crew: Crew) -> None:
        self.model, self.crew = model, crew
        self.trainer: Trainer | None = None
        self.seconds = 0.0  # that its last answer took
        self._sees = self._absent = self._warm = False
        self._stops: list[ModelError] = []  # the last two in a row
        self._probe: asyncio.Task[None] | None = None

    async def answer(self, question: Question, at: int, columns: Columns, patient: bool) -> Answer:
        """Unless it is `patient`, it does not wait for an expert that is known to be away."""
        if len(self._stops) == 2 and not patient:
            self._probe = self._probe or asyncio.create_task(self._try(question, at, columns))
            return Answer(error=Away(str(self._stops[-1])), sees=self._sees)
        begun = time.monotonic()
        try:
            if not columns:
                raise FeatureError("there are none")
            if self.trainer and question.outcomes is not None:
                return await self._rehearse(self.trainer, question)
            answer = await self._ask(question, at, columns, patient)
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
        needed = len(state.snapshot) > _SMALL and _is_behind(old.state, state) and not self._sees
        if afresh or needed or (self._sees and any(_lags(hand, state) for hand in old.idle)):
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

    async def _try(self, question: Question, at: int, columns: Columns) -> None:
        """Nobody waits for it. If it answers, callers will again."""
        with suppress(Exception):
            if isinstance((await self.answer(question, at, columns, True)).error, Stopped):
                await asyncio.sleep(_PROBES)
            else:
                self._stops = []
        self._probe = None

    async def _prepare(self, journal: Journal | None) -> None:
        if not (trainer := self.trainer):
            return
        if not self._warm:
            with suppress(TimeoutError):
                await asyncio.wait_for(trainer.catch_up(), _WARMING)
            self._warm = trainer.state is not None
        if not trainer.state or (journal and not is_current(trainer.state, journal)):
            await trainer.catch_up()

    async def _ask(self, question: Question, at: int, columns: Columns, patient: bool) -> Answer:
        plan, events, kills = question.plan, len(question.batch.ids), 0
        seconds = allowance(plan, events)
        while True:
            try:
                if self._absent and not (patient or self.crew.idle):
                    self.crew.start()
                    raise TimeoutError
                async with asyncio.timeout(None if patient else seconds):
                    await self._prepare((question.journals or {}).get(at))
                    hand = await (crew := self.crew).take()
            except TimeoutError:
                self._absent = True
                raise Away("its workers are starting, or busy") from None
            self._absent, self._sees, state = False, hand.about.sees, crew.state
            try:
                if _lags(hand, state):
                    await hand.restore(state)
                rows = Packed.of(plan.task.hosted_rows(hand.about, columns))
                given, untaught = await hand.worker.call(seconds, "advise", rows)
                if self._sees and hand.state:
                    hand.state = hand.state._replace(seen=hand.state.seen + events)
                advice = _in_pools_form(plan, hand.about, given, events)
                return Answer(advice, None, state, self._sees, untaught)
            except Killed:
                if (kills := kills + 1) == KILLS:
                    raise
            except Raised:
                hand.state = None if self._sees else hand.state
                raise
            finally:
                crew.give(hand)

    async def _rehearse(self, trainer: Trainer, question: Question) -> Answer:
        plan, batch, outcomes, rounds, _ = question
        assert outcomes is not None
        given, events = lesson(plan, batch.features, outcomes, rounds), len(outcomes)
        about, (advice, untaught), rehearsal = await trainer.rehearse(given, events)
        advice = _in_pools_form(plan, about, advice, events)
        return Answer(advice, untaught=untaught, rehearsal=rehearsal)


def _is_behind(held: State, state: State) -> bool:
    return held.learned < state.learned or held.seen < state.seen


def _lags(hand: Hand, state: State) -> bool:
    """A detector's worker takes in the rows that it scores, so it is usually ahead."""
    return hand.state is None or _is_behind(hand.state, state)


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
