"""What every store does.

A store holds *spaces*. A space has a version, named records of bytes, and a time at which it next
needs attention. Stores block, are safe to share between threads, and raise `Unavailable` when
unreachable and `Exhausted` when full.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeVar

from onlinesvc.store.inbox import Inbox

T = TypeVar("T")

# Before the name of a space that is named by its content, and that others refer to.
MODELS = "model:"


class Conflict(Exception):
    """The version has moved on, or another writer has the turn. Nothing was written."""


class Snapshot(NamedTuple):
    version: str | None  # a fresh random token for each commit; None if there is no such space
    now: float  # the store's clock, in seconds since the epoch
    records: Sequence[bytes | None] = ()


class Changes(NamedTuple):
    """One commit. No name is in two of the fields."""

    records: Mapping[str, bytes] = {}
    dropped_records: Sequence[str] = ()
    due: float | None = None  # replaces the space's due time
    frees_room: bool = False  # it expires or forgets events, so a full store takes it too


class Commit(NamedTuple):
    space: str
    version: str | None  # as last seen; None creates the space
    changes: Changes


class Fault(NamedTuple):
    """Why a store that answers takes no commits."""

    cause: str  # a few fixed words, which anyone may be told
    detail: str  # for the operator: where, and what to do


FULL, READ_ONLY = "the store is full", "the store is read-only"


def raised(result: T | Exception) -> T:
    if isinstance(result, Exception):
        raise result
    return result


class Store(Protocol):
    def read(self, space: str, records: Sequence[str] = ()) -> Snapshot:
        """The version and some records, as of one moment."""

    def commit_all(self, commits: Sequence[Commit]) -> list[Snapshot | Exception]:
        """Commit to different spaces in one round trip. Each succeeds or fails by itself.

        A commit writes everything durably if the version is unchanged, or else nothing. Its result
        is the new version and the time, or an error. After `Unavailable` it may have happened.
        """

    def commit(self, space: str, version: str | None, changes: Changes) -> Snapshot:
        """One commit, whose error is raised."""
        return raised(self.commit_all([Commit(space, version, changes)])[0])

    def turn(
        self, space: str, renew: bool = False, once: bool = False
    ) -> AbstractContextManager[Snapshot]:
        """Wait for a short, expiring turn, during which only this thread's commits succeed.

        It gives the version at its start. Turns go round fairly, so that a slow writer gets on
        beside a fast one. With `renew` the turn lasts as long as the work does, up to a minute, and
        still ends soon after a crash. With `once` a commit may end it, which saves a round trip.
        """

    def spaces(self) -> dict[str, float | None]:
        """Every space, with its due time."""

    def delete(self, space: str) -> bool:
        """Remove all trace of a space, even from a full store, and say whether there was one."""

    def dump(self, space: str) -> Iterator[Changes]:
        """A live space as of one moment, in pieces of bounded size; none if it is missing.

        A piece has only `records` and `due`. Two pieces may repeat a record.
        """

    def load(self, space: str, pieces: Iterable[Changes], replace: bool) -> None:
        """Swap in a dumped space at once. If `pieces` raises, nothing has changed.

        Raises `AlreadyExists` if the space is there and `replace` is false.
        """

    def drop_old_index(self, space: str, version: str) -> None:
        """Remove the index of ids that release 0.1.0 kept, in short steps, even from a full store.

        `version` is one at which 0.1.0 refuses the pool. It stays; any other raises `Conflict`.
        """

    def inbox(self) -> Inbox | None:
        """The streams that other programs write to, if this kind of store has them."""

    def probe(self) -> Fault | None:
        """What would stop a commit now, if anything. Changes no space, and is cheap when healthy.

        Once a commit has found no room, the store counts as full until it has some to spare.
        """

    def describe(self) -> dict[str, str]:
        """Facts for operators, such as whether commits reach a disk. Holds no secret."""

    def close(self) -> None: ...
