"""States in records: the number of their layout, then doubles."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

import numpy as np

from onlinesvc.core.learner import Stored
from onlinesvc.core.types import Floats, Shape, State
from onlinesvc.engine.hashing import Words
from onlinesvc.engine.head import Head
from onlinesvc.engine.layouts import StateLayout
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.records import Records
from onlinesvc.errors import Error
from onlinesvc.names import quoted

_WHOLE, _PIECE = 64 << 10, 16 << 10  # bytes


def read(records: Records, head: Head) -> tuple[int, Floats]:
    """The pool's own state, after the number of its layout."""
    data = b"".join(records.get(_names(head.pieces)))
    return int.from_bytes(data[:8], "little"), np.frombuffer(data, "<f8", offset=8)


def write(records: Records, head: Head, layout: int, vector: Floats) -> None:
    """A large state is cut up, since one reward changes little of a bandit's models."""
    packed = layout.to_bytes(8, "little") + vector.astype("<f8", copy=False).tobytes()
    if head.pieces == 1 and len(packed) <= _WHOLE:
        records.put({"learner": packed})
        return
    size = _WHOLE if len(packed) <= _WHOLE else _PIECE
    pieces = [packed[at : at + size] for at in range(0, len(packed), size)]
    names = _names(max(head.pieces, len(pieces)))
    before, head.pieces = records.get(names[: head.pieces]), len(pieces)
    each = zip(names, zip_longest(pieces, before, fillvalue=b""), strict=True)
    records.put({name: new for name, (new, old) in each if new != old})


@cache
def _names(pieces: int) -> list[str]:
    return ["learner", *(f"learner:{number}" for number in range(1, pieces))]


def pack(layout: int, rows: Floats, *after: float) -> list[bytes]:
    saved = np.empty((len(rows), (end := 1 + rows.shape[1]) + len(after)), "<f8")
    saved.view("<u8")[:, 0], saved[:, 1:end], saved[:, end:] = layout, rows, after
    packed: list[bytes] = saved.view(f"V{saved.shape[1] * 8}")[:, 0].tolist()
    return packed


def unpack(records: Sequence[bytes]) -> tuple[Words, Floats]:
    """The layouts and the rows of records that are equally long."""
    saved = np.frombuffer(b"".join(records), "<f8").reshape(len(records), -1)
    return saved.view("<u8")[:, 0], saved[:, 1:]


def stored(rows: Floats, layout: StateLayout, plan: Plan) -> Stored:
    """Rows of another layout than today's, for the learner to reshape."""
    kept = np.flatnonzero(np.isin(layout.experts, plan.columns)).tolist()
    shape = Shape(len(layout.experts), layout.options)
    return Stored(rows, dict(layout.sizes), shape, kept, layout.capped)


def of_pool(rows: Floats, layout: StateLayout, plan: Plan) -> State:
    if rows.shape[1] != layout.width:  # compiled code checks no bounds
        raise Error(f"pool {quoted(plan.name)}: its stored state is damaged; restore a backup")
    if layout.number == plan.state.number:
        return State(rows[0], plan.shape)
    return plan.learner.reshape(stored(rows, layout, plan), plan.shape)
