"""A transaction's part in hosting: it takes advice that was fetched before it, and writes lessons.

It never waits for a model. If advice is lacking it raises `Unadvised`, and is run again.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from experts import FeatureError, ModelError
from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.engine import journal
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.features import Features
from onlinesvc.engine.head import Failures, Head
from onlinesvc.engine.journal import Entry, Journal
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.questions import Answer, Question
from onlinesvc.engine.records import Records
from onlinesvc.engine.runner import Fetched
from onlinesvc.engine.seats import is_current
from onlinesvc.engine.trainers import DEADLINE_EVENTS, Rehearsal, Save
from onlinesvc.errors import InvalidEvent

Rows = Ints | slice


class Unadvised(Exception):
    def __init__(self, question: Question) -> None:
        self.question = question


class Hosted:
    """The hosted experts of a pool, in one transaction."""

    def __init__(self, plan: Plan, records: Records, head: Head) -> None:
        self._plan, self._records, self._head = plan, records, head
        self.fetched: Sequence[Fetched] = ()
        self.failed: dict[int, ModelError] = {}  # in the latest batch, by column
        self.untaught: set[int] = set()

    def journals(self) -> dict[int, Journal]:
        """By column."""
        plan = self._plan
        if not plan.learners:
            return {}
        stored = self._records.get([journal.journal_name(plan.columns[at]) for at in plan.learners])
        return dict(zip(plan.learners, map(journal.parse, stored), strict=True))

    def advise(self, batch: Batch, lessons: Sequence[tuple[slice, Floats]] = ()) -> None:
        """Write their advice into the batch. With `lessons`, they learn after each round."""
        plan, advice, journals = self._plan, batch.events.advice, self.journals()
        first = advice[:, plan.hosted] if advice.ndim == 2 else advice[:, plan.hosted, 0]
        if not np.isnan(first).all():
            row, column = np.argwhere(first == first)[0]
            raise InvalidEvent(row, "it is hosted; send features, not advice", plan.hosted[column])
        outcomes = np.concatenate([told for _, told in lessons]) if lessons else None
        rounds = [rows.stop for rows, _ in lessons] or [len(advice)]
        if not (pieces := self._find(batch, journals, whole=bool(lessons))):
            raise Unadvised(Question(plan, batch, outcomes, rounds, journals))
        self.failed, self.untaught = {}, set()
        for at in plan.hosted:
            answers = [(f.answers[at], rows, its) for f, rows, its in pieces if at in f.answers]
            if not answers:  # a shadow that is late
                continue
            error, usable = None, np.ones(len(advice), bool)
            for answer, rows, its_rows in answers:
                if answer.advice is not None:
                    advice[rows, at] = answer.advice[its_rows]
                if answer.failed is not None:
                    usable[rows] = ~answer.failed[its_rows]
                elif isinstance(answer.error, FeatureError):
                    usable[rows] = False
                if answer.failed is None or not usable[rows].all():
                    error = error or answer.error
            self.note(at, answer._replace(error=error))
            if answer.rehearsal and outcomes is not None:
                self._append(at, batch.features, outcomes, rounds, answer.rehearsal)
            elif answer.sees and not lessons and len(seen := np.flatnonzero(usable)):
                self._append(at, batch.features.take(seen), np.empty(0), [len(seen)])

    def teach(self, runs: Sequence[tuple[Ints, Features]], outcomes: Floats, asked: Bools) -> None:
        """`runs` are rows with their features; `asked`, who served the pool at each."""
        asked = np.broadcast_to(asked, (len(outcomes), asked.shape[1]))
        for at in self._plan.learners:
            for rows, features in runs:
                since = np.flatnonzero(asked[rows, at])
                for start in range(0, len(since), DEADLINE_EVENTS):
                    some = since[start : start + DEADLINE_EVENTS]
                    self._append(at, features.take(some), outcomes[rows[some]], None)

    def save(self, save: Save) -> None:
        """Unless another server has saved a later state."""
        number, state, missed = save
        found = journal.read(self._records, number)
        if state.mark.lessons > found.saved.lessons and journal.leads_on(
            self._records, number, found, state.mark
        ):
            for lesson, cause in missed:
                if lesson >= found.saved.lessons:
                    self._fail(number, cause)
            journal.save(self._records, number, found, state.mark, state.snapshot)

    def promise(self, learned: dict[int, Journal]) -> None:
        """From now on, no server advises by a state that lacks these lessons. By number."""
        for number, then in learned.items():
            found = journal.read(self._records, number)
            if (
                then.lineage == found.lineage
                and found.settled < then.end.lessons <= found.end.lessons
            ):
                found.settled = then.end.lessons
                journal.write(self._records, number, found)

    def _find(
        self, batch: Batch, journals: dict[int, Journal], whole: bool
    ) -> list[tuple[Fetched, Rows, Rows]]:
        """What covers the batch, each with the batch's rows and its own; or nothing."""
        usable = [one for one in self.fetched if self._holds(one, journals)]
        for one in usable:
            if _are_same(one.question.batch, batch):
                return [(one, slice(None), slice(None))]
        if whole:
            return []
        wanted = dict(zip(_identities(batch), range(len(batch.ids)), strict=True))
        pieces: list[tuple[Fetched, Rows, Rows]] = []
        for one in reversed(usable):
            rows = np.array([wanted.pop(row, -1) for row in _identities(one.question.batch)])
            if len(its_rows := np.flatnonzero(rows >= 0)):
                pieces.append((one, rows[its_rows], its_rows))
        return [] if wanted else pieces

    def _holds(self, fetched: Fetched, journals: dict[int, Journal]) -> bool:
        if fetched.question.plan is not self._plan:
            return False
        return fetched.question.journals is not None or all(
            is_current(answer.state, journals[at])
            for at, answer in fetched.answers.items()
            if answer.state and at in journals
        )

    def _append(
        self,
        at: int,
        features: Features,
        outcomes: Floats,
        rounds: list[int] | None,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        number = self._plan.columns[at]
        found, stored = journal.read(self._records, number), features.dump()
        if found.end.size - found.saved.size > journal.MAX_BYTES:
            self._fail(number, f"it is {journal.MAX_BYTES >> 20} MB behind, and misses lessons")
            return
        after = found.end.after(rounds[-1] if rounds else len(outcomes), len(stored))
        if rehearsal and rehearsal.before == found.end:
            after = structs.replace(after, token=rehearsal.token)
        entry = Entry(found.end, after, stored, outcomes.astype("<f8").tobytes(), rounds)
        journal.append(self._records, number, found, entry)

    def note(self, at: int, answer: Answer) -> None:
        number = self._plan.columns[at]
        if answer.error:
            self.failed[at] = answer.error
            self._fail(number, str(answer.error))
        elif answer.untaught:
            self.untaught.add(at)
        elif failures := self._head.failures.get(number):
            failures.failing = False

    def _fail(self, number: int, cause: str) -> None:
        failures = self._head.failures.setdefault(number, Failures())
        failures.count += 1
        failures.last, failures.time, failures.failing = cause[:300], self._records.now(), True


def _are_same(one: Batch, other: Batch) -> bool:
    prints = one.fingerprints, other.fingerprints
    return prints[0] is prints[1] or (one.ids == other.ids and np.array_equal(*prints))


def _identities(batch: Batch) -> "zip[tuple[str, int]]":
    return zip(batch.ids, batch.fingerprints.tolist(), strict=True)
