"""What calls on events return. A batch holds arrays; its items are the single results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain, compress, repeat
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from onlinesvc.v1 import service_pb2 as pb

Item = TypeVar("Item")


class Status(IntEnum):
    """What became of an outcome."""

    APPLIED = pb.APPLIED
    DUPLICATE = pb.DUPLICATE
    CONFLICT = pb.CONFLICT
    WAITING = pb.WAITING
    LATE = pb.LATE
    INVALID = pb.INVALID
    REVISED = pb.REVISED


_STATUSES = {status.value: status for status in Status}


class Prediction(NamedTuple):
    id: str
    value: float  # NaN in a pool of classes
    label: str  # the likeliest class, unless there are costs; empty in a pool of numbers
    probabilities: dict[str, float]
    asleep: tuple[str, ...]  # the experts that gave no advice
    failed: tuple[str, ...]  # those of them that are hosted, and raised or were too slow
    unsure: bool  # the pool will not say, and the label is "unsure"
    review: bool  # the pool asks for this outcome
    quantiles: dict[float, float]  # by level
    intervals: dict[float, tuple[float, float]]  # NaN until there is enough data
    fallback: bool = False  # the pool gave no answer, and the client made this one


class Choice(NamedTuple):
    id: str
    arm: str
    probability: float  # with which the arm was drawn; NaN for a fallback
    fallback: bool = False  # the pool gave no answer, and will not learn from this event


class Receipt(NamedTuple):
    id: str
    status: Status
    cause: str  # why it is INVALID, or why a revision is LATE


class Observed(NamedTuple):
    learned: int
    skipped: int  # rows that the pool had had before


class _Results(Generic[Item]):
    def __init__(self, ids: Sequence[str], replies: Sequence[Any]) -> None:
        self.ids, self._replies = ids, replies

    def _make_items(self) -> list[Item]:
        raise NotImplementedError

    @cached_property
    def _items(self) -> list[Item]:
        return self._make_items()

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __getitem__(self, row: int) -> Item:
        return self._items[row]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} events>"

    def _array(self, field: str) -> NDArray[np.float64]:
        parts = [np.asarray(getattr(reply, field), np.float64) for reply in self._replies]
        return np.concatenate(parts) if parts else np.empty(0)

    def _list(self, field: str) -> list[Any]:
        return list(chain.from_iterable(getattr(reply, field)[:] for reply in self._replies))


class _Answers(_Results[Item]):
    def __init__(self, ids: Sequence[str], replies: Sequence[Any], fallbacks: int = 0) -> None:
        """`fallbacks` is how many events, at the end, the pool did not answer."""
        self.ids, self._replies, self._fallbacks = ids, replies, fallbacks

    @cached_property
    def fallback(self) -> NDArray[np.bool_]:
        return np.array(self._marks(), np.bool_)

    def _marks(self) -> list[bool]:
        return [False] * (len(self.ids) - self._fallbacks) + [True] * self._fallbacks


class Predictions(_Answers[Prediction]):
    @cached_property
    def values(self) -> NDArray[np.float64]:
        return self._array("values")

    @cached_property
    def labels(self) -> list[str]:
        return self._list("labels")

    @cached_property
    def classes(self) -> list[str]:
        return list(self._replies[0].classes) if self._replies else []

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        """Events by classes."""
        return self._array("probabilities").reshape(len(self), len(self.classes))

    @cached_property
    def levels(self) -> list[float]:
        """The pool's `quantiles` or `intervals`."""
        return list(self._replies[-1].levels) if self._replies else []

    @cached_property
    def quantiles(self) -> dict[float, NDArray[np.float64]]:
        """A column for each level."""
        table = self._array("quantiles").reshape(len(self), -1 if len(self) else 0)
        return dict(zip(self.levels, table.T, strict=False))

    @cached_property
    def intervals(self) -> dict[float, tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """The lows and the highs at each level."""
        if not self._replies or not self._replies[-1].intervals:
            return {}
        table = np.full((len(self), len(self.levels), 2), np.nan)  # they may have begun midway
        given = self._array("intervals").reshape(-1, len(self.levels), 2)
        table[len(self) - len(given) :] = given
        return {level: (table[:, at, 0], table[:, at, 1]) for at, level in enumerate(self.levels)}

    def _make_items(self) -> list[Prediction]:
        rows = chain.from_iterable(map(_fields, self._replies))
        marked = zip(self.ids, rows, self._marks(), strict=True)
        return [Prediction._make((id_, *row, mark)) for id_, row, mark in marked]

    @cached_property
    def unsure(self) -> NDArray[np.bool_]:
        return self._flags("unsure")

    @cached_property
    def review(self) -> NDArray[np.bool_]:
        return self._flags("review")

    def _flags(self, field: str) -> NDArray[np.bool_]:
        parts = (getattr(r, field) or [False] * len(r.values or r.labels) for r in self._replies)
        return np.fromiter(chain.from_iterable(parts), np.bool_)


def _fields(reply: pb.PredictResponse) -> Iterator[tuple[Any, ...]]:
    classes, chances = reply.classes[:], iter(reply.probabilities)
    levels, quantiles, bounds = reply.levels[:], iter(reply.quantiles), iter(reply.intervals)
    pairs = zip(bounds, bounds, strict=True)
    events = range(len(reply.values or reply.labels))
    asleep, failed = _asleep(reply) if reply.asleep else [()] * len(events), reply.failed[:]
    return zip(
        reply.values or repeat(np.nan),
        reply.labels or repeat(""),
        [dict(zip(classes, chances, strict=False)) for _ in events],
        asleep,
        [tuple(name for name in failed if name in own) for own in asleep] if failed else repeat(()),
        reply.unsure or repeat(False),
        reply.review or repeat(False),
        [dict(zip(levels, quantiles, strict=False)) for _ in events],
        [dict(zip(levels, pairs, strict=False)) for _ in events],
        strict=False,
    )


def _asleep(reply: pb.PredictResponse) -> list[tuple[str, ...]]:
    experts, flags = reply.experts[:], reply.asleep[:]
    starts = range(0, len(flags), len(experts))
    return [tuple(compress(experts, flags[at : at + len(experts)])) for at in starts]


class Choices(_Answers[Choice]):
    @cached_property
    def arms(self) -> list[str]:
        return self._list("labels")

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        return self._array("probabilities")

    def _make_items(self) -> list[Choice]:
        return list(map(Choice, self.ids, self.arms, self._list("probabilities"), self._marks()))


class Receipts(_Results[Receipt]):
    @cached_property
    def statuses(self) -> list[Status]:
        return list(map(_STATUSES.__getitem__, self._list("statuses")))

    @cached_property
    def counts(self) -> Counter[Status]:
        return Counter(self.statuses)

    def _make_items(self) -> list[Receipt]:
        causes = chain.from_iterable(r.causes or [""] * len(r.statuses) for r in self._replies)
        return list(map(Receipt, self.ids, self.statuses, causes))
