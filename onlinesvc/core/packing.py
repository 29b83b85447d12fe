"""States as vectors. A state is a named tuple of arrays and of other states."""

from typing import Any, TypeVar

import numpy as np

from onlinesvc.core.learner import Floats

S = TypeVar("S")


def pack(state: Any, rows: int | None = None) -> Floats:
    """One vector, or one for each of `rows` states that are stacked on the first axis."""
    if rows is None:
        return np.concatenate(_arrays(state), axis=None)
    return np.concatenate([array.reshape(rows, -1) for array in _arrays(state)], axis=1)


def unpack(packed: Floats, like: S) -> S:
    """Views of `packed` in the form of `like`. Leading axes are kept."""
    state, end = _cut(packed, like, 0)
    if end != packed.shape[-1]:
        raise ValueError(f"a state of {packed.shape[-1]} numbers where {end} were expected")
    return state  # type: ignore[no-any-return]


def overwrite(state: S, new: S) -> None:
    """Write `new` into the arrays of `state`, and so into whatever they are views of."""
    for target, values in zip(_arrays(state), _arrays(new), strict=True):
        if values is not target:
            target[...] = values


def widen(state: Any, like: Any) -> Any:
    """`state` with its last axes as long as those of `like`, which supplies the new entries."""
    if isinstance(state, tuple):
        return tuple.__new__(type(state), map(widen, state, like))
    wide = np.broadcast_to(like, state.shape[:-1] + like.shape[-1:]).copy()
    wide[..., : state.shape[-1]] = state
    return wide


def _cut(packed: Floats, like: Any, end: int) -> tuple[Any, int]:
    parts = []
    for part in like:
        if type(part) is np.ndarray:
            piece = packed[..., end : (end := end + part.size)]
            if part.ndim > 1:
                piece = piece.reshape(packed.shape[:-1] + part.shape)
        else:
            piece, end = _cut(packed, part, end)
        parts.append(piece)
    return tuple.__new__(type(like), parts), end


def _arrays(state: Any) -> list[Floats]:
    found = []
    for part in state:
        if type(part) is np.ndarray:
            found.append(part)
        else:
            found += _arrays(part)
    return found
