"""Following one learner's journal, in a worker that serves no predictions."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from experts import ModelError
from experts.workers import Killed, Stopped
from experts.workers.messages import About, Lesson, Packed
from onlinesvc.core.types import Floats
from onlinesvc.engine import journal
from onlinesvc.engine.codec import decode
from onlinesvc.engine.crews import Crew, State
from onlinesvc.engine.features import Features
from onlinesvc.engine.journal import Entry, Journal, Mark
from onlinesvc.engine.plan import Plan
from onlinesvc.errors import Error
from onlinesvc.store.contract import Snapshot

log = logging.getLogger(__name__)

DEADLINE_EVENTS = 1_000  # a larger batch gets more time, in proportion
PATIENCE = 30  # times the deadline, in processor time, for learning: a missed lesson is lost
_STEP_LESSONS, _STEP_BYTES = 512, 4 << 20
_SAVE_SECONDS = 3.0  # of learning, which a restart would have to do again
_SAVE_LESSONS = 256
_KILLS = 15  # in a row on one lesson, which then probably fills the container's memory
_REST = 0.02  # seconds at least, for more lessons to come


class Save(NamedTuple):
    """A state to store, in place of the lessons before it."""

    number: int
    state: State
    missed: Sequence[tuple[int, str]]  # lessons that it failed to learn, with the cause


class Rehearsal(NamedTuple):
    """A history that has been learned before its commit."""

    before: Mark
    token: int  # for the mark after it
    snapshot: bytes


def allowance(plan: Plan, events: int) -> float:
    return (plan.settings.deadline or 0) * max(1, events / DEADLINE_EVENTS)


def lesson(plan: Plan, features: Features, outcomes: Floats, rounds: list[int] | None) -> Lesson:
    values, labels = plan.task.shown(outcomes)
    told = np.asarray(labels if len(labels) else values) if len(outcomes) else None
    return Lesson(Packed.of(features._replace(dtypes=()).columns()), told, rounds)


class Trainer:
    def __init__(
        self,
        plan: Plan,
        number: int,
        crew: Crew,
        read: Callable[[Sequence[str]], Snapshot],
        publish: Callable[[State, bool], Awaitable[None]],
        save: Callable[[Save], Awaitable[Any]],
    ) -> None:
        """`publish` is told whether the state was read from the store, rather than learned."""
        self.plan, self.crew, self._number = plan, crew, number
        self._read, self._publish, self._save = read, publish, save
        self.state: State | None = None
        self._task: asyncio.Task[None] | None = None
        self._woken, self._closed, self._hurry = False, False, asyncio.Event()
        self._waiting: dict[asyncio.Future[None], int | None] = {}  # with the lessons they want
        self._rehearsal: Rehearsal | None = None
        self._missed: list[tuple[int, str]] = []
        self._step, self._stops, self._unsaved_seconds = _STEP_LESSONS, 0, 0.0

    def wake(self) -> None:
        if self._closed:
            self._release(ModelError("it has left the pool, or the server is stopping"))
        else:
            self._woken = True
            self._task = self._task or asyncio.create_task(self._follow())

    async def catch_up(self) -> None:
        """Until all that the journal has now is learned, and is being served."""
        self._waiting[done := asyncio.get_running_loop().create_future()] = None
        self._hurry.set()
        self.wake()
        await done

    async def rehearse(self, given: Lesson, events: int) -> tuple[About, Any, Rehearsal]:
        """Go through a history on a copy. If it is then committed, it need not be learned again."""
        await self.catch_up()
        state = self.state or State()
        about, (advice, snapshot) = await self._work(state, events, "rehearse", given)
        self._rehearsal = Rehearsal(state.mark, secrets.randbits(63), snapshot)
        return about, advice, self._rehearsal

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._closed = True
        self.wake()

    async def _follow(self) -> None:
        while self._woken:
            self._woken, begun = False, time.monotonic()
            self._hurry.clear()
            try:
                if await self._advance():
                    self._woken = True
                    continue
                rest = max(_REST, min(time.monotonic() - begun, 1.0))
            except Exception as error:
                self._release(error)
                fault = None if isinstance(error, Error | ModelError) else error
                extra = {"pool": self.plan.name}
                log.warning("learning put off: %s", error, extra=extra, exc_info=fault)
                rest, self._woken = 1.0, self._woken or isinstance(error, Killed)
            with suppress(TimeoutError):
                async with asyncio.timeout(rest):
                    await self._hurry.wait()
        self._task = None

    def _release(self, error: Exception) -> None:
        while self._waiting:
            if not (done := self._waiting.popitem()[0]).done():
                done.set_exception(error)

    async def _advance(self) -> bool:
        """One step. Returns whether there is more to do."""
        asking = [done for done, goal in self._waiting.items() if goal is None]
        found, entries = await asyncio.to_thread(self._next_lessons)
        self._waiting.update(dict.fromkeys(asking, found.end.lessons))
        if isinstance(entries, State):
            await self._publish(state := entries, True)
            self.state, self._missed, self._unsaved_seconds = state, [], 0.0
        elif (state := self.state or State()).mark != found.end:
            begun = time.monotonic()
            state = (await self._learn(state, entries, found))._replace(lineage=found.lineage)
            self._unsaved_seconds += time.monotonic() - begun
            await self._publish(state, False)
            self.state = state
        if self._worth_saving(state, found):
            await self._save(Save(self._number, state, self._missed))
            self._missed, self._unsaved_seconds = [], 0.0
        for done, goal in list(self._waiting.items()):
            if goal is not None and state.mark.lessons >= min(goal, found.end.lessons):
                del self._waiting[done]
                if not done.done():
                    done.set_result(None)
        return state.mark != found.end

    def _next_lessons(self) -> tuple[Journal, list[Entry] | State]:
        """Or the saved state, if the journal does not lead on from the present one."""
        name = journal.journal_name(self._number)
        if self.state:
            found, mark = journal.parse(self._read([name]).records[0]), self.state.mark
            if mark == (end := found.end):
                return found, []
            if found.saved.lessons <= mark.lessons < end.lessons:
                events, size = end.events - mark.events, end.size - mark.size
                share = min(1, DEADLINE_EVENTS / max(events, 1), _STEP_BYTES / max(size, 1))
                count = max(1, min(self._step, int(share * (end.lessons - mark.lessons))))
                names = journal.lesson_names(self._number, mark.lessons, mark.lessons + count)
                stored = self._read(names).records
                entries = [decode(data, Entry) for data in stored if data]
                if len(entries) == count and entries[0].before == mark:
                    return found, entries
        data, snapshot = self._read([name, journal.snapshot_name(self._number)]).records
        found = journal.parse(data)
        return found, State(snapshot or b"", found.saved, found.lineage)

    async def _learn(self, state: State, entries: list[Entry], found: Journal) -> State:
        if (ready := self._rehearsal) and ready.token == entries[0].after.token:
            self._rehearsal, events = None, entries[0].after.events - ready.before.events
            learned, seen = state.learned + events, state.seen + events
            return State(ready.snapshot, entries[0].after, 0, learned, seen)
        lessons = await asyncio.to_thread(lambda: list(map(self._lesson, entries)))
        end = entries[-1].after
        try:
            about, snapshot = await self._work(
                state, end.events - state.mark.events, "learn", lessons
            )
        except _Failed as failure:
            if len(entries) > 1:  # find the one at fault
                self._step = 1
                return state
            # A learner that passes a limit again and again gives up its whole backlog.
            self._stops = self._stops + 1 if isinstance(failure.error, Stopped) else 0
            self._missed.append((state.mark.lessons, f"while learning: {failure.error}"))
            return state._replace(mark=found.end if self._stops > 1 else end)
        self._step, self._stops = min(2 * self._step, _STEP_LESSONS), 0
        rows = [(entry.after.events - entry.before.events, entry) for entry in entries]
        learned = about.learns_outcomes * sum(count for count, entry in rows if entry.outcomes)
        seen = about.sees * sum(count for count, entry in rows if entry.rounds)
        return State(snapshot, end, 0, state.learned + learned, state.seen + seen)

    def _lesson(self, entry: Entry) -> Lesson:
        outcomes = np.frombuffer(entry.outcomes, "<f8")
        return lesson(self.plan, Features.load(entry.features), outcomes, entry.rounds)

    async def _work(self, state: State, events: int, call: str, given: Any) -> tuple[About, Any]:
        """From this state. A worker that is killed from outside is replaced."""
        seconds, kills = PATIENCE * allowance(self.plan, events), 0
        while True:
            replica = await self.crew.take()
            try:
                if not replica.state or replica.state.snapshot is not state.snapshot:
                    await replica.restore(state)
                replica.state = None
                try:
                    result = await replica.worker.call(10 * seconds, call, given, seconds)
                except ModelError as error:
                    if call == "learn" and (kills + 1 == _KILLS or not isinstance(error, Killed)):
                        raise _Failed(error) from None
                    raise
                replica.state = State(result if call == "learn" else result[1])
                return replica.about, result
            except Killed:
                self._step, kills = max(1, self._step // 2), kills + 1
                if kills == _KILLS:
                    raise
            finally:
                self.crew.give(replica)

    def _worth_saving(self, state: State, found: Journal) -> bool:
        """Snapshots should not take much more writing than the lessons do."""
        lessons, size = state.mark.lessons - found.saved.lessons, state.mark.size - found.saved.size
        many = (lessons >= _SAVE_LESSONS or size >= _STEP_BYTES) and size >= len(state.snapshot)
        slow = self._unsaved_seconds >= _SAVE_SECONDS * max(1, len(state.snapshot) / (10 << 20))
        return lessons > 0 and (many or slow or bool(self._missed) or size > journal.MAX_BYTES / 4)


class _Failed(Exception):
    """The fault is in a lesson, and not in loading the model."""

    def __init__(self, error: ModelError) -> None:
        self.error = error
