"""Layouts say what the numbers in a page of tickets, or in a state, are.

Each is a record of its own, which others refer to by a 64-bit number. So a rule can gain a part, or
a pool an expert, and nothing that is stored has to be rewritten.
"""

from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, TypeVar, cast

import numpy as np
from msgspec import Struct

from onlinesvc.core.types import Bools
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.head import Head
from onlinesvc.engine.records import Records

L = TypeVar("L", bound="Layout")
Field = tuple[str, str, tuple[int, ...]]  # name, type and shape


class Layout(Struct, omit_defaults=True, dict=True):
    experts: list[int]  # the number of the expert in each column
    options: int

    @cached_property
    def number(self) -> int:
        return int.from_bytes(blake2b(encode(self), digest_size=8).digest())


class StateLayout(Layout):
    sizes: list[tuple[str, int]]  # the parts, in order; all are doubles
    capped: list[int] = []  # the columns of experts with a cap

    @cached_property
    def width(self) -> int:
        return sum(size for _, size in self.sizes)


class TicketLayout(Layout):
    fields: list[Field]  # aligned as in C
    detectors: list[int]  # the number of the expert in each row of `inputs`
    retired: list[int] = []  # experts that have a column, but were not asked

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.fields, align=True)

    @cached_property
    def serving(self) -> Bools:
        return ~np.isin(self.experts, self.retired)[None]


def shared(layout: L) -> L:
    """One object for all the pools that have this layout."""
    return cast("L", _decoded(encode(layout), type(layout)))


def record_name(number: int) -> str:
    return f"layout:{number:x}"


class Layouts:
    """Those of one pool, in one transaction."""

    def __init__(self, records: Records, head: Head) -> None:
        self._records, self._declared = records, head.layouts

    def declare(self, kind: str, layout: Layout) -> int:
        """Store a layout that a record of this kind is about to use, and return its number."""
        if self._declared.get(kind) != layout.number:
            self._records.put({record_name(layout.number): encode(layout)})
            self._declared[kind] = layout.number
        return layout.number

    def find(self, number: int, present: L) -> L:
        if number == present.number:
            return present
        return cast("L", _decoded(self._records.one(record_name(number)), type(present)))


_decoded = lru_cache(maxsize=1024)(decode)
