"""States as vectors. A state is a named tuple of vectors and of other states."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, count, pairwise, starmap
from typing import Any

import numpy as np

from onlinesvc.core.compiler import jitable
from onlinesvc.core.types import Floats, Ints


class Form:
    """The name and length of each part of a state, such as `rule.regret`, in order."""

    def __init__(self, example: Any) -> None:
        self.sizes = {name: len(part) for name, part in _parts(example)}
        edges = [0, *accumulate(self.sizes.values())]
        self.edges: Ints = np.array(edges)
        self.width = edges[-1]
        self._slices = _rebuilt(example, starmap(slice, pairwise(edges)))

    def view(self, rows: Floats) -> Any:
        """The state in a vector, or the states in the rows of a matrix. It shares their memory."""
        _check_width(rows, self.width)
        return _sliced(self._slices, rows)

    def cutter(self) -> Callable[[Floats, Ints], Any]:
        """`view` for compiled code, for any `edges`. Numba needs it spelled out for each type."""
        kinds: dict[str, type] = {}
        places = count()

        def spelled(like: Any) -> str:
            if not isinstance(like, tuple):
                return f"row[edges[{(at := next(places))}] : edges[{at + 1}]]"
            kinds[name := f"Kind{len(kinds)}"] = type(like)
            return f"{name}({', '.join(map(spelled, like))})"

        source = f"lambda row, edges: {spelled(self._slices)}"
        cut: Callable[[Floats, Ints], Any] = eval(source, kinds | {"__name__": __name__})
        return jitable(cut)


def flat(state: Any) -> Floats:
    """A state as one vector."""
    return np.concatenate([part for _, part in _parts(state)])


def filled(blank: Any, parts: Mapping[str, Floats], count: int) -> Floats:
    """States that start with these parts. What they lack, or are too short for, is blank."""
    rows = np.tile(flat(blank), (count, 1))
    for name, part in split(rows, Form(blank).sizes).items():
        if name in parts:
            part[:, : parts[name].shape[1]] = parts[name]
    return rows


def split(rows: Floats, sizes: Mapping[str, int]) -> dict[str, Floats]:
    """Views of the named parts."""
    edges = [0, *accumulate(sizes.values())]
    _check_width(rows, edges[-1])
    return {name: rows[..., a:b] for name, (a, b) in zip(sizes, pairwise(edges), strict=True)}


def _check_width(rows: Floats, width: int) -> None:
    if rows.shape[-1] != width:
        raise ValueError(f"a state of {rows.shape[-1]} numbers where {width} were expected")


def _parts(state: Any, prefix: str = "") -> Iterator[tuple[str, Floats]]:
    for name, part in state._asdict().items():
        if isinstance(part, tuple):
            yield from _parts(part, f"{prefix}{name}.")
        else:
            yield prefix + name, part


def _rebuilt(like: Any, parts: Iterator[slice]) -> Any:
    if isinstance(like, tuple):
        return tuple.__new__(type(like), [_rebuilt(part, parts) for part in like])
    return next(parts)


def _sliced(slices: Any, rows: Floats) -> Any:
    views = [rows[..., one] if type(one) is slice else _sliced(one, rows) for one in slices]
    return tuple.__new__(type(slices), views)


def scalar(value: float = 0.0) -> Floats:
    """One number in a state."""
    return np.array([value], float)
