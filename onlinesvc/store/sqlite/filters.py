"""Bloom filters, which say that an id is surely not in a run without reading the run.

Each id sets six bits of one 64-bit word (a blocked filter), so a test is one look at memory. The
hash is part of the stored format.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

WORD = np.dtype("<u8")
WORDS = 1 << 15  # wrong about one absent id in 250 when it holds 130,000

_SHIFTS = np.arange(13, 49, 6, dtype=np.uint64)[:, None]
_ONE = np.uint64(1)
_CELLS = 1 << 20  # tests made at once, which bounds the scratch memory


def build(ids: Sequence[str]) -> bytes:
    words = np.zeros(WORDS, WORD)
    np.bitwise_or.at(words, *_spots(ids))
    return words.tobytes()


def sift(filters: Words, ids: Sequence[str]) -> dict[int, list[str]]:
    """For each row of `filters` (filters, WORDS), the ids that it may hold, if any."""
    found: dict[int, list[str]] = {}
    if not len(filters):
        return found
    (words, bits), names = _spots(ids), np.array(ids, object)
    step = max(1, _CELLS // len(ids))
    for first in range(0, len(filters), step):
        hits = filters[first : first + step].take(words, axis=1) & bits == bits
        for row in np.flatnonzero(hits.any(axis=1)).tolist():
            found[first + row] = names[hits[row]].tolist()
    return found


def _spots(ids: Sequence[str]) -> tuple[NDArray[np.intp], Words]:
    """Each id's word, and its bits in that word."""
    mixed = np.fromiter(map(crc32, map(str.encode, ids)), np.uint64, len(ids))
    mixed *= 0x9E3779B97F4A7C15
    mixed ^= mixed >> 32
    mixed *= 0xD6E8FEB86659FD93
    return (mixed >> 49).astype(np.intp), np.bitwise_or.reduce(_ONE << (mixed >> _SHIFTS & 63))
