"""States in records: the number of their layout, then doubles."""

from collections.abc import Sequence

import numpy as np

from onlinesvc.core.learner import Stored
from onlinesvc.core.types import Floats, Shape, State
from onlinesvc.engine.hashing import Words
from onlinesvc.engine.layouts import StateLayout
from onlinesvc.engine.plan import Plan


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
    if layout.number == plan.state.number:
        return State(rows[0], plan.shape)
    return plan.learner.reshape(stored(rows, layout, plan), plan.shape)
