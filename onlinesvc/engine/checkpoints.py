"""Checkpoints: the pool's state at moments of its past, from which it can learn again.

A *segment* runs from one checkpoint to the next. Keys are not copied into a checkpoint: the first
time that one changes in a segment, its earlier record goes into that segment's *undo log*.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from itertools import islice

import numpy as np
from msgspec import Struct

from onlinesvc.core.types import State
from onlinesvc.engine import states
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.head import Head, Moment, Past
from onlinesvc.engine.layouts import StateLayout
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records

SHORTEST, _LONGEST = 256, 16_384  # events in a segment, unless keys call for more
_KEYS_IN_RECORD = 1024
_PER_PIECE = 128  # events for each piece of the state, so that checkpoints take less room than they


class Checkpoint(Struct):
    moment: Moment
    config: bytes
    layout: StateLayout
    vector: bytes
    undo_before: int  # records in the undo log of the segment that ends here

    @classmethod
    def of(cls, moment: Moment, plan: Plan, state: State, undo_before: int) -> "Checkpoint":
        vector = state.vector.astype("<f8").tobytes()
        return cls(moment, encode(plan.config), plan.state, vector, undo_before)

    def state(self, plan: Plan) -> State:
        return states.of_pool(np.frombuffer(self.vector, "<f8")[None], self.layout, plan)


def record_name(number: int) -> str:
    return f"checkpoint:{number}"


def undo_names(segment: int, end: int, start: int = 0) -> list[str]:
    return [f"undo:{segment}:{part}" for part in range(start, end)]


def read(records: Records, number: int) -> Checkpoint:
    return decode(records.one(record_name(number)), Checkpoint)


def take(records: Records, past: Past, moment: Moment, plan: Plan, state: State) -> None:
    past.newest += 1
    taken = Checkpoint.of(moment, plan, state, past.undo)
    records.put({record_name(past.newest): encode(taken)})
    past.undo, past.progress = 0, moment.predicted + moment.learned
    if past.newest == past.oldest:
        past.start = moment
    elif past.newest == past.oldest + 1:
        past.second_ended = moment.ended


def is_due(head: Head, plan: Plan) -> bool:
    """Closer checkpoints copy more keys, and wider ones hold more forgotten events back."""
    progress = head.counts.predicted + head.counts.resolved - head.past.progress
    events = max(SHORTEST, min(plan.memory // 32, _LONGEST))
    events = max(events, min(head.pieces * _PER_PIECE, plan.memory // 2))
    if progress >= 2 * events and (keys := head.counts.keys):
        key_bytes = 8 * plan.key_state.width
        cheapest = math.sqrt(2 * keys * key_bytes * plan.memory / plan.tickets.dtype.itemsize)
        events = max(events, min(int(cheapest), plan.memory // 2))
    return progress >= 2 * events  # each counts when it is predicted, and when it is learned


def log_keys(records: Records, past: Past, earlier: Mapping[str, bytes]) -> None:
    pairs = iter(earlier.items())
    while part := dict(islice(pairs, _KEYS_IN_RECORD)):
        (name,) = undo_names(past.newest, past.undo + 1, past.undo)
        records.put({name: encode(part)})
        past.undo += 1


def before(records: Records, past: Past, rank: int) -> int:
    """The number of the last checkpoint that had not learned this event, or else the oldest."""
    later = range(past.oldest + 1, past.newest + 1)
    return past.oldest + bisect_left(later, rank, key=lambda n: read(records, n).moment.learned)


def drop_oldest(records: Records, past: Past) -> None:
    second = read(records, past.oldest + 1)
    names = [record_name(past.oldest), *undo_names(past.oldest, second.undo_before)]
    records.put(dict.fromkeys(names, b""))
    past.oldest, past.start = past.oldest + 1, second.moment
    if past.oldest < past.newest:
        past.second_ended = read(records, past.oldest + 1).moment.ended


def drop_spent(records: Records, head: Head) -> None:
    """Let go of segments whose events are all forgotten, unless they are to be learned again."""
    past, forgotten = head.past, head.remembered.first
    while past.oldest < past.newest and forgotten and past.second_ended <= forgotten:
        if past.stale and read(records, past.oldest + 1).moment.learned >= past.stale[0].rank:
            return
        drop_oldest(records, past)
