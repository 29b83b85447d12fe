"""The hosted experts of all pools, in this process. Everything here runs on one event loop."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from experts import ModelError
from experts.workers import background_loop
from onlinesvc import names
from onlinesvc.engine.crews import Crew, Hosting, Launcher
from onlinesvc.engine.journal import Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.questions import Answer, Away, Question, may_be_some_rows, nobody_awake
from onlinesvc.engine.seats import Seat
from onlinesvc.engine.trainers import Save, Trainer
from onlinesvc.errors import Refused
from onlinesvc.store.contract import Snapshot

T = TypeVar("T")
_COPIES = max(2, os.cpu_count() or 1)  # of one model, for pools that use it at the same moment
_SPARE_SECONDS = 60.0  # after which an idle worker is stopped, unless a pool would wait for it
_SHADOW_SECONDS = 0.02  # that a reply may wait for shadows, which saves a commit


class Fetched(NamedTuple):
    question: Question
    answers: dict[int, Answer]  # by column
    late: dict[int, "asyncio.Task[Answer]"]  # of shadows that were not waited for

    def blames_rows(self) -> bool:
        """Whether an expert has failed in a way that one row may have caused."""
        return any(one.error and may_be_some_rows(one.error) for one in self.answers.values())


class Runner:
    def __init__(
        self,
        fetch: Callable[[str], bytes],
        read: Callable[[str, Sequence[str]], Snapshot],
        hosting: Hosting,
    ) -> None:
        """`fetch` gives a model's bytes, and `read` a pool's records."""
        self._fetch, self._read, self._hosting = fetch, read, hosting
        self._launcher = Launcher(hosting)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._save: Callable[[str, Save], Awaitable[Any]] = self._keep_unsaved
        self.unsaved: dict[tuple[str, int], Save] = {}  # by pool and number, if it is not serving
        self._serving = False
        self._crews: dict[tuple[str, tuple[str, ...], bool], Crew] = {}
        self._pools: dict[str, tuple[Plan, dict[int, Seat]]] = {}  # seats by number
        self._answering: set[str] = set()  # pools that are warm

    def serve(self, save: Callable[[str, Save], Awaitable[Any]]) -> None:
        """For a server: use the running loop, and do not keep callers waiting for slow experts."""
        self._loop, self._save, self._serving = asyncio.get_running_loop(), save, True

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """For any thread but the loop's."""
        self._loop = self._loop or background_loop()
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def soon(self, work: Callable[[], None]) -> None:
        """For any thread. A runner that has never had a loop has nothing to work on."""
        if self._loop:
            self._loop.call_soon_threadsafe(work)

    async def advise(self, question: Question, shadows_may_lag: bool = False) -> Fetched:
        """Ask a pool's hosted experts, all at once."""
        plan, columns = question.plan, question.batch.features.columns()
        seats, shadows = self._seats(plan), np.flatnonzero(plan.caps == 0).tolist()
        live = self._serving and question.outcomes is None
        patient = not (live and plan.name in self._answering)

        async def ask(these: Sequence[int], patient: bool) -> dict[int, Answer]:
            asks = [seats[at].answer(question, at, columns, patient) for at in these]
            found = [await asks[0]] if len(asks) == 1 else await asyncio.gather(*asks)
            return dict(zip(these, found, strict=True))

        late = {
            at: asyncio.create_task(seats[at].answer(question, at, columns, False))
            for at in shadows
            if shadows_may_lag and at in seats and at not in plan.detectors
        }
        answers = await ask([at for at in plan.hosted if at not in late], patient)
        away = [at for at in answers if isinstance(answers[at].error, Away) and plan.uncapped[at]]
        if away and _leaves_nobody(question, answers):
            answers |= await ask(away, patient=True)
        self._answering.add(plan.name)
        if quick := [task for at, task in late.items() if seats[at].seconds < _SHADOW_SECONDS]:
            await asyncio.wait(quick, timeout=_SHADOW_SECONDS)
        elif late:
            await asyncio.sleep(0)  # one that is away says so at once
        for at, task in list(late.items()):
            if task.done():
                answers[at] = late.pop(at).result()
            else:
                seats[at].seconds = max(seats[at].seconds, _SHADOW_SECONDS)
        return Fetched(question, answers, late)

    async def load(self, model: str, classes: Sequence[str]) -> None:
        """Raise if it cannot be loaded for these classes. Its worker stays a while."""
        crew = self._crew(model, classes)
        crew.give(await crew.take())

    async def warm(self, plan: Plan) -> None:
        """An expert that cannot be loaded, or whose records are damaged, fails when it is asked."""
        for seat in self._seats(plan).values():
            if sum(crew.size for crew in self._all_crews()) < self._hosting.workers:
                with suppress(Exception):
                    await seat.warm()

    def note(self, plan: Plan, journals: dict[int, Journal]) -> None:
        """A pool has had a transaction. Its learners take up any new lessons."""
        if plan.learners or (self._pools.get(plan.name, (plan,))[0] is not plan):
            for trainer in self._behind(self._seats(plan), journals):
                trainer.wake()

    async def settle(self, plan: Plan, journals: dict[int, Journal]) -> None:
        """Until learners have learned what is in their journals."""
        seats = self._seats(plan)
        for at, seat in seats.items():
            try:
                for trainer in self._behind({at: seat}, journals):
                    await trainer.catch_up()
            except ModelError as error:
                name = names.quoted(plan.column_names[at])
                raise Refused(f"expert {name} cannot learn: {error}") from None

    def is_settled(self, plan: Plan, journals: dict[int, Journal]) -> bool:
        """For any thread."""
        known, seats = self._pools.get(plan.name, (None, {}))
        if known is not plan:
            return not (known or journals)
        return not self._behind({at: seats[plan.columns[at]] for at in journals}, journals)

    def sweep(self, pools: Collection[str] | None = None) -> None:
        """Stop the workers of any other pools, and those that are spare or too many."""
        for name in self._pools.keys() - pools if pools is not None else ():
            self.forget(name)
        seats = [seat for _, seats in self._pools.values() for seat in seats.values()]
        needed, crews = {seat.crew for seat in seats}, self._all_crews()
        idle = [(replica, crew) for crew in crews for replica in crew.idle]
        surplus, now = sum(crew.size for crew in crews) - self._hosting.workers, time.monotonic()
        for replica, crew in sorted(idle, key=lambda pair: pair[0].used):
            spare = crew.size > (crew in needed) and replica.used < now - _SPARE_SECONDS
            if spare or surplus > 0:
                crew.remove(replica)
                surplus -= 1
            elif not replica.worker.alive:  # so that no caller waits for its successor
                crew.remove(replica)
                if crew in needed and not crew.size:
                    crew.start()

    def forget(self, pool: str) -> None:
        self._answering.discard(pool)
        for seat in self._pools.pop(pool, (None, {}))[1].values():
            seat.close()

    def close(self) -> None:
        for pool in list(self._pools):
            self.forget(pool)
        self._launcher.close()

    async def _keep_unsaved(self, pool: str, save: Save) -> None:
        earlier = self.unsaved.get((pool, save.number), save._replace(missed=[]))
        self.unsaved[pool, save.number] = save._replace(missed=[*earlier.missed, *save.missed])

    def _behind(self, seats: dict[int, Seat], journals: dict[int, Journal]) -> list[Trainer]:
        return [
            trainer
            for at, seat in seats.items()
            if (trainer := seat.trainer)
            and not (trainer.state and trainer.state.mark == journals[at].end)
        ]

    def _all_crews(self) -> set[Crew]:
        own = {seat.crew for _, seats in self._pools.values() for seat in seats.values()}
        return own | set(self._crews.values())

    def _crew(self, model: str, classes: Sequence[str], training: bool = False) -> Crew:
        if (key := (model, tuple(classes), training)) not in self._crews:
            fetch = partial(self._fetch, model)
            self._crews[key] = Crew(fetch, tuple(classes), self._launcher, _COPIES, training)
        return self._crews[key]

    def _seats(self, plan: Plan) -> dict[int, Seat]:
        """By column."""
        known, seats = self._pools.get(plan.name, (plan, {}))
        if known is not plan or plan.name not in self._pools:
            old, seats, alike = seats, {}, known.settings.classes == plan.settings.classes
            for at in plan.hosted:
                number = plan.columns[at]
                kept = alike and number in old and old[number].model == plan.members[at].model
                seats[number] = seat = old.pop(number) if kept else self._seat(plan, at)
                if seat.trainer:
                    seat.trainer.plan = plan
            for seat in old.values():
                seat.close()
            self._pools[plan.name] = plan, seats
        return {at: seats[plan.columns[at]] for at in plan.hosted}

    def _seat(self, plan: Plan, at: int) -> Seat:
        model, classes = plan.members[at].model, tuple(plan.settings.classes)
        if at not in plan.learners:
            return Seat(model, self._crew(model, classes))
        seat = Seat(
            model, Crew(partial(self._fetch, model), classes, self._launcher), not self._serving
        )
        read, save = partial(self._read, plan.name), partial(self._save, plan.name)
        crew = self._crew(model, classes, training=True)
        seat.trainer = Trainer(plan, plan.columns[at], crew, read, seat.publish, save)
        return seat


def _leaves_nobody(question: Question, answers: dict[int, Answer]) -> bool:
    advice = question.batch.events.advice.copy()
    for at, answer in answers.items():
        advice[:, at] = np.nan if answer.advice is None else answer.advice
    return bool(nobody_awake(question.plan, advice).any())
