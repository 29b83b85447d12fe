"""States as vectors. A state is an array, or a named tuple of states."""

from typing import Any, TypeVar

import numpy as np

from onlinesvc.core.learner import Floats

S = TypeVar("S")


def pack(state: Any, rows: int | None = None) -> Floats:
    """One vector, or one for each of `rows` states that are stacked on the first axis."""
    shape = (-1,) if rows is None else (rows, -1)
    return np.concatenate([array.reshape(shape) for array in _arrays(state)], axis=-1)


def unpack(packed: Floats, like: S) -> S:
    """Views of `packed` in the form of `like`. Leading axes are kept."""
    leading, end = packed.shape[:-1], 0

    def cut(part: Any) -> Any:
        nonlocal end
        if isinstance(part, tuple):
            return tuple.__new__(type(part), map(cut, part))
        start, end = end, end + part.size
        piece = packed[..., start:end]
        return piece if part.ndim == 1 else piece.reshape(leading + part.shape)

    state: S = cut(like)
    if end != packed.shape[-1]:
        raise ValueError(f"a state of {packed.shape[-1]} numbers where {end} were expected")
    return state


def widen(state: Any, like: Any) -> Any:
    """`state` with its last axes as long as those of `like`, which supplies the new entries."""
    if isinstance(state, tuple):
        return tuple.__new__(type(state), map(widen, state, like))
    wide = np.broadcast_to(like, state.shape[:-1] + like.shape[-1:]).copy()
    wide[..., : state.shape[-1]] = state
    return wide


def _arrays(state: Any) -> list[Floats]:
    found = []
    for part in state:
        found += _arrays(part) if isinstance(part, tuple) else [part]
    return found
