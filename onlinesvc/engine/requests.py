"""What callers send about events, and what they get back. Fields are as in service.proto."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from onlinesvc.core.types import Bools, Floats, Ints
from onlinesvc.errors import InvalidInput

Texts = Sequence[str] | NDArray[Any]


class Request(NamedTuple):
    """Events to predict. A table is flat, row by row, until its size has been checked."""

    ids: list[str]
    keys: Sequence[str] = ()
    at: Sequence[str] = ()
    horizons: Sequence[int] = ()
    experts: Sequence[str] = ()
    advice: Sequence[float] = ()
    options: Sequence[str] = ()
    votes: Sequence[str] = ()
    scores: Sequence[float] = ()
    eligible: Sequence[str] = ()
    eligible_mask: Sequence[bool] = ()
    current: Sequence[str] = ()
    number_names: Sequence[str] = ()
    numbers: Sequence[float] = ()
    text_names: Sequence[str] = ()
    texts: Sequence[str] = ()
    blob_names: Sequence[str] = ()
    blobs: Sequence[bytes] = ()
    number_dtypes: Sequence[str] = ()


class Answers(NamedTuple):
    values: Floats | None = None
    labels: Texts | None = None
    probabilities: Floats | None = None
    classes: Texts | None = None
    experts: Texts | None = None
    asleep: Bools | None = None
    failed: Texts | None = None
    unsure: Bools | None = None
    review: Bools | None = None
    levels: list[float] | None = None
    quantiles: Floats | None = None
    intervals: Floats | None = None


class Outcomes(NamedTuple):
    """One of the two has an entry for each event."""

    values: Sequence[float] | Floats = ()
    labels: Texts = ()

    def check(self, events: int, what: str = "ids") -> None:
        values, labels = map(len, self)
        if (values and labels) or values + labels != events:
            raise InvalidInput(
                f"outcomes: {events} {what} need as many entries in one of values and labels, "
                f"not {values} and {labels}"
            )


class Status(IntEnum):
    APPLIED = 1
    DUPLICATE = 2
    CONFLICT = 3
    WAITING = 4
    LATE = 5
    INVALID = 6
    REVISED = 7


class Receipts(NamedTuple):
    statuses: Ints
    causes: list[str] | None = None
