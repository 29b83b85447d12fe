"""Events' features: in a request, in a page, and as the columns that experts take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc import wire
from onlinesvc.core.learner import Ints
from onlinesvc.v1 import service_pb2 as pb

Columns = dict[str, NDArray[Any]]


class Block(NamedTuple):
    field: str
    heading: str
    names: list[str]
    values: NDArray[Any]  # events x names


class Features(NamedTuple):
    blocks: Sequence[Block] = ()

    def take(self, rows: Ints | slice) -> "Features":
        return Features([block._replace(values=block.values[rows]) for block in self.blocks])

    def columns(self) -> Columns:
        columns: Columns = {}
        for _, _, names, values in self.blocks:
            if values.dtype == object:
                values = np.where(values.astype(bool), values, np.array(None))
            columns.update(zip(names, values.T, strict=True))
        return columns

    def row_bytes(self) -> int:
        """The mean size of one event's features."""
        return sum(
            (sum(map(len, values.flat)) if values.dtype == object else values.nbytes) // len(values)
            for *_, values in self.blocks
        )

    def message(self) -> pb.PredictRequest:
        """A request that has nothing else. It is also how a page stores them."""
        request = pb.PredictRequest()
        for field, heading, names, values in self.blocks:
            getattr(request, heading).extend(names)
            wire.fill(request, field, values)
        return request

    @classmethod
    def load(cls, stored: bytes) -> "Features":
        request, blocks = pb.PredictRequest.FromString(stored), []
        for field, heading, dtype in wire.FEATURE_KINDS:
            if names := getattr(request, heading)[:]:
                values: NDArray[Any] = np.array(getattr(request, field)[:], dtype)
                blocks.append(Block(field, heading, names, values.reshape(-1, len(names))))
        return cls(blocks)

    @classmethod
    def stack(cls, parts: Sequence["Features"]) -> "Features":
        """One after another. They have the same `layout`."""
        alike = zip(*(part.blocks for part in parts), strict=True)
        return cls([b[0]._replace(values=np.concatenate([one.values for one in b])) for b in alike])

    def layout(self) -> list[tuple[str, list[str]]]:
        return [(block.field, block.names) for block in self.blocks]
