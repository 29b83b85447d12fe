"""Bloom filters, which say that a hash is surely not in a run of the index.

A server holds them bit-sliced: each position has a word with one bit for each of up to 64 filters,
so one look at memory tests them all. The positions of a hash are part of the stored format.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onlinesvc.core.types import Ints
from onlinesvc.engine.hashing import Words

_LOG_BITS = 19  # for 16,384 hashes, wrong about one absent hash in 500,000
_PROBES = np.arange(10, dtype=np.uint64)[:, None]
_WIDTH = 64


def filter_of(hashes: Words) -> bytes:
    """Of hashes that are two words each."""
    bits = np.zeros(1 << _LOG_BITS, bool)
    bits[_positions(hashes)] = True
    return np.packbits(bits).tobytes()


def _positions(hashes: Words) -> Ints:
    """(probes, hashes), by double hashing."""
    words = _PROBES * hashes[:, 0]
    words += hashes[:, 1]
    words >>= 64 - _LOG_BITS
    return words.view(np.int64)


class Filters:
    def __init__(self) -> None:
        self._slices: list[NDArray[Any]] = []  # of the narrowest type that has room
        self._runs: list[int | None] = []  # by slice and bit

    @property
    def size(self) -> int:
        return sum(one.nbytes for one in self._slices)

    def hold(self, runs: list[int], read: Callable[[list[int]], list[bytes]]) -> None:
        """Have the filters of just these runs."""
        wanted = set(runs)
        for at, run in enumerate(self._runs):
            if run is not None and run not in wanted:
                words = self._slices[at // _WIDTH]
                words &= ~words.dtype.type(1 << at % _WIDTH)
                self._runs[at] = None
        while self._runs and self._runs[-1] is None:
            self._runs.pop()
        del self._slices[-(-len(self._runs) // _WIDTH) :]
        missing = list(wanted.difference(self._runs))
        for start in range(0, len(missing), _WIDTH):
            some = missing[start : start + _WIDTH]
            for run, stored in zip(some, read(some), strict=True):
                self._add(run, stored)

    def _add(self, run: int, stored: bytes) -> None:
        if None not in self._runs:
            self._runs.append(None)
        number, bit = divmod(at := self._runs.index(None), _WIDTH)
        if number == len(self._slices):
            self._slices.append(np.zeros(1 << _LOG_BITS, "<u1"))
        if bit >= 8 * self._slices[number].itemsize:
            self._slices[number] = self._slices[number].astype(f"<u{bit // 4}")
        words = self._slices[number]
        bits = np.unpackbits(np.frombuffer(stored, np.uint8)) * np.uint8(1 << bit % 8)
        words.view(np.uint8)[bit // 8 :: words.itemsize] |= bits
        self._runs[at] = run

    def suspects(self, hashes: Words) -> Iterator[tuple[int, Ints]]:
        """Each run that may hold any of the hashes, with their rows."""
        positions = _positions(hashes)
        for number, words in enumerate(self._slices):
            passed = np.bitwise_and.reduce(words.take(positions))
            left = int(np.bitwise_or.reduce(passed)) if np.count_nonzero(passed) else 0
            while left:
                bit = left.bit_length() - 1
                left ^= 1 << bit
                run = self._runs[number * _WIDTH + bit]
                assert run is not None
                yield run, (passed & (1 << bit)).nonzero()[0]
