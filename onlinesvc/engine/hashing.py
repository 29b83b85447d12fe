"""Numbers that look random but can be worked out again: draws, and fingerprints of input."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Floats

Words = NDArray[np.uint64]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)
_LAST = np.uint64(31)


def mix(words: Words) -> Words:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014), in place."""
    for shift, factor in _ROUNDS:
        words ^= words >> shift
        words *= factor
    words ^= words >> _LAST
    return words


@lru_cache(maxsize=4096)
def _salts(purpose: str, names: tuple[str, ...]) -> Words:
    digests = (blake2b(f"{purpose}\0{name}".encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def draws(entropy: int, purpose: str, first: int, count: int) -> Floats:
    """Uniform numbers for a pool's events from number `first` on, however they are batched."""
    words = np.arange(first, first + count, dtype=np.uint64) * _GOLDEN
    words += _salts(purpose, (str(entropy),))
    uniform: Floats = (mix(words) >> np.uint64(11)) * 2.0**-53
    return uniform


def fingerprints(
    field: str, values: NDArray[Any], columns: Sequence[str], options: Sequence[str] = ()
) -> Words:
    """One word for each row, to be summed over a request's fields.

    The order of the named columns does not matter, nor does a column that is absent in the row, nor
    an option with no probability: arms may come and go between an attempt and its retry.
    """
    if values.dtype == object:
        cells = [cell.encode() if isinstance(cell, str) else cell for cell in values.flat]
        words = np.fromiter(map(crc32, cells), np.uint64, len(cells)).reshape(values.shape)
        present = values.astype(bool)
    else:
        words = (values + 0.0).view(np.uint64)  # the sum makes -0.0 into 0.0
        present = np.abs(values) > 0 if options else values == values
    salts = _salts(field, tuple(columns))
    words ^= salts[:, None] + _salts("option", tuple(options)) if options else salts
    words = mix(words) * present
    summed: Words = words.reshape(len(words), -1).sum(axis=1)
    return summed
