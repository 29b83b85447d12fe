"""What a hosted learner has been given since its snapshot was saved.

A lesson is committed with the outcomes that it holds. The learner's state is a function of the
snapshot and the lessons, so any server can work it out, and none can learn a lesson twice.
"""

import secrets

from msgspec import Struct

from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.records import Records

MAX_BYTES = 256 << 20  # of one learner's lessons


class Mark(Struct, array_like=True, frozen=True):
    """A place between two lessons."""

    lessons: int = 0
    events: int = 0
    size: int = 0
    token: int = 0  # random, so that a mark does not come again after a restore from a backup

    def after(self, events: int, size: int) -> "Mark":
        return Mark(self.lessons + 1, self.events + events, self.size + size, secrets.randbits(63))


class Journal(Struct, omit_defaults=True):
    lineage: int = 0  # random; the token of its first lesson
    saved: Mark = Mark()  # where the snapshot stands
    end: Mark = Mark()
    settled: int = 0  # lessons that `settle` has promised are learned


class Entry(Struct, array_like=True):
    """A lesson."""

    before: Mark
    after: Mark
    features: bytes
    outcomes: bytes  # doubles, or none
    rounds: list[int] | None  # where each ends, if its rows are also to be seen


def snapshot_name(number: int) -> str:
    return f"e{number}"


def journal_name(number: int) -> str:
    return f"journal:{number}"


def lesson_names(number: int, first: int, end: int) -> list[str]:
    return [f"lesson:{number}:{position}" for position in range(first, end)]


def parse(stored: bytes | None) -> Journal:
    return decode(stored, Journal) if stored else Journal()


def read(records: Records, number: int) -> Journal:
    return parse(records.one(journal_name(number)))


def write(records: Records, number: int, journal: Journal) -> None:
    records.put({journal_name(number): encode(journal)})


def append(records: Records, number: int, journal: Journal, entry: Entry) -> None:
    (name,) = lesson_names(number, entry.before.lessons, entry.after.lessons)
    journal.end, journal.lineage = entry.after, journal.lineage or entry.after.token
    records.put({name: encode(entry)})
    write(records, number, journal)


def leads_on(records: Records, number: int, journal: Journal, mark: Mark) -> bool:
    """Whether a state at this mark is one that the journal passes through."""
    if not journal.saved.lessons <= mark.lessons < journal.end.lessons:
        return mark == journal.end
    (name,) = lesson_names(number, mark.lessons, mark.lessons + 1)
    return decode(records.one(name), Entry).before == mark


def save(records: Records, number: int, journal: Journal, mark: Mark, snapshot: bytes) -> None:
    spent = lesson_names(number, journal.saved.lessons, mark.lessons)
    records.put(dict.fromkeys(spent, b"") | {snapshot_name(number): snapshot})
    records.frees_room |= len(snapshot) <= mark.size - journal.saved.size
    journal.saved = mark
    write(records, number, journal)


def drop(records: Records, number: int) -> None:
    """All that a learner has stored."""
    journal = read(records, number)
    lessons = lesson_names(number, journal.saved.lessons, journal.end.lessons)
    records.put(dict.fromkeys([*lessons, journal_name(number), snapshot_name(number)], b""))
