"""Reading the flat tables of a request, and taking each event's fingerprint on the way."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc import identity, names
from onlinesvc.core.types import Ints
from onlinesvc.engine.hashing import Words, fingerprints
from onlinesvc.engine.requests import Request
from onlinesvc.errors import InvalidEvent


class Reader:
    """In its errors, an expert is a position among those that the request names."""

    def __init__(self, request: Request, pool: str) -> None:
        self.request, self.count, self._pool = request, len(request.ids), pool
        self.fingerprints: Words = np.zeros(self.count, np.uint64)

    def table(
        self, field: str, dtype: type, columns: Sequence[str], options: Sequence[str] = ()
    ) -> NDArray[Any]:
        """A field as (events, columns), or with a last axis of options."""
        shape = (self.count, len(columns), len(options))[: 3 if options else 2]
        given = getattr(self.request, field)
        if len(given) != self.count * len(columns) * (len(options) or 1):
            wanted = " x ".join(map(str, shape))
            raise InvalidEvent(0, f"{field} has {len(given)} entries, where {wanted} are needed")
        values: NDArray[Any] = np.asarray(given, dtype).reshape(shape)
        self.note(
            field, np.where(values, 1.0, np.nan) if dtype is bool else values, columns, options
        )
        return values

    def note(
        self, field: str, values: NDArray[Any], columns: Sequence[str], options: Sequence[str] = ()
    ) -> None:
        self.fingerprints += fingerprints(field, values, columns, options)

    def numbers(
        self, field: str, kind: str, given: Sequence[str], known: Mapping[str, int]
    ) -> Ints:
        """The number of each name."""
        spelled = identity.spelled_as(known, list(given))
        try:
            numbers = list(map(known.__getitem__, spelled))
        except KeyError as error:
            cause = names.unknown(kind, error.args[0], known, self._pool)
            raise InvalidEvent(0, f"{field}: {cause}") from None
        if len(set(numbers)) < len(numbers):
            names.check(field, spelled)
        return np.array(numbers, np.int64)
