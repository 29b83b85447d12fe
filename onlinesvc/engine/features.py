"""Events' features: in a page, and as the columns that experts take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Ints
from onlinesvc.engine.codec import decode, encode

# For each kind, the field of a request that has the names, and the type of its array.
KINDS: dict[str, tuple[str, type]] = {
    "numbers": ("number_names", float),
    "texts": ("text_names", object),
    "blobs": ("blob_names", object),
}
_EMPTY_TEXT = "\0"  # as a request has it, since no characters are a gap
_FLOATS = {"numbers": "<f8", "singles": "<f4"}  # as stored; embeddings lose nothing as singles
Columns = dict[str, NDArray[Any]]


class Block(NamedTuple):
    kind: str
    names: list[str]
    values: NDArray[Any]  # events x names


class Features(NamedTuple):
    blocks: Sequence[Block] = ()
    dtypes: Sequence[tuple[str, str]] = ()  # by name, for numbers. Not stored: learners use doubles

    def take(self, rows: Ints | slice) -> "Features":
        return self._replace(blocks=[b._replace(values=b.values[rows]) for b in self.blocks])

    def columns(self) -> Columns:
        columns: Columns = {}
        for _, names, values in self.blocks:
            if values.dtype == object:
                values = np.where(values.astype(bool), values, np.array(None))
                values[values == np.array(_EMPTY_TEXT, object)] = ""
            columns.update(zip(names, values.T, strict=True))
        return columns | {name: columns[name].astype(dtype) for name, dtype in self.dtypes}

    def row_bytes(self) -> int:
        """The mean size of one event's features."""
        return sum(
            (sum(map(len, values.flat)) if values.dtype == object else values.nbytes) // len(values)
            for *_, values in self.blocks
        )

    def dump(self) -> bytes:
        return encode(list(map(_flat, self.blocks)))

    @classmethod
    def load(cls, stored: bytes) -> "Features":
        blocks = []
        for kind, names, flat in decode(stored, list[tuple[str, list[str], Any]]):
            if kind in _FLOATS:
                kind, values = (
                    "numbers",
                    np.frombuffer(flat, _FLOATS[kind]).astype(float, copy=False),
                )
            else:
                values = np.array(flat, object)
            blocks.append(Block(kind, names, values.reshape(-1, len(names))))
        return cls(blocks)

    @classmethod
    def stack(cls, parts: Sequence["Features"]) -> "Features":
        """One after another. They have the same `layout`."""
        alike = zip(*(part.blocks for part in parts), strict=True)
        return cls([b[0]._replace(values=np.concatenate([one.values for one in b])) for b in alike])

    def layout(self) -> list[tuple[str, list[str]]]:
        return [(block.kind, block.names) for block in self.blocks]


class Featured(NamedTuple):
    ids: list[str]
    features: Features


def _flat(block: Block) -> tuple[str, list[str], Any]:
    kind, names, values = block
    if values.dtype == object:
        return kind, names, values.ravel().tolist()
    with np.errstate(over="ignore"):
        exact = values.size > 2048 and np.array_equal(values.astype("<f4"), values, equal_nan=True)
    kind = "singles" if exact else kind
    return kind, names, values.astype(_FLOATS[kind]).tobytes()
